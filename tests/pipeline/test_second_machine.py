"""A colleague's clone, and registries that txst did not set up, by the real commands on the toy product."""

import pytest
from mlflow import MlflowClient

from tests.pipeline.team import Clone, start_team
from tests.pipeline.toy.product import Toy
from tests.support import params
from txst.errors import UserError
from txst.ops.workspace import git
from txst.ops.workspace.editing import edit_settings
from txst.pipeline.scaffold import init

pytestmark = pytest.mark.usefixtures("warm")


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
    plain = init(tmp_path / "plain", Toy).root
    (tmp_path / "ignored").write_text(".*\n*.lock\ndata*\n")
    (tmp_path / ".gitconfig").write_text(f"[core]\nexcludesFile = {tmp_path / 'ignored'}\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    files = git.git(init(tmp_path / "strict", Toy).root, "ls-files")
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
