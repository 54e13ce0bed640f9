"""`txst init` and `txst run`."""

import shlex
import time
from pathlib import Path
from typing import Annotated, Literal

import typer

from txst.cli.cluster import run_on_kubeflow
from txst.cli.output import console, duration, print_table
from txst.cli.summaries import summarise
from txst.errors import UserError
from txst.ops.workspace import Workspace


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    sample: Annotated[
        bool, typer.Option("--sample", help="Add generated data, and settings for a run of minutes.")
    ] = False,
    profile: Annotated[
        Literal["open", "compact", "paper"],
        typer.Option(help="open takes any text; compact only its own styles, and trains sooner; paper needs a GPU."),
    ] = "open",
    pipeline: Annotated[Literal["retrain", "dubbing"], typer.Option(help="retrain is the style model's.")] = "retrain",
) -> None:
    """Make a workspace, with git and DVC set up."""
    from txst import catalogue

    catalogue.init(folder, profile, sample=sample, pipeline=pipeline)
    kinds = () if sample else ("corpus",) if pipeline == "dubbing" else ("artists", "photos")
    steps = [f"txst data add {kind} PATH" for kind in kinds]
    console.print(
        "\n  ".join([f"Made the workspace {folder}. Next:", f"cd {shlex.quote(str(folder))}", *steps, "txst run"])
    )


def run(
    until: Annotated[str | None, typer.Option(metavar="STAGE", help="Stop after this stage, such as curate.")] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting for this run only.")
    ] = None,
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Do not continue from the champion.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would run, and why.")] = False,
    on: Annotated[Literal["local", "kubeflow"], typer.Option(help="Where the tasks run.")] = "local",
    wait: Annotated[bool, typer.Option(help="With --on kubeflow, follow the run to its end.")] = True,
) -> None:
    """Run what is stale of the pipeline. It curates, validates, trains, evaluates, registers and promotes."""
    from txst import catalogue, planning
    from txst.cli.watch import watch
    from txst.ops.lineage import RunRequest
    from txst.ops.local_run import new_log, run_locally

    workspace, started = Workspace.current(), time.time()
    request = RunRequest(overrides=tuple(overrides or ()), from_scratch=from_scratch, until=until)
    params = planning.read_params(workspace, request.overrides)  # a typo should not wait for Kubeflow to start
    if on == "kubeflow":
        if dry_run:
            raise UserError("--dry-run tells what would run on this machine. Leave out --on kubeflow.")
        run_on_kubeflow(workspace, params, request, wait=wait)
        return
    with workspace.locked():
        catalogue.indexes(workspace)
    if dry_run:
        if reasons := planning.dry_run(workspace, request):
            print_table(("would run", "because"), ((stage, "; ".join(why)) for stage, why in reasons.items()))
        else:
            console.print("Nothing would run: everything is up to date.")
        return
    log = new_log(workspace)
    finished = watch(run_locally(workspace, request, log))
    console.print(f"\nFinished in {duration(time.time() - started)}. Log: {log}")
    summarise(workspace, finished)


def stage(name: str, arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """What dvc.yaml runs."""
    from txst.tasks import run_stage

    run_stage(name, arguments or [])
