"""Seeded sequences of commands from two clones, some at once and some killed. TXST_SEQUENCES sets how many.

The remote is shared with another workspace and a plain DVC project, and a third clone has no registry.
"""

import json
import os
import random
import re
import shutil
import time

import pytest

from tests.support import Shell
from tests.team import Clone, start_team
from tests.toy.txst_toy.product import TOY
from txst.data import collections, sharing
from txst.data.index import Index
from txst.errors import UserError
from txst.ops.dvc import working_copy
from txst.ops.dvc.objects import md5_of
from txst.ops.mlflow.history import ChampionHistory
from txst.ops.mlflow.locating import locate
from txst.ops.workspace import Workspace, git
from txst.project import Project
from txst.promotion import gate
from txst.serving.source import Source
from txst.versions import verdicts

STEPS = 6
WEIGHTS = {"add": 4, "list": 2, "remove": 2, "run": 3, "promote": 3, "rollback": 2, "gc": 3, "erase": 1}
SECONDS = {"run": 5}  # about how long a command takes, if not one second; a kill falls within that
# What a command may rightly refuse. Anything else that fails is a fault.
REFUSALS = re.compile(
    "No collection is named|has no version or alias|The gate refused|is withdrawn|no earlier champion"
    "|never been the champion|moved the champion just now|There are no numbers|which .* removed on"
    "|freed by txst gc|was erased|is in service|is not finished|git pull|cannot tell what your models need"
    "|No state of the data has"
)


class Sequence:
    def __init__(self, seed, folder, code, server, strangers):
        self.theirs = [path for path in shutil.copytree(strangers, folder / "storage").rglob("*") if path.is_file()]
        self.draw = random.Random(seed)
        first = start_team(folder, code, server, {"gate.require_approval": self.draw.random() < 0.4})
        self.clones, self.product = [first, first.clone("b")], Project(TOY, Workspace(first.root))
        self.numbers = {"first": [1, 2, 3]}  # of each collection that was asked for
        first.add("first", self.numbers["first"], "--push")
        self.added, self.pushed, self.removed = {"first": first}, {"first"}, set()
        first("run")
        self.stashed = []  # each as a clone, and the hash of a file that only its stash has
        self.unregistered = Clone(first.clone("c").root, first.environment | {"MLFLOW_TRACKING_URI": ""})

    def meddle(self):
        """What people do outside txst, and in a clone that has lost its registry."""
        registry, clone, turn = self.product.registry, self.draw.choice(self.clones), self.draw.random()
        if turn < 0.2 and (versions := registry.versions()):
            registry.set_alias("champion", self.draw.choice(versions).number)
        elif turn < 0.35:
            clone.add(f"stashed{len(self.stashed)}", [number := self.draw.random()])
            git.git(clone.root, "reset", "-q", "HEAD~")
            git.git(clone.root, "stash", "-q")
            self.stashed.append((clone, md5_of(f"{number}\n".encode())))
        elif turn < 0.5:
            git.git(self.unregistered.root, "pull", "-q")
            command = self.draw.choice([["gc", "--keep", "1"], ["data", "erase", "numbers/first", "--yes"]])
            assert REFUSALS.search(self.unregistered(*command, fails=True))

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
        if kind == "erase":
            self.removed.add(name := draw.choice(sorted(self.numbers)))
            return clone.start("data", "erase", f"numbers/{name}", "--yes")
        words = {
            "gc": ["gc", "--keep", "1"],
            "list": ["data", "list", "--json"],
            "run": ["run"],
            "promote": ["models", "promote", version, *["--force", "--reason", "test"] * (draw.random() < 0.3)],
            "rollback": ["models", "rollback", *[version] * (draw.random() < 0.5)],
        }
        return clone.start(*words[kind])

    def check_champion(self):
        """The library and the server take it only if it was admitted, and then it works."""
        registry = self.product.registry
        if "champion" not in registry.aliases():
            return
        champion, uri = registry.version("champion"), f"models:/{registry.name}@champion"
        actions = {event.action for event in ChampionHistory(registry).timeline() if event.version == champion.number}
        is_admitted = "force" in actions or any(verdict.promoted for verdict in verdicts.on_record(champion))
        assert is_admitted or "outside" in actions
        if is_admitted and champion.is_usable:
            gate.require_working(self.product, champion)
            return
        listing = Source(uri, registry.workspace.scratch).look_up()[0]
        assert listing.refusal or listing.deleted
        with pytest.raises(UserError), locate(uri):
            pass

    def check_others(self):
        assert [path for path in self.theirs if not path.exists()] == []
        for clone, md5 in self.stashed:
            assert (clone.root / ".dvc" / "cache" / "files" / "md5" / md5[:2] / md5[2:]).exists()

    def check_data(self):
        third = self.clones[0].clone("third")
        for clone in (*self.clones, third):
            workspace = Workspace(clone.root)
            if sharing.is_behind(workspace) and git.git(clone.root, "diff", "HEAD...@{upstream}", "--", "erasures"):
                sharing.pull(workspace)  # as the receipt says; its own commit names erased files
            collections.check_out_indexes(Project(TOY, workspace))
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


@pytest.fixture(scope="module")
def strangers(tmp_path_factory, code, server):
    """A remote that another workspace and a plain DVC project use. Each has a file in common with the sequences."""
    other = start_team(tmp_path_factory.mktemp("other"), code, server)
    other.add("theirs", [1, 9], "--push")
    other("run")
    other.shell("dvc", "push")
    ((folder := tmp_path_factory.mktemp("plain")) / "data").mkdir()
    for name, text in (("own", "theirs\n"), ("common", "2\n")):
        (folder / "data" / name).write_text(text)
    (folder / "dvc.yaml").write_text("stages: {fit: {cmd: cat data/* > model, deps: [data], outs: [model]}}")
    remote = ["remote", "add", "-d", "shared", other.outside / "storage"]
    for words in (["init", "--no-scm"], remote, ["add", "data"], ["repro"], ["push", "--run-cache"]):
        Shell(folder, other.environment)("dvc", *words)
    return other.outside / "storage"


@pytest.mark.cluster
@pytest.mark.parametrize("seed", range(int(os.environ.get("TXST_SEQUENCES", 3))))
def test_nothing_is_lost_and_no_champion_is_unchecked(seed, tmp_path_factory, code, server, strangers, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    sequence = Sequence(seed, tmp_path_factory.mktemp(f"sequence-{seed}-"), code, server, strangers)
    for _ in range(STEPS):
        sequence.step()
        sequence.meddle()
        sequence.check_champion()
    sequence.check_data()
    sequence.check_others()
