"""The components that are written from DVC's graph, and how their pods retry and watch."""

import os
import signal
import time
from contextlib import nullcontext

import pytest

from components.tasks import component
from tests.ops.kubeflow.team import set_remote
from tests.servers import wait_until
from txst import tasks
from txst.errors import UserError
from txst.ops.dvc.graph import direct_needs
from txst.ops.dvc.pinned import pinned_identity
from txst.ops.dvc.storage import Store
from txst.ops.kubeflow import trainjob
from txst.ops.kubeflow.artifacts import StageCard, read_cards
from txst.ops.kubeflow.retrying import PAUSES_VARIABLE, Stopped, retried
from txst.ops.kubeflow.stage import RemoteStage
from txst.ops.kubeflow.stage_components import stage_component
from txst.ops.mlflow.tracking import TrackedRun
from txst.ops.workspace.request import REQUEST_VARIABLE
from txst.products import open_project
from txst.runs import planning


def test_any_stages_name_and_description_stay_text():
    needs = dict.fromkeys(["run", "class", "1st", "a-b", "a_b", "Größe@x", "model"], StageCard())
    card = StageCard('"""; import os \\', {"Model": None})
    spec = stage_component("check'); exit('", needs, card, component).component_spec
    assert len(spec.inputs) == len(needs) + 1 and list(spec.outputs) == ["model"]
    assert spec.description == card.description


def test_a_task_waits_only_for_the_stages_that_no_other_implies():
    graph = {"report": ["train", "curate"], "train": ["curate"], "curate": [], "lint": []}
    expected = [("curate", []), ("lint", []), ("train", ["curate"]), ("report", ["train"])]
    assert list(direct_needs(graph).items()) == expected


@pytest.mark.parametrize(("error", "status"), [(UserError("no space"), "FAILED"), (Stopped(143), "KILLED")])
def test_a_task_that_does_not_finish_ends_its_mlflow_run(workspace, monkeypatch, error, status):
    planning.pin_settings(project := open_project(workspace))
    run = TrackedRun(project.registry, pinned_identity(workspace).fingerprint)
    monkeypatch.setattr(tasks.checkout, "cloned", lambda request: nullcontext(workspace))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setenv(REQUEST_VARIABLE, "{}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "77")
    with pytest.raises(SystemExit), tasks._task("{}", "train"):
        raise error
    assert run.client.get_run(run.id).info.status == status
    assert os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] == "77"  # for the retry


def test_an_unknown_type_of_artifact_is_named(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    graph = workspace.root / "dvc.yaml"
    graph.write_text(graph.read_text().replace("Dataset:", "Data:"))
    with pytest.raises(UserError, match="artifacts of curate@photos"):
        read_cards(workspace)


@pytest.mark.parametrize(("ending", "tries"), [(SystemExit("Error"), 3), (ValueError(), 3), (Stopped(143), 1)])
def test_a_task_is_tried_again_unless_its_pod_is_stopping(monkeypatch, ending, tries):
    calls = []

    @retried
    def task():
        calls.append(1)
        raise ending

    monkeypatch.setenv(PAUSES_VARIABLE, "0 0")
    with pytest.raises(type(ending)):
        task()
    assert len(calls) == tries


def test_a_node_stops_only_once_its_task_has_gone_silent(tmp_path, monkeypatch):
    signals = []
    monkeypatch.setattr(trainjob, "BEAT_SECONDS", 0.02)
    monkeypatch.setattr(trainjob, "MISSED_BEATS", 25)
    monkeypatch.setattr(trainjob.os, "kill", lambda pid, number: signals.append(number))
    link = trainjob.Heartbeat(Store.at(str(tmp_path)), "key")
    with link.listening():
        with link.beating():
            time.sleep(1.5)
            assert signals == []
        assert wait_until(lambda: signals) == [signal.SIGTERM]


@pytest.mark.parametrize(("stage", "ending"), [("validate", Stopped), ("train", UserError)])
def test_only_a_broken_contract_ends_a_task_for_good(workspace, tmp_path, stage, ending):
    set_remote(workspace, str(tmp_path / "storage"))
    (workspace.root / "dvc.yaml").write_text(f"stages: {{{stage}: {{cmd: 'false'}}}}")
    with pytest.raises(ending, match="failed to"):
        RemoteStage(workspace, stage, {}, 0).run()
