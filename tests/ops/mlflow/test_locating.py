import pytest
from mlflow import MlflowClient

from tests.support import edit_settings
from txst import Stylizer
from txst.errors import UserError
from txst.ops import checksums
from txst.ops.mlflow import locating


def test_a_local_registrys_answer_is_cached_only_until_it_changes(workspace, monkeypatch, tmp_path):
    monkeypatch.chdir(workspace.root)
    client, asked, ask = MlflowClient(workspace.tracking_uri, workspace.tracking_uri), [], locating._ask_registry
    monkeypatch.setattr(locating, "_ask_registry", lambda *arguments: asked.append(1) or ask(*arguments))
    client.create_registered_model("model")
    for number in "12":
        (tmp_path / number).mkdir()
        client.create_model_version(
            "model", (tmp_path / number).as_uri(), tags={"txst.verdict": '{"outcome": "promoted"}'}
        )
        client.set_registered_model_alias("model", "champion", number)
        for _ in range(2):
            with locating.locate("models:/model@champion") as stored:
                assert stored.folder == tmp_path / number
    assert len(asked) == 2


def test_files_must_match_the_checksums_that_the_registry_recorded(tmp_path):
    (tmp_path / "weights").write_text("as registered")
    listing = locating.Listing(str(tmp_path), 4, checksums.write(tmp_path))
    assert locating.fetch(listing, None, tmp_path).folder == tmp_path
    (tmp_path / "weights").write_text("replaced")
    checksums.write(tmp_path)
    with pytest.raises(UserError, match=r"Version 4 is damaged: checksums\.json .* repair 4"):
        locating.fetch(listing, None, tmp_path)


def test_the_librarys_default_is_the_workspaces_own_model(workspace, monkeypatch):
    edit_settings(workspace.params, {"registry.model": "house"})
    monkeypatch.chdir(workspace.root)
    with pytest.raises(UserError, match="models:/house@champion"):
        Stylizer.load()
