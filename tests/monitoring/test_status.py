"""A team's toy workspace through its runs, on real DVC, git and MLflow, with a webhook on loopback."""

import json
import signal
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from mlflow import MlflowClient

from tests.ops.kubeflow.team import webhook
from tests.servers import free_port, wait_until
from tests.support import edit_settings
from tests.team import Clone, start_team
from txst.monitoring.last_run import HEARTBEAT_TAG
from txst.ops.workspace import Workspace, git

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("warm")]

RUN = ("run", "--on", "local")  # a bare `run` is the test team's shortcut, which goes round the command


@pytest.fixture(scope="module")
def team(warm, tmp_path_factory, code, server):
    """Version 1 is the champion, and all is pushed. Version 2 waits for approval, and only `a` has it."""
    folder, posts = tmp_path_factory.mktemp("status"), []
    (folder / "inbox").mkdir()
    with webhook(posts) as address:
        a = start_team(folder, code, server, {"inbox.url": str(folder / "inbox")})
        a.environment |= {"TXST_WEBHOOK": address, "CI": ""}
        empty = a.json("status")
        a.add("first", [1, 2, 3])
        output = a(*RUN, "--push")
        # In a shell, because the forked commands import the toy under another name, which changes its code hash.
        pushed, b = a.shell.json("status"), a.clone("b")
        edit_settings(a.root / "params.yaml", {"gate.require_approval": True, "seed": 1})
        a.commit("params.yaml")
        a.add("second", [2, 2])
        a("run")
        client = MlflowClient(server, server)
        yield SimpleNamespace(**locals())


def changed(clone, **variables):
    return Clone(clone.root, clone.environment | variables)


def test_a_run_is_posted_and_the_whole_team_sees_it(team):
    post = team.posts[0]
    assert (post["outcome"], post["version"], post["model"]) == ("promoted", 1, team.folder.name)
    assert post["text"].startswith(f"{team.folder.name} version 1: promoted\nThe error is")
    assert "hook-secret" not in team.output
    assert (team.empty["champion"], team.empty["last_run"], team.empty["unknown"]) == (None, None, {})
    assert [team.pushed[part] for part in ("stale", "unpushed", "problems", "unknown")] == [{}, [], [], {}]
    assert (
        team.b.json("status")["last_run"] == team.pushed["last_run"] == {k: v for k, v in post.items() if k != "text"}
    )


def test_status_shows_what_waits_and_changes_nothing(team):
    a, before = team.a, git.git(team.a.root, "status", "--porcelain")
    (team.folder / "inbox" / "new\x1b[2J[red].txt").write_text("4")
    edit_settings(a.root / "params.yaml", {"shrinkage": 0.5})
    try:
        status, text = a.shell.json("status"), a("status", "--check")
        assert len(list((team.folder / "inbox").iterdir())) == 1
    finally:
        git.git(a.root, "checkout", "params.yaml")
        next((team.folder / "inbox").iterdir()).unlink()
    assert (status["champion"]["version"], status["canary"]) == (1, None)
    assert [version["version"] for version in status["awaiting_approval"]] == [2]
    assert list(status["stale"]) == ["train", "evaluate", "register", "promote"]
    assert status["stale"]["train"][0] == "shrinkage changed"
    assert status["unpushed"] == [
        "not committed: params.yaml, dvc.lock",
        "2 commits (git push)",
        "the data (dvc push data.dvc)",
        "the last run's results (txst run --push)",
    ]
    assert "txst models promote 2" in text and "[red].txt: 1 file for numbers" in text and "\x1b" not in text
    assert git.git(a.root, "status", "--porcelain") == before


def test_status_shows_a_canary(team):
    team.a("models", "canary", 2, "--share", 0.05)
    assert "error 0.40, for 5% of callers" in team.b("status")


def test_the_check_fails_when_no_run_has_reached_the_gate_and_a_quiet_run_mends_that(team):
    two_days_ago = (datetime.now(UTC) - timedelta(2)).isoformat()
    team.client.set_registered_model_tag(team.folder.name, HEARTBEAT_TAG, two_days_ago)
    assert "has reached the gate since" in team.a("status", "--check", "--max-age", 26, fails=True)
    posted = len(team.posts)
    changed(team.a, CI="true")(*RUN)
    assert "(CI), nothing new, version 2" in team.b("status", "--check", "--max-age", 26)
    assert len(team.posts) == posted
    assert "number of hours" in team.a("status", "--max-age", "nan", fails=True)


def test_a_failure_before_the_pipeline_starts_is_posted_and_an_experiments_stays_in_its_clone(team):
    shared = team.b.json("status")["last_run"]
    team.a(*RUN, "--set", "shrinkage=much", fails=True)
    assert team.posts[-1]["outcome"] == "failed" and "shrinkage" in team.posts[-1]["text"]
    assert team.a.json("status")["last_run"]["outcome"] == "failed"
    assert team.b.json("status")["last_run"] == shared


@pytest.mark.parametrize("address", ["http://127.0.0.1:{}/hook-secret", "hook-secret"])
def test_a_failing_webhook_neither_hides_the_runs_error_nor_shows_its_address(team, address):
    output = changed(team.a, TXST_WEBHOOK=address.format(free_port()))(*RUN, "--set", "shrinkage=much", fails=True)
    assert "The webhook failed" in output and "shrinkage" in output and "hook-secret" not in output


def test_a_run_that_ci_cancels_is_posted_as_failed(team):
    logs = Workspace(team.a.root).scratch / "logs"
    before, run = set(logs.iterdir()), team.a.start(*RUN)
    wait_until(lambda: set(logs.iterdir()) - before)
    run.process.terminate()
    assert run.finish()[0] == 128 + signal.SIGTERM
    assert "stopped from outside" in team.posts[-1]["text"]
    assert team.b.json("status")["last_run"]["outcome"] == "failed"


def test_a_registry_that_is_down_fails_the_check_and_the_rest_is_shown(team):
    down = changed(team.a, MLFLOW_TRACKING_URI=f"http://user:password-77@127.0.0.1:{free_port()}")
    output = down("status", "--check", "--json", fails=True)
    assert json.loads(output)["problems"] == ["The registry could not be checked."]
    assert "2 commits (git push)" in output and "password-77" not in output


def test_the_trend_and_mlflow_have_each_stages_cost(team, open_page, tmp_path):
    first, second = team.a.json("models", "trend", "-o", tmp_path / "trend.html")
    assert (first["verdict"], second["verdict"]) == ("promoted", "awaiting approval")
    assert (first["scores"], second["scores"]) == ({"error": pytest.approx(2 / 3)}, {"error": pytest.approx(0.4)})
    assert {"train", "evaluate"} <= first["stages"].keys() and first["total"]["gpu_hours"] == 0
    assert 0 < first["total"]["cpu_hours"] == pytest.approx(sum(c["cpu_hours"] for c in first["stages"].values()))
    metrics = team.client.get_run(team.client.get_model_version(team.folder.name, "1").run_id).data.metrics
    assert metrics["total/cpu_hours"] == pytest.approx(first["total"]["cpu_hours"])
    assert metrics["seconds/train"] == first["stages"]["train"]["seconds"]
    assert open_page(tmp_path / "trend.html").locator("svg[aria-label=error] circle").count() == 2
    assert "awaiting approval" in team.a("models", "trend", "--last", 1)
    assert "-o names the page" in team.a("models", "trend", "-o", "params.yaml", fails=True)
