"""Overdue schedules: the rule, and `txst status --check` through kfp's client against a stand-in for its REST API."""

import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from tests.ops.kubeflow.api import kubeflow_api
from txst.cli import app
from txst.monitoring.schedules import overdue_since
from txst.ops.kubeflow.client import Schedule
from txst.ops.mlflow.locating import IMPATIENT

NEVER = datetime.fromtimestamp(0, UTC)  # Kubeflow's finished_at for a run in progress


def at(day, hour, minute=0):
    return datetime(2027, 1, day, hour, minute, tzinfo=UTC)


def run(began, state="SUCCEEDED", ended=NEVER):
    return SimpleNamespace(created_at=began, state=state, finished_at=ended)


@pytest.mark.parametrize(
    ("last", "now", "due"),
    [
        (None, at(2, 2), None),
        (None, at(2, 4), at(2, 3)),  # it has never started
        (run(at(4, 3), ended=at(4, 4)), at(5, 3, 10), None),
        (run(at(4, 3), ended=at(4, 4)), at(5, 3, 20), at(5, 3)),
        (run(at(4, 3), "RUNNING"), at(5, 8), None),  # runs do not overlap
        (run(at(4, 3), "RUNNING"), at(5, 10), at(5, 3)),  # but this one hangs
        (run(at(4, 3), None), at(9, 0), at(5, 3)),
        (run(at(4, 3), ended=at(5, 8)), at(5, 8, 5), None),  # the next is about to be caught up
    ],
)
def test_a_nightly_schedule_is_overdue_once_a_due_run_could_have_started(last, now, due):
    nightly = Schedule("id", "nightly", "0 0 3 * * *", paused=False, created=at(1, 12))
    assert overdue_since(nightly, last, now, timedelta(hours=30)) == due


@pytest.mark.parametrize(("cron", "paused"), [("@daily", True), ("", False), ("0 0 3 30 2 *", False)])
def test_a_schedule_with_no_next_run_is_not_overdue(cron, paused):
    assert overdue_since(Schedule("id", "name", cron, paused, at(1, 12)), None, at(20, 0), timedelta(1)) is None


def test_the_check_fails_for_a_schedule_that_is_overdue_failed_or_out_of_reach(workspace, tmp_path, monkeypatch):
    def check():
        result = CliRunner().invoke(app, ["status", "--check", "--json"], catch_exceptions=False)
        status = json.loads(result.stdout)
        assert result.exit_code == bool(status["problems"])
        return " ".join(status["problems"])

    def ago(hours):
        return (datetime.now(UTC) - timedelta(hours=hours)).isoformat()

    monkeypatch.chdir(workspace.root)
    for name, value in IMPATIENT.items():  # so that they are taken back afterwards
        monkeypatch.setenv(name, value)
    with kubeflow_api(workspace.params, tmp_path, monkeypatch) as api:
        assert check() == ""
        assert not api.known["experiments"] and not (workspace.root / "mlflow.db").exists()

        schedule = {"display_name": "nightly", "trigger": {"cron_schedule": {"cron": "@daily"}}, "created_at": ago(99)}
        api.known["experiments"] = {"e": {"experiment_id": "e", "display_name": "txst"}}
        api.known["recurringruns"] = {"s": schedule | {"recurring_run_id": "s", "status": "ENABLED"}}
        last = {"run_id": "r", "display_name": "nightly-7", "recurring_run_id": "s", "state": "SUCCEEDED"}
        api.known["runs"] = {"r": last}
        for change, problem in (
            ({"created_at": ago(50)}, '"nightly" is overdue'),
            ({"created_at": ago(0), "state": "FAILED"}, '"nightly" failed'),
        ):
            last |= change
            assert problem in check()
        last["state"] = "SUCCEEDED"
        assert "(Kubeflow: nightly-7), succeeded" in CliRunner().invoke(app, ["status"]).stdout
        assert check() == ""
        api.page = b"<html>Sign in</html>"
        assert check() == "The schedules could not be checked."
