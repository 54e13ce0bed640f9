from mlflow import MlflowClient

from txst.ops.mlflow import locating


def test_a_local_registrys_answer_is_cached_only_until_it_changes(workspace, monkeypatch, tmp_path):
    monkeypatch.chdir(workspace.root)
    client, asked, ask = MlflowClient(workspace.tracking_uri, workspace.tracking_uri), [], locating._ask_registry
    monkeypatch.setattr(locating, "_ask_registry", lambda *given: asked.append(1) or ask(*given))
    client.create_registered_model("model")
    for number in "12":
        (tmp_path / number).mkdir()
        client.create_model_version(
            "model", (tmp_path / number).as_uri(), tags={"txst.verdict": '{"outcome": "promoted"}'}
        )
        client.set_registered_model_alias("model", "champion", number)
        for _ in range(2):
            with locating.model_folder("models:/model@champion") as folder:
                assert folder == tmp_path / number
    assert len(asked) == 2
