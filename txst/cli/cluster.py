"""`txst compile`, `txst run --on kubeflow`, `txst schedule` and `txst doctor`."""

import shutil
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from txst.errors import UserError
from txst.ops.dvc.storage import Store
from txst.ops.kubeflow import checkout, client
from txst.ops.kubeflow.compiling import compiled, write_components
from txst.ops.kubeflow.outcome import RunOutcome
from txst.ops.workspace import Workspace, git
from txst.ops.workspace.config import PipelineParams
from txst.ops.workspace.request import RunRequest
from txst.products import open_project
from txst.project import Project
from txst.runs.doctor import run_checks
from txst.support.console import JsonFlag, console, print_json, print_table

schedule_app = typer.Typer(help="Recurring runs on Kubeflow.", no_args_is_help=True)

NameArgument = Annotated[str, typer.Argument(help="The schedule's name.")]


def compile_pipeline(
    out: Annotated[Path, typer.Option("--out", "-o", help="The YAML file to write.")],
    components: Annotated[Path | None, typer.Option(help="A folder for each component as a file of its own.")] = None,
) -> None:
    """Write the pipeline as Kubeflow's YAML. It holds the `cluster` settings; all else is read from git at each run."""
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with compiled(*_open()) as pipeline:
        shutil.copyfile(pipeline, out)
    console.print(f"Wrote {out}")
    if components:
        console.print(f"Wrote {len(write_components(out, components))} components to {components}")


def run_on_kubeflow(project: Project, request: RunRequest, *, wait: bool) -> None:
    workspace, params = project.workspace, project.params
    commit = checkout.require_pushed(workspace).commit or ""
    arguments = {"revision": commit, "overrides": list(request.overrides), "from_scratch": request.from_scratch}
    with (
        client.connected(params) as kubeflow,
        compiled(workspace, kubeflow.with_retry_policy(params), request.until) as pipeline,
    ):
        run_id = kubeflow.submit(pipeline, f"{params.registry.model} {commit[:8]}", arguments)
        console.print(f"Started {kubeflow.link(run_id)}")
        if not wait:
            return
        console.print("Following it. Ctrl-C leaves it running.")
        if (state := kubeflow.wait(run_id, lambda state: console.print(state.lower()))) != "SUCCEEDED":
            raise UserError(f"The run ended as {state.lower()}. Its tasks' logs are at {kubeflow.link(run_id)}")
    if (outcome := RunOutcome.read(Store.beside_data(workspace), run_id)) and outcome.version:
        console.print("\n  ".join([outcome.headline, *outcome.reasons]))
        if not workspace.has_tracking_server or git.state(workspace.root).commit != commit:
            console.print(f"Get its dvc.lock, with registry.uri set: txst models fetch {outcome.version}")
            return
        from txst.promotion import gate

        gate.fetch_lock(project.registry, project.registry.version(outcome.version))
        console.print("Wrote the run's dvc.lock. Commit it; `dvc pull` gets the results.")
    elif request.until:
        console.print(f"It stopped after {request.until}. The results are in DVC's remote, for the next run.")


@schedule_app.command()
def add(
    name: NameArgument = "retrain",
    cron: Annotated[str, typer.Option(help='When, in UTC: "0 3 * * 1" is 03:00 on Mondays.')] = "0 3 * * *",
) -> None:
    """Run the head of registry.branch on a schedule. A run never starts while the last is still running."""
    (workspace, params), line = _open(), client.with_seconds(cron)
    checkout.require_pushed(workspace)
    with client.connected(params) as kubeflow, compiled(workspace, kubeflow.with_retry_policy(params)) as pipeline:
        kubeflow.add_schedule(name, line, pipeline)
    console.print(f'Scheduled "{name}": {params.registry.branch} runs at {cron} (UTC).')


@schedule_app.command("list")
def list_schedules(as_json: JsonFlag = False) -> None:
    """Each schedule, with how its last run ended."""
    (workspace, params), rows, lines = _open(), [], []
    with client.connected(params) as kubeflow:
        for schedule in kubeflow.schedules():
            run = kubeflow.last_run(schedule)
            state = (run.state or "pending").lower() if run else None
            outcome = RunOutcome.read(Store.beside_data(workspace), run.run_id) if state == "succeeded" else None
            last = {
                "last_run": run.created_at.isoformat(timespec="minutes") if run and run.created_at else None,
                "last_outcome": outcome.outcome if outcome else state,
                "version": outcome.version if outcome else None,
            }
            due = schedule.next_run(datetime.now(UTC))
            next_run = due.isoformat(timespec="minutes") if due else None
            added = schedule.created.isoformat(timespec="minutes") if schedule.created else None
            rows.append(asdict(schedule) | {"created": added, "next_run": next_run} | last)
            lines.append((schedule.name, schedule.as_typed, "paused" if schedule.paused else next_run, *last.values()))
    if as_json:
        print_json(rows)
    elif rows:
        print_table(("name", "cron, in UTC", "next run", "last run", "outcome", "version"), lines)
    else:
        console.print('No schedules yet. Add one with: txst schedule add NAME --cron "0 3 * * 1"')


@schedule_app.command()
def pause(name: NameArgument = "retrain") -> None:
    """Start no more runs. One that is running goes on."""
    _change(name, "disable", "Paused")


@schedule_app.command()
def resume(name: NameArgument = "retrain") -> None:
    """Start runs again. If any were missed, Kubeflow starts one at once."""
    _change(name, "enable", "Resumed")
    console.print("If a run was due meanwhile, Kubeflow starts one now.")


@schedule_app.command()
def remove(name: NameArgument = "retrain") -> None:
    """Delete a schedule. Kubernetes also ends its run in progress, so pause it and wait to keep that."""
    _change(name, "delete", "Removed")


def doctor(
    checks: Annotated[
        list[str] | None,
        typer.Argument(help="Of git, remote, mlflow, kubeflow, weights and pod; by default all but pod."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check the set-up and name each remedy. `txst doctor pod` makes the same checks from a pod on Kubeflow."""
    findings = []
    for finding in run_checks(open_project(), checks or ()):
        findings.append(finding)
        if not as_json:
            console.print(f"{finding.check:<11} {finding.status:<11} " + finding.detail.replace("\n", "\n" + " " * 24))
    if as_json:
        print_json([asdict(finding) for finding in findings])
    if any(finding.status == "failed" or (checks and finding.status != "ok") for finding in findings):
        raise typer.Exit(1)


def node(job: str) -> None:
    """What each node of a TrainJob runs."""
    from txst import tasks

    tasks.node(job)


def _change(name: str, action: str, done: str) -> None:
    with client.connected(_open()[1]) as kubeflow:
        getattr(kubeflow.client, f"{action}_recurring_run")(kubeflow.schedule(name).id)
    console.print(f'{done} "{name}".')


def _open() -> tuple[Workspace, PipelineParams]:
    project = open_project()
    return project.workspace, project.params
