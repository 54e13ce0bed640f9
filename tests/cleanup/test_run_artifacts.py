"""Listing a version's files, which takes a request for each folder."""

import threading
from types import SimpleNamespace

from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from txst.cleanup import run_artifacts


def test_sibling_folders_are_listed_at_once(tmp_path, monkeypatch):
    for name in "abcd":
        (tmp_path / "model" / name).mkdir(parents=True)
        (tmp_path / "model" / name / "file").write_text(name * 3)
    repository, all_four = LocalArtifactRepository(str(tmp_path)), threading.Barrier(4, timeout=60)

    def list_artifacts(path=None):
        if path and path != "model":
            all_four.wait()
        return repository.list_artifacts(path)

    monkeypatch.setattr(run_artifacts, "_artifacts", lambda *_: SimpleNamespace(list_artifacts=list_artifacts))
    assert run_artifacts._sizes(None, "run") == {f"model/{name}/file": 3 for name in "abcd"}
