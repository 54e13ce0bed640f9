"""`txst init` and `txst run`."""

import json
import shlex
import time
from pathlib import Path
from typing import Annotated, Literal

import typer

from txst.cli.cluster import run_on_kubeflow
from txst.cli.output import console, counted, duration, print_table, some
from txst.errors import UserError
from txst.ops.workspace import Workspace


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    sample: Annotated[
        bool, typer.Option("--sample", help="Add generated data, and settings for a run of minutes.")
    ] = False,
    profile: Annotated[
        Literal["compact", "paper"], typer.Option(help="compact suits a laptop; paper needs a GPU.")
    ] = "compact",
) -> None:
    """Make a workspace, with git and DVC set up."""
    from txst import catalogue

    catalogue.init(folder, profile, sample=sample)
    steps = [] if sample else ["txst data add artists PATH", "txst data add photos PATH"]
    console.print(
        "\n  ".join([f"Made the workspace {folder}. Next:", f"cd {shlex.quote(str(folder))}", *steps, "txst run"])
    )


def run(
    until: Annotated[str | None, typer.Option(metavar="STAGE", help="Stop after this stage.")] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting for this run only.")
    ] = None,
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Do not continue from the champion.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would run, and why.")] = False,
    on: Annotated[Literal["local", "kubeflow"], typer.Option(help="Where the tasks run.")] = "local",
    wait: Annotated[bool, typer.Option(help="With --on kubeflow, follow the run to its end.")] = True,
) -> None:
    """Run the pipeline: curate, validate, train, evaluate, register and promote. Only what is stale runs."""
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
    _summarise(workspace, finished)


def stage(name: str, arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """What dvc.yaml runs."""
    from txst.tasks import run_stage

    run_stage(name, arguments or [])


def print_verdict(verdict: dict) -> None:
    console.print(f"Version {verdict['version']}: {verdict['outcome']}")
    for reason in verdict["reasons"]:
        console.print(f"  {reason}")
    if verdict["unjudged"]:
        console.print(f"  Unjudged, because the judge does not recognise their real works: {some(verdict['unjudged'])}")


def _summarise(workspace: Workspace, finished: list[str]) -> None:
    for kind in (stage.partition("@")[2] for stage in finished if stage.startswith("curate@")):
        summary = json.loads((workspace.build / kind / "summary.json").read_bytes())
        if summary["kept"] or summary["rejected"]:
            styles = f" in {counted(len(summary['styles']), 'style')}" if kind != "photos" else ""
            others = f"{counted(summary['duplicates'], 'duplicate')}, {summary['rejected']:,} rejected"
            console.print(f"{kind.capitalize()}: {summary['kept']:,} kept{styles}, {others} (reports/{kind}.html)")
        if rare := [f"{style} ({count})" for style, count in summary["left_out"].items()]:
            console.print(f"  Left out, under curate.min_per_style: {some(rare)}")
    if "evaluate" in finished:
        metrics = json.loads((workspace.reports / "metrics.json").read_bytes())
        console.print(
            f"Deception {metrics['deception']:.2f}: how often the judge names the prompted style "
            f"({metrics['judge']['accuracy']:.2f} for real works)\n"
            f"Content {metrics['content']:.2f}: likeness to the photo. Pictures and all scores: reports/report.html"
        )
        if metrics["judge"]["weak"]:
            console.print("  The judge is weak on real works, so the deception rate says little.")
    if "promote" in finished:
        verdict = json.loads((workspace.reports / "verdict.json").read_bytes())
        print_verdict(verdict)
        if verdict["outcome"] == "rejected":
            console.print(f"  If you change the gate's rules, ask again with: txst models promote {verdict['version']}")
        elif verdict["promoted"]:
            styles = [style["name"] for style in json.loads((workspace.model / "model.json").read_bytes())["styles"]]
            console.print(f"It is the champion, and paints: {some(styles)}")
            console.print(f"Try: txst stylize PHOTO -o painted.jpg --style {shlex.quote(styles[0])}")
