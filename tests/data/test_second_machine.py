"""A colleague's clone, and registries that txst did not set up, by the real commands on the toy product."""

import os
import subprocess
import sys

import pytest
from mlflow import MlflowClient
from mlflow.store.artifact.http_artifact_repo import HttpArtifactRepository

from tests.servers import wait_until
from tests.support import BIN, edit_settings, params
from tests.team import Clone, start_team
from tests.toy.txst_toy.product import TOY
from txst.cleanup.run_artifacts import version_files
from txst.cli.run import run
from txst.errors import UserError
from txst.ops.workspace import Workspace, git
from txst.products import open_project
from txst.project import Project
from txst.workspace.scaffold import init

pytestmark = pytest.mark.usefixtures("warm")

# A training stage that has logged to MLflow, and then takes its time.
WAIT = """
import pathlib, time
from txst.ops.mlflow.tracking import TrackedRun
from txst.ops.dvc.pinned import pinned_identity
from txst.products import open_project

product = open_project(pinned=True)
run = TrackedRun(product.registry, pinned_identity(product.workspace).fingerprint)
pathlib.Path("run-id").write_text(run.id)
time.sleep(300)
"""


@pytest.fixture
def a(tmp_path_factory, code, server):
    """A clone that knows the server only from params.yaml. Its version 1 is the champion, and is not pushed."""
    clone = start_team(tmp_path_factory.mktemp("team"), code, "", {"registry.uri": server})
    clone.add("first", [1, 2, 3], "--push")
    clone("run")
    return clone


def test_a_clone_finds_the_registry_and_gets_a_run_once_it_is_pushed(a):
    b = a.clone("b")
    assert [row["version"] for row in b.json("models", "list")] == [1]
    assert "txst run --push" in b("models", "fetch", "1", fails=True)
    assert not (b.root / "dvc.lock").exists() and not (b.root / "mlflow.db").exists()
    b.add("late", [4], "--push")
    assert "Pushed" in a.shell("txst", "run", "--push")
    b("models", "fetch", "1")
    assert (b.root / "dvc.lock").read_text() == git.file_at(a.root, "origin/main", "dvc.lock")

    elsewhere = Clone(b.root, b.environment | {"MLFLOW_TRACKING_URI": f"sqlite:///{b.root}/mlflow.db"})
    assert "registry.uri" in elsewhere("models", "list")
    assert "MLFLOW_TRACKING_URI" in b("run", "--set", "registry.uri=http://127.0.0.1:1", fails=True)


def test_a_fresh_clone_fetches_what_a_colleague_has_trained_and_pushed(a):
    a.commit("dvc.lock")
    a.shell("dvc", "push")
    git.git(a.root, "push", "-q")
    (b := a.clone("b"))("run")
    assert (b.root / "build" / "model" / "mean.json").read_text() == "2.0"
    assert not list((b.root / ".dvc" / "cache" / "runs").rglob("*/*/*")), "DVC records each stage that it runs"


def test_a_terminated_run_says_so_and_ends_its_mlflow_run_which_the_next_resumes(a, server):
    a.add("second", [3])
    (a.root / "wait.py").write_text(WAIT)
    graph = (a.root / "dvc.yaml").read_text()
    (a.root / "dvc.yaml").write_text(graph.replace("txst stage train", "python wait.py"))
    process = subprocess.Popen(
        [BIN / "txst", "run"], cwd=a.root, env=os.environ | a.environment, stderr=subprocess.PIPE, text=True
    )
    wait_until((a.root / "run-id").exists)
    process.terminate()
    assert "Stopped. The next `txst run` goes on" in process.communicate()[1] and process.returncode == 143
    client, run_id = MlflowClient(server, server), (a.root / "run-id").read_text()
    assert client.get_run(run_id).info.status == "KILLED"
    (a.root / "dvc.yaml").write_text(graph)
    a("run")
    assert (client.get_run(run_id).info.run_name, client.get_run(run_id).info.status) == ("version 2", "FINISHED")


def test_a_registry_or_a_system_that_cannot_work_is_refused_before_any_training(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks://team")
    with pytest.raises(UserError, match="Databricks cannot be the registry"):
        _ = open_project().registry
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(UserError, match="WSL"):
        run()
    monkeypatch.undo()
    arn = "arn:aws:sagemaker:eu-west-1:1:mlflow-tracking-server/team"
    assert params(registry__uri=arn).registry.uri == arn


def test_a_version_stays_in_use_if_its_store_refuses_to_delete(a, monkeypatch):
    def refuse(*_):
        raise PermissionError("403")

    monkeypatch.setattr(HttpArtifactRepository, "delete_artifacts", refuse)
    registry = Project(TOY, Workspace(a.root)).registry
    (deletion,) = version_files(registry, registry.version(1), "freed")
    with pytest.raises(UserError, match="Cannot delete from"):
        deletion.run()
    assert registry.version(1).deleted is None


def test_push_shares_a_new_remote_but_not_its_credentials(tmp_path, code, server):
    a = start_team(tmp_path, code, server)
    config = a.root / ".dvc" / "config"
    moved = config.read_text().replace(str(tmp_path / "storage"), str(tmp_path / "moved"))
    config.write_text(f"{moved}['remote \"bucket\"']\n    url = s3://team\n    secret_access_key = hunter2\n")
    assert "--local" in a("data", "add", "numbers", a.delivery("first", [1]), "--push", fails=True)
    config.write_text(moved)
    a.add("first", [1], "--push")
    assert (a.clone("b").root / ".dvc" / "config").read_text() == moved


def test_a_model_that_mlflow_copied_can_be_shown_and_promoted(a, server):
    name, client = a.root.parent.name, MlflowClient(server, server)
    lineage = client.copy_model_version(f"models:/{name}/1", f"{name}-copy").tags["txst.lineage.0"]
    as_of_a_child = lineage.replace('"parent": null', '"parent": 1')
    client.set_model_version_tag(f"{name}-copy", "1", "txst.lineage.0", as_of_a_child)
    edit_settings(a.root / "params.yaml", {"registry.model": f"{name}-copy"})
    a.commit("params.yaml")
    shown = a.json("models", "show", "1")
    assert (shown["parent"], shown["ancestors"]) == (1, [])
    a("models", "promote", "1", "--force", "--reason", "checked in staging")
    assert [(entry["action"], entry["version"]) for entry in a.json("models", "history")] == [("force", 1)]


def test_a_global_gitignore_hides_nothing_that_a_workspace_needs(tmp_path, monkeypatch):
    plain = init(tmp_path / "plain", TOY).root
    (tmp_path / "ignored").write_text(".*\n*.lock\ndata*\n")
    (tmp_path / ".gitconfig").write_text(f"[core]\nexcludesFile = {tmp_path / 'ignored'}\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    files = git.git(init(tmp_path / "strict", TOY).root, "ls-files")
    assert files == git.git(plain, "ls-files") and "README.md" in files


def test_pods_get_the_registrys_address_unless_they_have_their_own():
    shared = {"registry__uri": "https://mlflow.invalid"}
    assert params(**shared).for_pods.environment == {"MLFLOW_TRACKING_URI": "https://mlflow.invalid"}
    own = {"MLFLOW_TRACKING_URI": "http://mlflow:5000"}
    assert params(**shared, cluster__environment=own).for_pods.environment == own


@pytest.mark.parametrize(
    ("uri", "fault"), [("mlflow.invalid", "address"), ("https://me:x@mlflow.invalid", "credential")]
)
def test_a_wrong_address_is_named(uri, fault):
    with pytest.raises(UserError, match=fault):
        params(registry__uri=uri)
