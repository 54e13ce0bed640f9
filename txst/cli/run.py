"""`txst run`, and `txst stage`, which DVC calls."""

import sys
import time
from contextlib import closing
from typing import Annotated, Literal

import typer

from txst.cli.cluster import run_on_kubeflow
from txst.cli.models import print_verdict
from txst.support.console import console, duration, print_table
from txst.errors import UserError, without_credentials
from txst.promotion.decision import Verdict
from txst.product import Product
from txst.products import product_of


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
    from txst.cli.run_progress import show_progress
    from txst.ops.dvc.versioning import require_remotes
    from txst.ops.kubeflow.local_run import new_log, run_locally
    from txst.ops.workspace.request import RunRequest
    from txst.data import collections
    from txst.data import inbox
    from txst.runs import planning
    from txst.data import sharing
    from txst.runs import unfinished

    request, started = RunRequest(overrides=tuple(overrides or ()), from_scratch=from_scratch, until=until), time.time()
    product = product_of(overrides=request.overrides)
    workspace, _ = product.workspace, product.params  # the params are checked now, before Kubeflow starts
    if push and (dry_run or on == "kubeflow"):
        raise UserError(
            "--push is for a run on this machine. A dry run makes nothing, and a cluster pushes as it goes."
        )
    if on == "kubeflow":
        if dry_run:
            raise UserError("--dry-run tells what would run on this machine. Leave out --on kubeflow.")
        run_on_kubeflow(product, request, wait=wait)
        return
    if dry_run:
        _mention_inbox(product)
        if reasons := planning.dry_run(product, request):
            print_table(("would run", "because"), ((stage, _first_reasons(why)) for stage, why in reasons.items()))
        else:
            console.print("Nothing would run: everything is up to date.")
        return
    if push:
        require_remotes(workspace)
    collections.check_out_indexes(product)
    if product.params.inbox.url and not (overrides or inbox.obstacle(product, push=push)):
        inbox.take_in(product, console.print, push=push)
    else:
        _mention_inbox(product)
    log = new_log(workspace)
    try:
        with closing(run_locally(workspace, request, log)) as happenings:
            finished = show_progress(happenings)
    except (KeyboardInterrupt, SystemExit):
        print("Stopped. The next `txst run` goes on from the last finished stage or checkpoint.", file=sys.stderr)
        unfinished.end_tracked_run(product, "KILLED")
        raise
    except UserError:
        unfinished.end_tracked_run(product, "FAILED")
        raise
    if "register" not in finished:
        unfinished.end_tracked_run(product, "FINISHED")
    console.print(f"\nFinished in {duration(time.time() - started)}. Log: {log}")
    for line in product.run_summary(finished):
        console.print(line)
    if "promote" in finished:
        _print_outcome(product)
    if push:
        sharing.push_run(workspace)
        console.print("Pushed the results and dvc.lock.")


def _first_reasons(reasons: list[str]) -> str:
    *changes, last = dict.fromkeys(reasons)
    more = [f"{len(changes) - 3} more"] if len(changes) > 4 else changes[3:]
    return "; ".join([*changes[:3], *more, last])


def _mention_inbox(product: Product) -> None:
    from txst.data import inbox

    try:
        if product.params.inbox.url and (lines := inbox.waiting(product)):
            console.print("\n  ".join(["Waiting in the inbox, for a scheduled run or `txst data inbox`:", *lines]))
    except UserError as error:  # this run does not need the inbox
        console.print(f"Warning: {without_credentials(str(error))}")


def _print_outcome(product: Product) -> None:
    verdict = Verdict.model_validate_json((product.workspace.reports / "verdict.json").read_bytes())
    print_verdict(verdict)
    if verdict.outcome == "rejected":
        console.print(f"  If you change the gate's rules, ask again with: txst models promote {verdict.version}")
    for line in product.usage_hints(verdict) if verdict.promoted else ():
        console.print(line)


def stage(name: str, arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """What dvc.yaml runs."""
    from txst.tasks import run_stage

    run_stage(name, arguments or [])
