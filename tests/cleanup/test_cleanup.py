"""`txst gc`, and `txst data erase` of a collection, by the real commands on the toy product."""

import json
import time

import pytest
from mlflow import MlflowClient

from tests.support import Shell, edit_settings
from tests.team import Clone, start_team
from txst.ops.dvc.objects import hashes_in, md5_of
from txst.ops.workspace import git

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("warm")]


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


def in_remote(clone):
    return {path for path in (clone.outside / "storage").rglob("*") if path.is_file()}


def test_nothing_is_deleted_without_the_workspaces_own_registry(a, code, server, tmp_path):
    model = train(a, "first", [1, 2, 3.5])
    a("data", "remove", "first", "--push")
    a.add("second", [2], "--push")
    before, commands = in_remote(a), (["gc", "--keep", "1"], ["data", "erase", "numbers/first", "--yes"])
    b = Clone(a.clone("b").root, a.environment | {"MLFLOW_TRACKING_URI": ""})
    for command in commands:
        assert "cannot tell what your models need" in b(*command, fails=True)
    assert in_remote(a) == before and not (b.root / "erasures").exists()

    # With versions of its own, that clone's registry is no longer absent. The mark of the first one's still holds.
    b("run")
    assert "needed by version 1 of" in b("gc", "--keep", "1") and stored(a, model)[1]
    assert "is not finished" in b(*commands[1], fails=True) and stored(a, md5_of(b"3.5\n"))[1]
    assert json.loads(next(b.root.glob("erasures/*.json")).read_bytes())["finished"] is None

    other = start_team(tmp_path, code, server, {"registry.model": a.outside.name})
    assert "another workspace's" in other("gc", "--keep", "1", "--unshared", fails=True)


def test_other_projects_files_a_copy_in_mlflow_and_every_stash_are_kept(a, server, tmp_path):
    """The other project has one file in common with the collection that is erased."""
    (tmp_path / "data").mkdir()
    for name, text in (("own", "theirs\n"), ("common", "88\n")):
        (tmp_path / "data" / name).write_text(text)
    (tmp_path / "dvc.yaml").write_text("stages: {fit: {cmd: cat data/* > model, deps: [data], outs: [model]}}")
    (plain := Shell(tmp_path, a.environment))("dvc", "init", "--no-scm")
    plain("dvc", "remote", "add", "-d", "shared", a.outside / "storage")
    for words in (["add", "data"], ["repro"], ["push", "--run-cache"]):
        plain("dvc", *words)
    theirs = in_remote(a)

    copied = train(a, "first", [1, 2, 3])
    (client := MlflowClient(server, server)).copy_model_version(f"models:/{a.outside.name}/1", live := tmp_path.name)
    client.set_registered_model_alias(live, "champion", "1")
    a.add("mistake", [77, 88], "--push")
    a("data", "remove", "mistake", "--push")
    for number in (55, 66):
        a.add(f"stashed-{number}", [number])
        git.git(a.root, "reset", "-q", "HEAD~")
        git.git(a.root, "stash", "-q")
    freed = train(a, "second", [3, 3])
    for name in ("third", "fourth"):
        train(a, name, [3, 3])

    plan = a.json("gc", "--keep", "1")
    assert plan["kept"]["1"] == [f"copied as version 1 of {live}"] and "2" not in plan["kept"]
    assert stored(a, copied) == (True, True) and stored(a, freed) == stored(a, md5_of(b"77\n")) == (False, False)
    assert stored(a, md5_of(b"55\n"))[0] and stored(a, md5_of(b"66\n"))[0]
    assert theirs <= in_remote(a) and "needed by the" in plan["left"][0]


def test_a_removal_keeps_out_a_model_that_a_task_with_only_the_last_commit_has_trained(a):
    train(a, "first", [1, 2, 3])
    a.add("second", [3], "--push")
    a("run")
    a("data", "remove", "class-second")  # and not pushed
    b = a.clone("b")
    edit_settings(b.root / "params.yaml", {"seed": 1})
    b.commit("params.yaml")
    git.git(b.root, "push", "-q")
    git.git(a.outside, "clone", "-q", "--depth=1", (a.outside / "origin.git").as_uri(), "shallow")
    assert "removed on" in Clone(a.outside / "shallow", a.environment)("run", fails=True)


def test_a_withdrawn_champion_can_be_erased_and_only_a_clone_with_the_registry_withdraws_it(a):
    train(a, "first", [1, 2, 3])
    lost = Clone(a.clone("b").root, a.environment | {"MLFLOW_TRACKING_URI": ""})
    assert "No version was withdrawn" in lost("data", "remove", "class-first", "--push", fails=True)
    git.git(a.root, "pull", "-q")
    assert "Withdrawn versions: 1" in a("data", "remove", "class-first")
    assert "Erased numbers/first" in a("data", "erase", "numbers/first", "--yes")
    train(a, "second", [3, 3])
    assert a.json("models", "show", "champion")["version"] == 2


def test_gc_after_a_pull_and_a_kill_leaves_a_workspace_that_runs(a):
    train(a, "first", [1, 2, 3])
    a.clone("b").add("second", [2, 2], "--push")
    git.git(a.root, "pull", "-q")
    a.clone("c").add("third", [2], "--push")
    a("data", "remove", "first", "--push")
    a.add("fourth", [2.5], "--push")
    (b := Clone(a.outside / "b", a.environment)).shell("git", "pull", "-q")
    (b.root / ".dvc" / "tmp" / "rwlock").write_text("")  # as a kill leaves it
    b("gc", "--keep", "1")
    b("run")
    assert [row["name"] for row in b.json("data", "list")] == ["second", "third", "fourth"]
