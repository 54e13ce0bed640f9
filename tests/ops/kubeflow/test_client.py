"""Compiling, submitting and scheduling, through kfp's own client against a stand-in for its REST API, over TLS."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from kfp import dsl
from kfp.components import load_component_from_file
from ruamel.yaml import YAML
from typer.testing import CliRunner

from tests.ops.kubeflow.api import kubeflow_api
from tests.ops.kubeflow.records import conversation, is_part_of, recorded
from tests.ops.kubeflow.team import set_remote
from tests.support import edit_settings, params
from txst.cli import app
from txst.errors import UserError
from txst.ops.dvc import versioning
from txst.ops.dvc.storage import Store
from txst.ops.kubeflow.client import with_seconds
from txst.ops.kubeflow.outcome import RunOutcome
from txst.ops.workspace import git

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("warm")]


@pytest.fixture
def api(workspace, tmp_path, monkeypatch):
    with kubeflow_api(workspace.params, tmp_path, monkeypatch) as server:
        set_remote(workspace, str(tmp_path / "storage"))
        git.git(tmp_path, "init", "--bare", "-b", "main", "origin.git")
        git.git(workspace.root, "remote", "add", "origin", str(tmp_path / "origin.git"))
        monkeypatch.chdir(workspace.root)
        yield server


def txst(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def push(workspace):
    git.commit(workspace.root, "Set up the cluster", ".")
    versioning.push(workspace)


def test_the_stub_says_only_what_the_real_server_said(api, tmp_path):
    txst("compile", "-o", tmp_path / "pipeline.yaml")
    access = {"headers": {"Authorization": "Bearer token", "Cookie": "session=cookie"}, "verify": tmp_path / "ca.pem"}
    replies = conversation(f"https://127.0.0.1:{api.server_port}", tmp_path / "pipeline.yaml", "team", **access)
    for request, real in recorded("api").items():
        assert is_part_of(replies[request], real), (request, replies[request], real)


def test_a_run_is_refused_until_everything_is_pushed(api, workspace):
    for remedy, step in (
        ("uncommitted", lambda: git.commit(workspace.root, "Set up the cluster", ".")),
        ("git push", lambda: git.git(workspace.root, "push", "origin", "main")),
        ("dvc push", lambda: versioning.push(workspace)),
    ):
        with pytest.raises(UserError, match=remedy):
            txst("run", "--on", "kubeflow")
        step()
    RunOutcome(run_id="runs-0", model="txst", outcome="promoted", version=3).write(Store.beside_data(workspace))
    assert "txst version 3: promoted" in txst("run", "--on", "kubeflow", "--set", "seed=1")
    (run,) = api.known["runs"].values()
    commit = git.state(workspace.root).commit
    assert run["runtime_config"]["parameters"] == {"revision": commit, "overrides": ["seed=1"], "from_scratch": False}
    api.state = "FAILED"
    with pytest.raises(UserError, match="ended as failed"):
        txst("run", "--on", "kubeflow")


def test_a_schedule_through_its_life(api, workspace):
    push(workspace)
    txst("schedule", "add", "weekly", "--cron", "0 3 * * 1")
    (sent,) = api.known["recurringruns"].values()
    assert (int(sent["max_concurrency"]), sent["no_catchup"]) == (1, True)
    assert sent["trigger"]["cron_schedule"]["cron"] == "0 0 3 * * 1"
    with pytest.raises(UserError, match="already"):
        txst("schedule", "add", "weekly")
    api.known["runs"] = {"7": {"run_id": "7", "state": "SUCCEEDED", "recurring_run_id": sent["recurring_run_id"]}}
    RunOutcome(run_id="7", model="txst", outcome="rejected", version=2).write(Store.beside_data(workspace))
    for action, paused in (("pause", True), ("resume", False)):
        txst("schedule", action, "weekly")
        (row,) = json.loads(txst("schedule", "list", "--json"))
        assert (row["paused"], row["last_outcome"]) == (paused, "rejected")
    due = datetime.fromisoformat(row["next_run"])
    assert (due.weekday(), due.hour) == (0, 3) and timedelta(0) < due - datetime.now(UTC) <= timedelta(7)
    assert "weekly  0 3 * * 1 " in txst("schedule", "list")
    txst("schedule", "remove", "weekly")
    assert json.loads(txst("schedule", "list", "--json")) == []


@pytest.mark.parametrize("missing", ["TOKEN", "COOKIE", "CA_FILE"])
def test_the_doctor_names_the_missing_credential(api, monkeypatch, missing):
    assert json.loads(txst("doctor", "kubeflow", "--json"))[0]["status"] == "ok"
    monkeypatch.delenv(f"TXST_KFP_{missing}")
    assert f"TXST_KFP_{missing}" in txst("doctor", "kubeflow")


@pytest.mark.parametrize("page", [b"<html>Sign in</html>", b"{}"])
def test_a_web_page_does_not_pass_for_kubeflow(api, workspace, page):
    push(workspace)
    api.page = page
    assert "not as Kubeflow" in json.loads(txst("doctor", "kubeflow", "--json"))[0]["detail"]
    with pytest.raises(UserError, match="not as Kubeflow"):
        txst("run", "--on", "kubeflow")


def test_the_doctor_refuses_a_kubeflow_that_is_too_old(api):
    api.release = "2.14.3"
    assert "needs 2.16" in json.loads(txst("doctor", "kubeflow", "--json"))[0]["detail"]


@pytest.mark.parametrize("origin", ["git@git.invalid:team/art.git", "ssh://git@git.invalid/art.git"])
def test_the_doctor_knows_that_a_pod_has_no_ssh(api, workspace, origin):
    git.git(workspace.root, "remote", "set-url", "origin", origin)
    (finding,) = json.loads(txst("doctor", "git", "--json"))
    assert finding["status"] == "failed" and "HTTPS address" in finding["detail"]


def test_credentials_stay_out_of_git(workspace):
    (workspace.root / "credentials.env").write_text("GIT_TOKEN=secret")
    assert not git.git(workspace.root, "status", "--porcelain")


def test_another_pipeline_loads_the_components_with_their_types_and_image(api, workspace, tmp_path):
    edit_settings(workspace.params, {"cluster.image": "registry.invalid/txst:7"})
    txst("compile", "-o", tmp_path / "pipeline.yaml", "--components", tmp_path / "parts")
    parts = {path.stem: load_component_from_file(str(path)) for path in (tmp_path / "parts").iterdir()}
    assert {part.component_spec.implementation.container.image for part in parts.values()} == {
        "registry.invalid/txst:7"
    }

    def types(specs):
        return {name: spec.type.removeprefix("system.").partition("@")[0] for name, spec in specs.items()}

    assert types(parts["evaluate"].component_spec.outputs)["confusion"] == "ClassificationMetrics"
    wanted = {"stage1": "Model", "curate_artists": "Dataset", "curate_photos": "Dataset"}
    assert wanted.items() <= types(parts["stage2"].component_spec.inputs).items()

    @dsl.pipeline
    def theirs():
        source = {"repository": "r", "revision": "main", "release_branch": "main", "run_id": "1"}
        run = parts["resolve"](**source, overrides=[], from_scratch=False).output
        parts["curate-photos"](run=run, settings=parts["settings"](run=run).output)

    executors = theirs.pipeline_spec.deployment_spec["executors"]
    assert executors["exec-curate-photos"]["container"]["image"] == "registry.invalid/txst:7"


def test_compiling_warns_until_the_tasks_have_a_tracking_server(api, workspace, tmp_path):
    command = ["compile", "-o", str(tmp_path / "pipeline.yaml")]
    assert "MLFLOW_TRACKING_URI" in CliRunner().invoke(app, command, catch_exceptions=False).stderr
    edit_settings(workspace.params, {"cluster.environment": {"MLFLOW_TRACKING_URI": "http://mlflow:5000"}})
    assert "MLFLOW_TRACKING_URI" not in CliRunner().invoke(app, command, catch_exceptions=False).stderr


def test_compiling_warns_of_a_repository_and_an_image_that_no_pod_can_reach(api, workspace, tmp_path):
    command = ["compile", "-o", str(tmp_path / "pipeline.yaml")]
    warnings = CliRunner().invoke(app, command, catch_exceptions=False).stderr
    assert "a folder on this machine" in warnings and '"txst:latest" is in no registry' in warnings
    places = {"cluster.repository": "https://git.invalid/art.git", "cluster.image": "registry.invalid/txst:1"}
    edit_settings(workspace.params, places | {"registry.uri": "https://mlflow.invalid"})
    assert CliRunner().invoke(app, command, catch_exceptions=False).stderr == ""


@pytest.mark.parametrize(("release", "policy"), [("2.17.0", None), ("unknown", None), ("2.18.1", "POLICY_ALWAYS")])
def test_a_killed_task_is_retried_where_the_server_can_and_a_broken_contract_never(api, workspace, release, policy):
    push(workspace)
    api.release = release
    txst("run", "--on", "kubeflow", "--no-wait")
    (run,) = api.known["runs"].values()
    tasks = run["pipeline_spec"]["pipeline_spec"]["root"]["dag"]["tasks"]
    assert [tasks[name]["retryPolicy"].get("policy") for name in ("stage2", "validate-photos")] == [policy, None]


def test_a_check_that_was_asked_for_and_is_not_set_up_fails(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    result = CliRunner().invoke(app, ["doctor", "remote"], catch_exceptions=False)
    assert result.exit_code == 1 and "dvc remote add" in result.stdout


def test_a_stages_settings_reach_its_task_alone(api, workspace, tmp_path):
    own = {"gpus": 2, "scratch": "9Gi", "node_selector": {"pool": "gpu"}, "tolerations": [{"key": "gpu"}]}
    edit_settings(workspace.params, {"cluster.stages": {"stage2": own}, "cluster.pull_secrets": ["registry"]})
    git.git(workspace.root, "remote", "set-url", "origin", "https://me:hunter2@git.invalid/art.git")
    txst("compile", "-o", tmp_path / "pipeline.yaml")
    text = (tmp_path / "pipeline.yaml").read_text()
    assert "hunter2" not in text
    spec, platform = YAML(typ="safe").load_all(text)
    tasks = {task["taskInfo"]["name"]: task for task in spec["root"]["dag"]["tasks"].values()}
    assert not any(task["cachingOptions"].get("enableCache") for task in tasks.values())
    for name, task in tasks.items():
        label = spec["components"][task["componentRef"]["name"]]["executorLabel"]
        pod = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"][label]
        resources = spec["deploymentSpec"]["executors"][label]["container"]["resources"]
        special = [
            "accelerator" in resources,
            *(k in pod for k in ("nodeSelector", "tolerations", "genericEphemeralVolume")),
        ]
        assert special == [name == "stage2"] * 4
        assert pod["securityContext"] == {"runAsNonRoot": True}
        assert "policy" not in task["retryPolicy"] and int(task["retryPolicy"]["backoffMaxDuration"][:-1]) > 10**7
        assert {"imagePullSecret", "secretAsEnv", "activeDeadlineSeconds", "emptyDirMounts"} <= pod.keys()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cluster__environment": {"AWS_SECRET_ACCESS_KEY": "x"}}, "credential"),
        ({"cluster__environment": {"MLFLOW_TRACKING_URI": "http://me:x@mlflow"}}, "credential"),
        ({"cluster__stages": {"stage2": {"gpu": 1}}}, "gpu"),
        ({"stage2__processes": 3}, "does not divide"),
    ],
)
def test_a_wrong_cluster_setting_is_named(settings, message):
    with pytest.raises(UserError, match=message):
        params(**settings)


def test_a_cron_line_must_be_one():
    assert with_seconds("30 0 3 * * *") == "30 0 3 * * *"
    with pytest.raises(UserError, match="not a cron line"):
        with_seconds("every monday")


def test_a_refused_token_is_told_from_a_missing_one(api, monkeypatch):
    monkeypatch.setenv("TXST_KFP_TOKEN", "expired")
    assert "refuses your TXST_KFP_TOKEN" in json.loads(txst("doctor", "kubeflow", "--json"))[0]["detail"]
