"""The gate across clones, a team's own checks, and damaged versions, by the real commands on the toy product."""

import re
import shutil

import pytest
from mlflow import MlflowClient

from tests.ops.kubeflow.backend import Run, TaskFailed
from tests.support import ROOT, edit_settings
from tests.team import start_team
from txst.ops.workspace import git

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("warm")]


@pytest.fixture
def a(tmp_path_factory, code, server):
    """A clone whose version 1 is the champion. `on_change` writes to the file `heard`."""
    folder = tmp_path_factory.mktemp("team")
    clone = start_team(folder, code, server, {"registry.on_change": f"echo $TXST_VERSION >> {folder}/heard"})
    clone.add("first", [1, 2, 3], "--push")
    clone("run")
    return clone


@pytest.fixture
def stored(a, server, server_folder):
    """The folder in which the server keeps a version's files."""

    def folder_of(version):
        run = MlflowClient(server).get_model_version(a.root.parent.name, str(version)).run_id
        return next(server_folder.glob(f"**/{run}/artifacts"))

    return folder_of


def heard(clone):
    return (clone.root.parent / "heard").read_text().split()


def set_rules(clone, **settings):
    edit_settings(clone.root / "params.yaml", {f"gate.{key}": value for key, value in settings.items()})
    clone.commit("params.yaml")


def append(path, text):
    path.write_text(path.read_text() + text)


def test_an_outdated_clone_gives_the_same_verdict_and_overwrites_none(a, stored):
    b = a.clone("b")
    set_rules(b, require_approval=True)
    b.add("late", [4, 4, 4, 4], "--push")
    b("run")
    first = {name: (stored(2) / name).read_bytes() for name in ("verdict.json", "report.html")}
    git.git(a.root, "pull", "-q")  # on a's own numbers, version 2 would be refused

    append(a.root / "params.yaml", "# edited\n")
    assert "params.yaml differs from what is committed" in a("models", "promote", "2", fails=True)
    git.git(a.root, "checkout", "params.yaml")
    a("models", "promote", "2")
    waited, approved = a.json("models", "show", "champion")["verdicts"]
    assert (waited["outcome"], approved["outcome"]) == ("awaiting approval", "promoted")
    assert waited["scores"] == approved["scores"]
    assert {name: (stored(2) / name).read_bytes() for name in first} == first
    assert len(list(stored(2).glob("verdicts/*/report.html"))) == 2

    shutil.rmtree(stored(1) / "test-set")  # as in a version of release 0.1
    a("models", "promote", "1")
    assert heard(a) == ["1", "2", "1"]


def add_the_docs_check(clone, limit):
    """The example of docs/releases.md, on the toy's metric."""
    section = (ROOT / "docs" / "releases.md").read_text().partition("## Your own checks")[2]
    stage, settings, script = re.findall(r"```\w+\n#[^\n]*\n(.*?)```", section, re.DOTALL)[:3]
    append(clone.root / "dvc.yaml", stage)
    append(clone.root / "params.yaml", re.sub(r"[\d.]+", str(limit), settings))
    (clone.root / "house_rules.py").write_text(script.replace('["content"]', '["error"]'))
    clone.commit("dvc.yaml", "params.yaml", "house_rules.py")


def test_a_failing_check_blocks_every_run_and_a_passing_one_logs_its_metrics(a):
    a.add("late", [4, 4, 4, 4])
    add_the_docs_check(a, limit=5)
    # More last stages than a task has inputs, with no outputs.
    append(a.root / "dvc.yaml", "  others:\n    foreach: [a, b, c, d]\n    do: {cmd: 'true', deps: [build/model]}\n")
    a.commit("dvc.yaml")
    for _ in range(2):
        assert re.search(r"(?s)Error: .*house_rules.*Content is 4.02 too low", a("run", fails=True))
    assert heard(a) == ["1"]
    edit_settings(a.root / "params.yaml", {"house_rules.min_content": 0.5})
    a.commit("params.yaml")
    assert "house_rules" in a.shell.run()
    champion = a.json("models", "show", "champion")
    assert (champion["version"], champion["metrics"]["house_rules.margin"]) == (2, pytest.approx(48 / 49 - 0.5))
    append(a.root / "params.yaml", "gaet: {}\n")
    assert "gaet: unknown key" in a("models", "list", fails=True)


