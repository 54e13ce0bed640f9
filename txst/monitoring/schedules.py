"""What Kubeflow says of a model's schedules and runs, and when a schedule is overdue."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from pydantic import BaseModel

from txst.errors import UserError
from txst.monitoring.last_run import EndedRun
from txst.ops.dvc.storage import Store
from txst.ops.kubeflow import client
from txst.ops.kubeflow.outcome import RunOutcome
from txst.project import Project

GRACE = timedelta(minutes=15)  # for Kubeflow to start a run that is due, and to list it


class ScheduleStatus(BaseModel):
    name: str
    cron: str
    paused: bool
    next_run: datetime | None
    last_run: datetime | None
    last_state: str | None  # Kubeflow's, in lower case
    overdue_since: datetime | None


def overdue_since(schedule: client.Schedule, run: Any, now: datetime, longest_run: timedelta) -> datetime | None:
    """When the run was due that has not started. `run` is the schedule's last, as Kubeflow lists it.

    Runs do not overlap, so one in progress excuses the next until it has taken `longest_run`.
    """
    since = (run.created_at if run else None) or schedule.created
    if not since or not (due := schedule.next_run(since)):
        return None
    is_running = run and run.state not in client.ENDED
    free = since + longest_run if is_running else (run and run.finished_at) or due
    return due if now > max(due, free) + GRACE else None


def ask_kubeflow(project: Project, now: datetime) -> tuple[list[ScheduleStatus], EndedRun | None]:
    """The schedules, and the model's last run. One that is in progress has the time at which it began."""
    cluster, statuses = project.params.cluster, []
    longest_run = timedelta(
        minutes=max(p.timeout_minutes for p in (cluster.default, *map(cluster.pod, cluster.stages)))
    )
    with client.connected(project.params) as kubeflow:
        latest = kubeflow.last_run()
        for schedule in kubeflow.schedules():
            run = kubeflow.last_run(schedule)
            status = ScheduleStatus(
                name=schedule.name,
                cron=schedule.as_typed,
                paused=schedule.paused,
                next_run=schedule.next_run(now),
                last_run=run.created_at if run else None,
                last_state=(run.state or "pending").lower() if run else None,
                overdue_since=overdue_since(schedule, run, now, longest_run),
            )
            statuses.append(status)
    return statuses, _described(project, latest) if latest and latest.created_at else None


def _described(project: Project, run: Any) -> EndedRun:
    state = (run.state or "pending").lower()
    outcome = RunOutcome(run_id=run.run_id, model=project.params.registry.model, outcome=state)
    if state == "succeeded":
        with suppress(UserError):  # a monitor may have no access to DVC's remote
            outcome = RunOutcome.read(Store.beside_data(project.workspace), run.run_id) or outcome
    return EndedRun(
        **outcome.model_dump(),
        ended=max(run.created_at, run.finished_at or run.created_at),  # an unfinished run's is in 1970
        where=f"Kubeflow: {run.display_name}",
    )
