"""Seeded sequences of commands from two clones, some at once and some killed. TXST_SEQUENCES sets how many."""

import json
import os
import random
import re
import time

import pytest

from tests.pipeline.team import start_team
from tests.pipeline.toy.product import Toy
from txst.ingest.index import Index
from txst.ops.dvc import working_copy
from txst.ops.mlflow.history import ChampionHistory
from txst.ops.workspace import Workspace, git
from txst.pipeline import collections, release, verdicts

STEPS = 6
WEIGHTS = {"add": 4, "list": 2, "remove": 2, "run": 3, "promote": 3, "rollback": 2}
SECONDS = {"run": 5}  # about how long a command takes, if not one second; a kill falls within that
# What a command may rightly refuse. Anything else that fails is a fault.
REFUSALS = re.compile(
    "No collection is named|has no version or alias|The gate refused|is withdrawn|no earlier champion"
    "|never been the champion|moved the champion just now|There are no numbers|which .* removed on"
)


class Sequence:
    def __init__(self, seed, folder, code, server):
        self.draw = random.Random(seed)
        first = start_team(folder, code, server, {"gate.require_approval": self.draw.random() < 0.4})
        self.clones, self.product = [first, first.clone("b")], Toy(Workspace(first.root))
        self.numbers = {"first": [1, 2, 3]}  # of each collection that was asked for
        first.add("first", self.numbers["first"], "--push")
        self.added, self.pushed, self.removed = {"first": first}, {"first"}, set()
        first("run")

    def step(self):
        for clone in self.clones:
            if self.draw.random() < 0.5:
                git.git(clone.root, "pull", "-q", "--ff-only", check=False)
        kinds = self.draw.choices(list(WEIGHTS), list(WEIGHTS.values()), k=self.draw.choice((1, 1, 2, 3)))
        commands = [self.start(kind, self.draw.choice(self.clones)) for kind in kinds]
        if self.draw.random() < 0.35:
            time.sleep(self.draw.uniform(0, SECONDS.get(kinds[0], 1)))
            commands[0].kill()
        for command in commands:
            status, output = command.finish()
            print(command.clone.root.name, *command.words, "->", status, output[-300:])
            assert status <= 0 or REFUSALS.search(output), output
            if added := re.search(r"Added numbers/(\w+)", output):
                self.added[added[1]] = command.clone
                self.pushed |= {added[1]} if "Pushed." in output else set()
            if command.words[:2] == ["data", "list"] and not status:
                assert all(row["files"] == len(self.numbers[row["name"]]) for row in json.loads(output))

    def start(self, kind, clone):
        draw, push = self.draw, ["--push"] * (self.draw.random() < 0.8)
        version = draw.randint(1, max(1, len(self.product.registry.versions())))
        if kind == "add":
            name = f"c{len(self.numbers)}"
            self.numbers[name] = [round(draw.uniform(0, 4), 6) for _ in range(draw.randint(1, 30))]
            return clone.start("data", "add", "numbers", clone.delivery(name, self.numbers[name]), *push)
        if kind == "remove":
            name, is_class = draw.choice(sorted(self.numbers)), draw.random() < 0.4
            self.removed |= set() if is_class else {name}
            return clone.start("data", "remove", f"class-{name}" if is_class else name, *push)
        words = {
            "list": ["data", "list", "--json"],
            "run": ["run"],
            "promote": ["models", "promote", version, *["--force", "--reason", "test"] * (draw.random() < 0.3)],
            "rollback": ["models", "rollback", *[version] * (draw.random() < 0.5)],
        }
        return clone.start(*words[kind])

    def check_champion(self):
        registry = self.product.registry
        if "champion" not in registry.aliases():
            return
        champion = registry.version("champion")
        release.require_working(self.product, champion)
        actions = {event.action for event in ChampionHistory(registry).timeline() if event.version == champion.number}
        assert "force" in actions or any(verdict.promoted for verdict in verdicts.on_record(champion))
        assert "outside" not in actions

    def check_data(self):
        third = self.clones[0].clone("third")
        for clone in (*self.clones, third):
            workspace = Workspace(clone.root)
            collections.check_out_indexes(Toy(workspace))
            working_copy.settle_data(workspace)
            assert git.state(clone.root).uncommitted == ()
            folder = workspace.data / "numbers"
            listed = {entry.name for entry in Index.read(folder).collections}
            reported = self.pushed if clone is third else {name for name in self.added if self.added[name] is clone}
            assert reported - self.removed <= listed == {path.name for path in folder.iterdir() if path.is_dir()}
            for name in listed:
                assert sorted(float(path.read_text()) for path in (folder / name).iterdir()) == sorted(
                    self.numbers[name]
                )


@pytest.mark.cluster
@pytest.mark.parametrize("seed", range(int(os.environ.get("TXST_SEQUENCES", 3))))
def test_nothing_is_lost_and_no_champion_is_unchecked(seed, tmp_path_factory, code, server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    sequence = Sequence(seed, tmp_path_factory.mktemp(f"sequence-{seed}-"), code, server)
    for _ in range(STEPS):
        sequence.step()
        sequence.check_champion()
    sequence.check_data()