def test_on_a_cluster_a_check_blocks_even_a_pipeline_that_was_compiled_before_it(a):
    def run(pipeline, name):
        git.git(a.root, "push", "-q")
        return Run(a.root.parent / pipeline, a.root.parent / name, {}, a.environment).execute()

    edit_settings(a.root / "params.yaml", {"cluster.default.retries": 0})
    a.shell("txst", "compile", "-o", "../before.yaml")
    a.add("late", [4, 4, 4, 4], "--push")
    add_the_docs_check(a, limit=5)
    with pytest.raises(TaskFailed, match=r"(?s)promote: .*fails the stage house_rules"):
        run("before.yaml", "first")
    edit_settings(a.root / "params.yaml", {"house_rules.min_content": 0.5})
    append(
        a.root / "dvc.yaml",
        "  other: {cmd: 'echo n: 3 > n.yaml', deps: [build/model], metrics: [n.yaml: {cache: false}]}\n",
    )
    a.commit("params.yaml", "dvc.yaml")
    a.shell("txst", "compile", "-o", "../after.yaml")
    assert {"house_rules", "other", "join"} <= run("after.yaml", "second").logs.keys()
    champion = a.json("models", "show", "champion")
    assert (champion["version"], champion["metrics"]["other.n"], heard(a)) == (2, 3, ["1", "2"])


def test_approval_runs_a_later_check_on_the_versions_own_results(a):
    b = a.clone("b")
    set_rules(b, require_approval=True)
    b.add("late", [4, 4, 4, 4], "--push")
    b("run")
    git.git(a.root, "pull", "-q")
    add_the_docs_check(a, limit=5)
    assert re.search("yet to pass house_rules.*dvc push", a("models", "promote", "2", fails=True), re.DOTALL)
    b.shell("dvc", "push")
    assert "fails the stage house_rules" in a("models", "promote", "2", fails=True)
    edit_settings(a.root / "params.yaml", {"house_rules.min_content": 0.8})  # a's own build/ has 0.67
    a.commit("params.yaml")
    a("models", "promote", "2")
    assert heard(a) == ["1", "2"]


def test_a_damaged_version_never_serves_and_a_run_repairs_the_champion(a, stored):
    a.add("late", [4, 4, 4, 4], "--push")
    a("run")
    weights = stored(1) / "model/artifacts/model/mean.json"
    for damage in (lambda: weights.write_text("7.0"), weights.unlink, lambda: shutil.rmtree(stored(1) / "model")):
        damage()
        for words in (["rollback"], ["promote", "1"], ["promote", "1", "--force", "--reason", "x"]):
            assert "Version 1 is damaged" in a("models", *words, fails=True)
    assert heard(a) == ["1", "2"]
    b = a.clone("b")
    assert re.search("cannot be repaired here.*dvc push", b("models", "repair", "1", fails=True))
    assert "is repaired" in a("models", "repair", "1")  # from DVC's cache, because build/ holds version 2
    a("models", "rollback")

    weights.write_text("7.0")
    assert "mean.json is missing or altered" in a("models", "rollback", "1", fails=True)
    a("run")
    assert (weights.read_text(), heard(a)) == ("2.0", ["1", "2", "1"])


def test_a_withdrawal_is_in_the_history_and_an_outdated_clone_cannot_undo_it(a):
    b = a.clone("b")
    a("data", "remove", "class-first")
    assert [(event["action"], event["version"]) for event in b.json("models", "history")] == [
        ("promote", 1),
        ("withdraw", 1),
    ]
    b.add("late", [4])
    assert "git pull" in b("run", fails=True)
    assert len(b.json("models", "list")) == 1
    index = a.root / "data/numbers/index.yaml"
    index.write_text(index.read_text().partition("excluded")[0])
    a.add("more", [2])
    a("run")
    assert a.json("models", "show", "champion")["styles"] == ["class-first", "class-more"]


def test_two_clones_changes_of_the_data_are_merged_and_a_pull_undoes_none(a):
    b = a.clone("b")
    b.add("ours", [5])
    a.add("theirs", [6], "--push")
    a("data", "remove", "class-theirs", "--push")
    b("data", "remove", "first", "--push")
    git.git(a.root, "pull", "-q")
    expected = [("theirs", ["class-theirs"]), ("ours", [])]
    assert [(row["name"], row["removed"]) for row in a.json("data", "list")] == expected
    a("run")
    assert sorted(path.name for path in (a.root / "data/numbers").iterdir()) == ["index.yaml", "ours", "theirs"]
    assert git.state(a.root).uncommitted == ()

    a.add("same", [1], "--push")
    assert "Both changed" in b("data", "add", "numbers", b.delivery("same", [2, 3]), "--push", fails=True)
    assert git.state(b.root).uncommitted == ()
