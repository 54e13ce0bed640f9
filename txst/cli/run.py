"""`txst run`, and `txst stage`, which DVC calls."""

import sys
import time
from contextlib import closing
from typing import Annotated, Literal

import typer

from txst.cli.cluster import run_on_kubeflow
from txst.cli.models import print_verdict
from txst.cli.run_progress import show_progress
from txst.data import collections, inbox, sharing
from txst.errors import UserError, without_credentials
from txst.monitoring import last_run
from txst.ops.dvc.versioning import require_remotes
from txst.ops.kubeflow.local_run import new_log, run_locally
from txst.ops.workspace.request import RunRequest
from txst.products import open_project
from txst.project import Project
from txst.runs import planning, unfinished
from txst.support.console import console, duration, print_table
from txst.versions.verdicts import Verdict


def run(
    until: Annotated[str | None, typer.Option(metavar="STAGE", help="Stop after this stage, such as curate.")] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting for this run only.")
    ] = None,
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Do not continue from the champion.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would run, and why.")] = False,
    on: Annotated[Literal["local", "kubeflow"], typer.Option(help="Where the tasks run.")] = "local",
    wait: Annotated[bool, typer.Option(help="With --on kubeflow, follow the run to its end.")] = True,
    push: Annotated[bool, typer.Option("--push", help="Then commit dvc.lock, and push to DVC and git.")] = False,
) -> None:
    """Run what is stale of the pipeline. It curates, validates, trains, evaluates, registers and promotes."""
    if sys.platform == "win32":
        raise UserError("Training needs Linux or macOS. On Windows, install txst in WSL.")
    request = RunRequest(overrides=tuple(overrides or ()), from_scratch=from_scratch, until=until)
    project = open_project(overrides=request.overrides)
    if push and (dry_run or on == "kubeflow"):
        raise UserError(
            "--push is for a run on this machine. A dry run makes nothing, and a cluster pushes as it goes."
        )
    if on == "kubeflow":
        if dry_run:
            raise UserError("--dry-run tells what would run on this machine. Leave out --on kubeflow.")
        run_on_kubeflow(project, request, wait=wait)
        return
    if dry_run:
        _mention_inbox(project)
        if reasons := planning.dry_run(project, request):
            print_table(("would run", "because"), ((stage, _first_reasons(why)) for stage, why in reasons.items()))
        else:
            console.print("Nothing would run: everything is up to date.")
        return
    with last_run.reporting(project, request) as watcher:
        _run_here(project, request, watcher, push=push)


def _run_here(project: Project, request: RunRequest, watcher: last_run.Watcher, *, push: bool) -> None:
    started, workspace, _ = time.time(), project.workspace, project.params  # checked now, before Kubeflow starts
    if push:
        require_remotes(workspace)
    collections.check_out_indexes(project)
    if project.params.inbox.url and not (request.overrides or inbox.obstacle(project, push=push)):
        inbox.take_in(project, console.print, push=push)
    else:
        _mention_inbox(project)
    log = new_log(workspace)
    try:
        with closing(run_locally(workspace, request, log)) as events:
            finished = show_progress(watcher.watch(events))
    except (KeyboardInterrupt, SystemExit):
        print("Stopped. The next `txst run` goes on from the last finished stage or checkpoint.", file=sys.stderr)
        unfinished.end_tracked_run(project, "KILLED")
        raise
    except UserError:
        unfinished.end_tracked_run(project, "FAILED")
        raise
    if "register" not in finished:
        unfinished.end_tracked_run(project, "FINISHED")
    console.print(f"\nFinished in {duration(time.time() - started)}. Log: {log}")
    for line in project.product.commands.run_summary(workspace, finished):
        console.print(line)
    if "promote" in finished:
        _print_outcome(project)
    if push:
        sharing.push_run(workspace)
        console.print("Pushed the results and dvc.lock.")


def _first_reasons(reasons: list[str]) -> str:
    *changes, last = dict.fromkeys(reasons)
    more = [f"{len(changes) - 3} more"] if len(changes) > 4 else changes[3:]
    return "; ".join([*changes[:3], *more, last])


def _mention_inbox(project: Project) -> None:
    if not project.params.inbox.url:
        return
    try:
        if lines := inbox.waiting(project):
            console.print("\n  ".join(["Waiting in the inbox, for a scheduled run or `txst data inbox`:", *lines]))
    except UserError as error:  # this run does not need the inbox
        console.print(f"Warning: {without_credentials(str(error))}")


def _print_outcome(project: Project) -> None:
    verdict = Verdict.model_validate_json((project.workspace.reports / "verdict.json").read_bytes())
    print_verdict(verdict)
    if verdict.outcome == "rejected":
        console.print(f"  If you change the gate's rules, ask again with: txst models promote {verdict.version}")
    for line in project.product.commands.usage_hints(project.workspace, verdict) if verdict.promoted else ():
        console.print(line)


def stage(name: str, arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """What dvc.yaml runs."""
    from txst.tasks import run_stage

    run_stage(name, arguments or [])
