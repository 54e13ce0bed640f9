"""`txst gc`, and `txst data erase` of a collection, by the real commands on the toy product."""

import json
import time

import pytest

from tests.pipeline.team import start_team
from txst.ops.dvc.objects import md5_of
from txst.ops.workspace import git
from txst.pipeline.cleanup.dvc_holdings import hashes_in

pytestmark = pytest.mark.usefixtures("warm")


def stored(clone, md5):
    """Whether the cache has it, and whether the remote has."""
    roots = clone.root / ".dvc" / "cache", clone.outside / "storage"
    return tuple((root / "files" / "md5" / md5[:2] / md5[2:]).exists() for root in roots)


@pytest.fixture
def a(tmp_path_factory, code, server):
    return start_team(tmp_path_factory.mktemp("cleanup"), code, server)


def train(clone, name, numbers):
    """Returns the hash of its model."""
    clone.add(name, numbers, "--push")
    clone("run")
    clone.shell("dvc", "push")
    return md5_of(clone.root / "build" / "model" / "mean.json")


def test_gc_keeps_what_is_in_service_on_a_branch_unrecorded_or_claimed(a):
    models = [train(a, "first", [1, 2, 3]), train(a, "second", [3, 3])]
    git.git(a.root, "switch", "-q", "-c", "trial")
    a.commit("dvc.lock")
    git.git(a.root, "switch", "-q", "main")
    a.add("mistake", [77], "--push")
    a("data", "remove", "mistake", "--push")
    models += [train(a, name, [3, 3]) for name in ("third", "fourth", "fifth")]
    for number in ("1", "5"):
        a("models", "promote", number, "--force", "--reason", "so that 1 is the rollback target")
    claim, stranger = (
        a.outside / "storage/txst/claims/run-7/train.json",
        a.outside / "storage/files/md5/00" / ("0" * 30),
    )
    for path in (claim, stranger):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"data": "", "outputs": [models[3]]}))

    plan = a.json("gc", "--keep", "1", "--dry-run")
    assert (list(plan["kept"]), plan["running"]) == (["1", "5"], ["run-7"])
    assert stored(a, models[2]) == (True, True)
    assert a.json("gc", "--keep", "1") == plan
    assert [stored(a, md5) for md5 in models] == [(kept, kept) for kept in (True, True, False, True, True)]
    assert stored(a, md5_of(b"77\n")) == (False, False) and stranger.exists()
    assert [bool(row["deleted"]) for row in a.json("models", "list")] == [False, True, True, True, False]
    assert "freed by txst gc" in a("models", "promote", "3", fails=True)

    a("models", "rollback")
    assert "identical" in a.clone("b")("models", "reproduce", "1")


def test_a_killed_erasure_is_finished_by_the_next_and_another_clone_erases_its_own(a):
    train(a, "first", [1, 2, 3])
    model, secret = train(a, "leaked", [2.25, 2.25, 2.25, 2.25, 2.25, 1]), md5_of(b"2.25\n")
    (b := a.clone("b")).shell("dvc", "pull", "data.dvc")
    assert "in service as champion" in a("data", "erase", "numbers/leaked", "--yes", fails=True)
    a("models", "rollback")
    assert "add --yes" in a("data", "erase", "numbers/leaked", fails=True) and stored(a, secret) == (True, True)

    for has_come_far in (lambda: list(a.root.glob("erasures/*.json")), lambda: not stored(a, secret)[0]):
        command = a.start("data", "erase", "numbers/leaked", "--yes")
        while command.process.is_alive() and not has_come_far():
            time.sleep(0.002)
        command.kill()
        command.finish()
    a("data", "erase", "numbers/leaked", "--yes")
    assert stored(a, secret) == stored(a, model) == (False, False)
    assert stored(a, md5_of(b"1\n")) == (True, True)  # the other collection has the same file
    assert "was erased" in a("models", "rollback", "2", fails=True) + a("models", "show", "2")
    assert "No copy" in a("data", "erase", "numbers/leaked") and git.state(a.root).uncommitted == ()
    assert model not in hashes_in((a.root / "dvc.lock").read_text())

    assert "git pull" in b("data", "erase", "numbers/leaked", "--yes", fails=True)
    git.git(b.root, "pull", "-q")
    b("data", "erase", "numbers/leaked", "--yes")
    assert stored(b, secret) == (False, False) and not (b.root / "data" / "numbers" / "leaked").exists()
    b("run")
    assert [row["name"] for row in b.json("data", "list")] == ["first"]
