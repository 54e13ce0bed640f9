"""Whole sweeps of the toy product, on Kubeflow's local runner and as a compiled pipeline."""

import shutil
import sys
from pathlib import Path

import pytest
from mlflow import MlflowClient
from ruamel.yaml import YAML

from tests.ops.kubeflow.backend import Run
from tests.support import edit_settings
from tests.team import Clone, start_team
from tests.toy.txst_toy.product import TOY
from txst.ops.kubeflow.compiling import compiled
from txst.ops.workspace import Workspace, git
from txst.ops.workspace.request import RunRequest
from txst.project import Project
from txst.sweeps.planning import plan_sweep
from txst.sweeps.records import Sweep
from txst.sweeps.results import Results

pytestmark = pytest.mark.usefixtures("warm")

NUMBERS = (4, 8, 16)  # 8 is held out, and the mean of the rest is 10, so the best shrinkage is 0.2
KEPT = ("build", "dvc.lock", "params.yaml", "data", "data.dvc", ".dvc/cache", "reports/metrics.json")


def contents(root):
    return {
        file: file.read_bytes() for name in KEPT for file in (root / name, *(root / name).rglob("*")) if file.is_file()
    }


@pytest.fixture(scope="module")
def swept(warm, code, tmp_path_factory):
    """A workspace with its own SQLite registry and a champion, its files then, and what a sweep printed."""
    team = start_team(tmp_path_factory.mktemp("swept"), code, "", {"shrinkage": 0.9, "gate.max_error": 100})
    team.add("first", NUMBERS)
    team("run")
    edit_settings(team.root / "params.yaml", {"gate.max_error": 3})
    team.commit("params.yaml")
    before = contents(team.root)
    return team, before, team("sweep", "--set", "shrinkage=0.9,2,0.2,1,0", "--set", "seed=5")


@pytest.fixture
def copy(swept, tmp_path):
    team = swept[0]
    return Clone(Path(shutil.copytree(team.root, tmp_path / "copy", symlinks=True)), team.environment)


def test_trials_are_ranked_and_a_failed_or_pruned_one_ends_only_itself(swept):
    team, _, printed = swept
    shown = team.json("sweep", "show")
    assert [(t["values"]["shrinkage"], t["state"], t["score"] and t["score"]["value"]) for t in shown["trials"]] == [
        (0.2, "finished", 0),
        (0, "finished", -2),
        (0.9, "finished", pytest.approx(-7)),
        (1, "pruned", -8),
        (2, "failed", None),
    ]
    assert (shown["best"], shown["status"]) == (3, "finished")
    assert "failed: The mean changed its sign." in printed and "pruned at 33%" in printed
    assert "below gate.max_error; the settings at the start" in printed
    assert f"txst sweep adopt {shown['id'][:8]}" in printed
    assert team.json("sweep", "list") == [shown]


def test_a_sweep_leaves_the_workspace_and_the_registry_as_they_were(swept):
    team, before, _ = swept
    assert contents(team.root) == before
    assert not git.git(team.root, "status", "--porcelain", "--", ":!dvc.lock")
    client = MlflowClient(uri := Workspace(team.root).local_tracking_uri, uri)
    assert [int(version.version) for version in client.search_model_versions()] == [1]


def test_trials_are_nested_runs_with_their_settings_and_scores(swept):
    client = MlflowClient(uri := Workspace(swept[0].root).local_tracking_uri, uri)
    runs = {run.info.run_name: run for run in client.search_runs([client.get_experiment_by_name("txst").experiment_id])}
    parent = client.get_run(runs["trial 3"].data.tags["mlflow.parentRunId"]).info
    assert {name for name in runs if not name.startswith("history")} == {
        "version 1",
        parent.run_name,
        *(f"trial {number}" for number in range(1, 6)),
    }
    assert runs["trial 3"].data.params == {"shrinkage": "0.2", "seed": "5"}
    history = client.get_metric_history(runs["trial 5"].info.run_id, "validation/error")
    assert sorted((metric.step, metric.value) for metric in history) == [(33, 2), (67, 2), (100, 2)]
    assert [runs[f"trial {number}"].info.status for number in (2, 3, 4)] == ["FAILED", "FINISHED", "KILLED"]
    assert [file.path for file in client.list_artifacts(parent.run_id)] == ["sweep.html"]


