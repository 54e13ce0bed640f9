"""Everything that `txst status` shows. A part that cannot be read is named, and the rest is still shown."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Literal, Self

from pydantic import BaseModel

from txst.data import inbox
from txst.errors import without_credentials
from txst.monitoring.last_run import EndedRun, be_impatient, last_beat, recorded_runs
from txst.monitoring.schedules import ScheduleStatus, ask_kubeflow
from txst.ops.dvc import versioning
from txst.ops.dvc.storage import with_retries
from txst.ops.dvc.working_copy import unversioned_files
from txst.ops.mlflow.history import ChampionHistory, admitted
from txst.ops.mlflow.lineage import Version
from txst.ops.workspace import Workspace, git
from txst.ops.workspace.request import RunRequest
from txst.production.canary import canary_share
from txst.project import Project
from txst.runs import planning
from txst.support.console import counted, some
from txst.versions.verdicts import awaits_approval

CHECKED_PARTS = ("registry", "schedules")  # the others describe one clone, which in CI has nothing to say


class VersionStatus(BaseModel):
    version: int
    created: datetime
    scores: dict[str, float]

    @classmethod
    def of(cls, project: Project, version: Version) -> Self:
        scores = project.registry.scores(version, project.product.model.headline_metrics)
        return cls(version=version.number, created=datetime.fromisoformat(version.created), scores=scores)


class Status(BaseModel):
    format: Literal[1] = 1
    model: str
    champion: VersionStatus | None = None
    canary: VersionStatus | None = None
    canary_share: float | None = None
    awaiting_approval: list[VersionStatus] = []
    last_run: EndedRun | None = None
    last_gate: datetime | None = None  # when a run that could change the champion last got that far
    schedules: list[ScheduleStatus] = []
    inbox: list[str] = []
    stale: dict[str, list[str]] = {}  # why each stage would run
    unpushed: list[str] = []
    unknown: dict[str, str] = {}  # why a part could not be read
    problems: list[str] = []  # what fails --check


def status_of(project: Project, max_age: timedelta | None = None) -> Status:
    """With `max_age`, it is a problem if no run on the release branch has reached the gate within that time."""
    status, now, runs = Status(model=project.params.registry.model), datetime.now(UTC), []
    be_impatient()
    with _part(status, "registry"):
        _add_versions(status, project)
        runs += recorded_runs(project)
        # A champion that an earlier release trained left no heartbeat.
        status.last_gate = last_beat(project) or (status.champion.created if status.champion else None)
        if max_age and not (status.last_gate and now - status.last_gate <= max_age):
            since = f"since {status.last_gate:%Y-%m-%d %H:%M} UTC" if status.last_gate else "yet"
            status.problems.append(f"No run on the release branch has reached the gate {since}.")
    if project.params.cluster.host:
        with _part(status, "schedules"):
            status.schedules, on_kubeflow = ask_kubeflow(project, now)
            runs += [on_kubeflow] if on_kubeflow else []
    if project.params.inbox.url:
        with _part(status, "inbox"):
            status.inbox = inbox.waiting(project)
    with _part(status, "stale"):
        status.stale = planning.dry_run(project, RunRequest())
    with _part(status, "unpushed"):
        status.unpushed.extend(_unpushed(project.workspace))  # which keeps what was found before a failure
    status.last_run = max(runs, key=lambda run: run.ended, default=None)
    status.problems += _schedule_problems(status.schedules)
    status.problems += [f"The {part} could not be checked." for part in CHECKED_PARTS if part in status.unknown]
    return status


@contextmanager
def _part(status: Status, name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # MLflow, DVC and each cloud's client have errors of their own
        status.unknown[name] = without_credentials(str(error) or repr(error))


def _add_versions(status: Status, project: Project) -> None:
    registry = project.registry
    versions = registry.versions()
    named = {alias: version for version in versions for alias in version.aliases}
    if champion := named.get("champion"):
        status.champion = VersionStatus.of(project, champion)
        if why := registry.refusal(champion):
            status.problems.append(f"The champion, version {champion.number}, {why}, so no server takes it.")
    if "canary" in named and (share := canary_share(registry)) is not None:
        status.canary, status.canary_share = VersionStatus.of(project, named["canary"]), share
    newer = (version for version in versions if version.number > (champion.number if champion else 0))
    if waiting := [version for version in newer if version.is_usable and awaits_approval(version)]:
        served = admitted(ChampionHistory(registry).changes())  # one that was forced keeps its verdict after a rollback
        status.awaiting_approval = [VersionStatus.of(project, v) for v in waiting if v.number not in served]


def _schedule_problems(schedules: list[ScheduleStatus]) -> Iterator[str]:
    for schedule in schedules:
        if due := schedule.overdue_since:
            yield f'The schedule "{schedule.name}" is overdue: its run of {due:%Y-%m-%d %H:%M} UTC has not started.'
        elif schedule.last_state == "failed" and not schedule.paused:
            yield f'The last run of the schedule "{schedule.name}" failed.'


def _unpushed(workspace: Workspace) -> Iterator[str]:
    """git is not asked to fetch, because that would change the clone."""
    root = workspace.root
    lock = ["dvc.lock"] if git.git(root, "status", "--porcelain", "--", "dvc.lock") else []
    if uncommitted := [*git.state(root).uncommitted, *lock]:
        yield f"not committed: {some(uncommitted, 4)}"
    if edited := unversioned_files(workspace):
        yield f"not versioned: {some(edited, 3)} (dvc add data)"
    if not git.git(root, "remote"):
        yield "every commit: there is no git remote"
    elif ahead := int(git.git(root, "rev-list", "--count", "HEAD", "--not", "--remotes")):
        yield f"{counted(ahead, 'commit')} (git push)"
    if not versioning.has_remote(workspace):
        yield "all data: there is no DVC remote"
        return
    with versioning.dvc(workspace) as repo:
        outs = (out for stage in versioning.stages_of(repo).values() for out in stage.outs)
        results = [out.hash_info.value for out in outs if out.use_cache and out.can_push and out.hash_info]
    if not _is_pushed(workspace, [versioning.data_hash(workspace)]):
        yield "the data (dvc push data.dvc)"
    if not _is_pushed(workspace, results):
        yield "the last run's results (txst run --push)"


def _is_pushed(workspace: Workspace, hashes: list[str]) -> bool:
    return with_retries(lambda: versioning.is_pushed(workspace, hashes), "reach DVC's remote", 0)
