"""Word of a run on a laptop or in CI: a post to the webhook, and a record for `txst status`."""

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime

from txst.errors import UserError, without_credentials
from txst.ops.kubeflow.outcome import WEBHOOK_VARIABLE, RunOutcome
from txst.ops.mlflow.locating import IMPATIENT
from txst.ops.workspace import git
from txst.ops.workspace.request import RunRequest
from txst.project import Project
from txst.support.files import write_atomically
from txst.support.request_ids import new_id
from txst.versions.verdicts import Verdict

# On the registered model, so that the whole team sees them. Only runs that could change the champion write them.
TAG, HEARTBEAT_TAG = "txst.last_run", "txst.last_gate"
LONGEST_REASON = 600  # a tag holds 5,000 characters, and JSON may write six for one


class EndedRun(RunOutcome):
    ended: AwareDatetime
    where: str  # who ran it, or the name of its run on Kubeflow


class Watcher:
    """Learns the gate's outcome from a run's events."""

    outcome: str | None = None

    def watch(self, events: Iterable[dict[str, Any]]) -> Generator[dict[str, Any], None, None]:
        for event in events:
            if event["event"] == "outcome" and not self.outcome:  # a retried task would find nothing new
                self.outcome = event["outcome"]
            yield event


@contextmanager
def reporting(project: Project, request: RunRequest) -> Iterator[Watcher]:
    """Wraps all of `txst run`, because a bad params.yaml or a refused push is as silent as a failed stage."""
    watcher = Watcher()
    try:
        yield watcher
    except KeyboardInterrupt:
        _report(project, request, "interrupted")  # the person who did it knows, so this is not posted
        raise
    except SystemExit:
        _report(project, request, "failed", "It was stopped from outside, as by a time limit.")
        raise
    except Exception as error:
        _report(project, request, "failed", str(error) if isinstance(error, UserError) else repr(error))
        raise
    if watcher.outcome:
        verdict = Verdict.model_validate_json((project.workspace.reports / "verdict.json").read_bytes())
        _report(project, request, watcher.outcome, *verdict.reasons, version=verdict.version)
    else:
        _report(project, request, f"stopped after {request.until}" if request.until else "finished")


def recorded_runs(project: Project) -> list[EndedRun]:
    """This clone's last run, and the team's last on the release branch. A damaged or newer record counts as none."""
    model, path, runs = project.registry.model(), _path(project), []
    for text in (path.read_bytes() if path.is_file() else "", model.tags.get(TAG, "") if model else ""):
        with suppress(ValueError):
            runs.append(EndedRun.model_validate_json(text))
    return runs


def beat(project: Project) -> None:
    """The pipeline's last task calls this wherever it runs, even if the run found nothing new."""
    if not _is_experiment(project, RunRequest.current()):
        now = datetime.now(UTC).isoformat(timespec="seconds")
        project.registry.client.set_registered_model_tag(project.registry.name, HEARTBEAT_TAG, now)


def last_beat(project: Project) -> datetime | None:
    model = project.registry.model()
    with suppress(ValueError):
        return datetime.fromisoformat(model.tags.get(HEARTBEAT_TAG, "") if model else "").astimezone(UTC)
    return None


def be_impatient() -> None:
    """For the rest of the process, a registry that is down costs seconds."""
    for name, value in IMPATIENT.items():
        os.environ.setdefault(name, value)


def _report(project: Project, request: RunRequest, outcome: str, *reasons: str, version: int | None = None) -> None:
    """It never fails a run, nor hides the error that did."""
    workspace = project.workspace
    run = EndedRun(
        run_id=new_id(),
        model=workspace.root.name,
        outcome=outcome,
        version=version,
        reasons=[without_credentials(reason)[:LONGEST_REASON] for reason in reasons],
        ended=datetime.now(UTC).replace(microsecond=0),
        where="",
    )
    is_for_the_team = False
    with suppress(UserError, KeyError):  # params.yaml may be what is wrong, and a container's user may have no name
        run.model = project.params.registry.model
        is_for_the_team = workspace.has_tracking_server and not (request.until or _is_experiment(project, request))
        run.where = "CI" if os.environ.get("CI") else git.user(workspace.root)
    _warning_on_failure("record the run", lambda: write_atomically(_path(project), run.model_dump_json()))
    if os.environ.get(WEBHOOK_VARIABLE):
        _warning_on_failure("announce the run", run.announce)
    if is_for_the_team:
        _warning_on_failure("record the run in MLflow", lambda: _share(project, run))


def _is_experiment(project: Project, request: RunRequest) -> bool:
    workspace, branch = project.workspace, project.params.registry.branch
    state = request.git or git.state(workspace.root)
    return workspace.has_tracking_server and git.experiment_reason(request.overrides, state, branch) is not None


def _share(project: Project, run: EndedRun) -> None:
    be_impatient()
    if project.registry.model():
        brief = run.model_copy(update={"reasons": run.reasons[:1]}).model_dump_json()
        project.registry.client.set_registered_model_tag(project.registry.name, TAG, brief)


def _warning_on_failure(what: str, action: Callable[[], None]) -> None:
    try:
        action()
    except Exception as error:
        print(f"Warning: could not {what}. {without_credentials(str(error)):.300}", file=sys.stderr)


def _path(project: Project) -> Path:
    return project.workspace.root / ".txst" / "last-run.json"