def test_adopting_is_one_commit_that_keeps_the_comments(copy):
    before = (copy.root / "params.yaml").read_text()
    assert "below gate.max_error" in copy("sweep", "adopt", "--trial", 1, fails=True)
    assert "did not finish" in copy("sweep", "adopt", "--trial", 4, fails=True)
    assert 'No sweep is named "zz"' in copy("sweep", "adopt", "zz", fails=True)
    (copy.root / "params.yaml").write_text(f"{before}# unfinished\n")
    assert "uncommitted changes" in copy("sweep", "adopt", fails=True)
    (copy.root / "params.yaml").write_text(before)

    assert "Not adopted: seed=5" in copy("sweep", "adopt")
    assert (copy.root / "params.yaml").read_text() == before.replace("shrinkage: 0.9 #", "shrinkage: 0.2 #") != before
    assert git.git(copy.root, "show", "--name-only", "--format=%s").split("\n\n")[1:] == ["params.yaml"]
    assert git.git(copy.root, "log", "-1", "--format=%s").startswith("Adopt trial 3 of sweep")
    assert "already" in copy("sweep", "adopt")


def test_an_ordinary_run_cannot_be_given_the_validation_split(copy):
    edit_settings(copy.root / "params.yaml", {"validation": True})
    assert "only a sweep sets it" in copy("run", fails=True)


def test_the_page_plots_each_scored_trial(swept, open_page):
    (path,) = (swept[0].root / "reports" / "sweeps").iterdir()
    page = open_page(path)
    assert page.locator("tbody tr td:first-child").all_inner_texts() == ["3", "5", "1", "4", "2"]
    plot = page.get_by_role("img", name="Score by shrinkage")
    boxes = {number: plot.locator(f"[data-trial='{number}'] circle").bounding_box() for number in (1, 3, 4, 5)}
    assert sorted(boxes, key=lambda number: boxes[number]["y"]) == [3, 5, 1, 4]
    assert sorted(boxes, key=lambda number: boxes[number]["x"]) == [5, 3, 1, 4]
    assert page.get_by_role("img", name="Score by training done").locator("polyline").count() == 4


def test_values_and_errors_stay_text_in_the_page(copy, open_page, tmp_path):
    project, text = Project(TOY, Workspace(copy.root)), "</title><img src=x onerror=alert(1)>"
    sweep = Sweep.named(project.registry, None)
    sweep.end_trial(sweep.trial(4), "failed", text)
    copy("sweep", "show", "-o", tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    assert text in page.locator("tbody").inner_text() and page.locator("img").count() == 0


@pytest.mark.cluster
def test_the_compiled_pipeline_runs_trials_side_by_side_with_no_shared_disk(code, server, tmp_path, monkeypatch):
    team = start_team(
        tmp_path, code, server, {"registry.uri": server, "cluster.stages": {"train": {"cpu": "7", "retries": 0}}}
    )
    team.add("first", NUMBERS, "--push")
    monkeypatch.setattr(sys, "path", list(sys.path))
    project = Project(TOY, Workspace(team.root))
    plan, stages = plan_sweep(project, ["shrinkage=0..0.5"], 3, prunes=False)
    sweep = Sweep.start(project.registry, plan)
    request = RunRequest(
        overrides=("validation=true",), sweep=stages.model_copy(update={"id": sweep.id, "parallel": 2})
    )
    with compiled(project.workspace, project.params, sweep=request) as pipeline:
        spec, _ = YAML(typ="safe").load_all(pipeline.read_text())
        run = Run(pipeline, tmp_path / "run", {}, {"PYTHONPATH": str(code)}).execute()

    tasks = spec["root"]["dag"]["tasks"]
    after = {name: {need for need in task.get("dependentTasks", ()) if "trial" in need} for name, task in tasks.items()}
    assert (after["trial"], after["trial-2"], after["trial-3"]) == (set(), set(), {"trial"})
    assert spec["deploymentSpec"]["executors"]["exec-trial"]["container"]["resources"]["resourceCpuLimit"] == "7"
    results = Results(Sweep.open(project.registry, sweep.id))
    assert [trial.state for trial in results.trials] == ["finished"] * 3, run.logs
    for trial in results.trials:
        assert trial.score.value == pytest.approx(-abs(8 - 10 * (1 - trial.values["shrinkage"])))
    assert sweep.trial(1).values == {"shrinkage": 0} and results.sweep.info.status == "FINISHED"
    assert not project.registry.versions() and not list((tmp_path / "storage" / "txst").glob("claims/*/*"))
