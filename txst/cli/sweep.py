"""`txst sweep`: trying values of settings, and adopting the best."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from txst.cli.run_progress import show_progress
from txst.data import collections
from txst.errors import UserError
from txst.ops.dvc.working_copy import settle_data
from txst.ops.kubeflow import checkout, client
from txst.ops.kubeflow.compiling import compiled
from txst.ops.kubeflow.local_run import new_log, run_locally
from txst.ops.workspace.request import RunRequest, SweepRequest
from txst.products import open_project
from txst.project import Project
from txst.support.console import JsonFlag, console, counted, duration, print_json, print_table, printable
from txst.support.files import write_atomically
from txst.sweeps.sandbox import sandbox_of
from txst.sweeps.space import as_overrides

if TYPE_CHECKING:
    from txst.sweeps.records import Plan, Sweep
    from txst.sweeps.results import Results

SweepArgument = Annotated[str | None, typer.Argument(metavar="SWEEP", help="Its id; by default the latest.")]


def add_commands(app: typer.Typer, models: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True)
    group.callback(invoke_without_command=True)(sweep)
    group.command("list")(list_sweeps)
    group.command()(show)
    group.command()(adopt)
    app.add_typer(group, name="sweep")


def sweep(
    context: typer.Context,
    options: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUES", help="A,B,C or LOW..HIGH or LOW..HIGH:log. One value holds for all."
        ),
    ] = None,
    trials: Annotated[int | None, typer.Option(min=1, help="How many to run; by default every combination.")] = None,
    prune: Annotated[bool, typer.Option(help="Stop a trial early if it is behind the others.")] = True,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check the values, and say what would run.")] = False,
    on: Annotated[Literal["local", "kubeflow"], typer.Option(help="Where the trials run.")] = "local",
    parallel: Annotated[int, typer.Option(min=1, help="With --on kubeflow, how many trials run at once.")] = 4,
    wait: Annotated[bool, typer.Option(help="With --on kubeflow, follow the sweep to its end.")] = True,
) -> None:
    """Train with several values of settings, and rank them on a validation split. Nothing is registered."""
    if context.invoked_subcommand:
        if options or trials or dry_run:
            raise UserError(f"Those options start a sweep, and `txst sweep {context.invoked_subcommand}` takes none.")
        return
    if sys.platform == "win32":
        raise UserError("Training needs Linux or macOS. On Windows, install txst in WSL.")
    from txst.sweeps.planning import plan_sweep
    from txst.sweeps.records import Sweep
    from txst.sweeps.results import Results

    project, started = open_project(), time.time()
    plan, stages = plan_sweep(project, options or (), trials, prunes=prune)
    console.print(f"{counted(plan.trials, 'trial')} of {', '.join(stages.own[1:])}.")
    if shared := dict.fromkeys(name.partition("@")[0] for name in stages.shared if name not in ("settings", "parent")):
        console.print(f"They share {', '.join(shared)}.")
    if dry_run:
        return
    if not (project.workspace.root / "components" / "sweep.py").exists():
        raise UserError("This workspace has no components/sweep.py yet. Get it with: txst upgrade")
    if on == "local":
        run_id = _run_here(project, plan, stages)
    else:
        run_id = _run_on_kubeflow(project, plan, stages.model_copy(update={"parallel": parallel}), wait=wait)
        if not wait:
            return
    results = Results(Sweep.open(project.registry, run_id))
    write_atomically(page := project.workspace.reports / "sweeps" / f"{results.sweep.name}.html", results.page())
    console.print(f"\nFinished in {duration(time.time() - started)}. Plots: {page}\n")
    _print(results)
    if not results.best:
        raise typer.Exit(1)


def list_sweeps(as_json: JsonFlag = False) -> None:
    """Each sweep, newest first."""
    from txst.sweeps.records import Sweep
    from txst.sweeps.results import Results

    rows, lines = [], []
    for results in map(Results, Sweep.all(open_project().registry)):
        rows.append(row := results.as_json())
        swept = " ".join(as_overrides(results.best.values) if results.best else (a.key for a in results.plan.axes))
        lines.append((results.sweep.name, row["started"], row["status"], len(results.trials), swept))
    if as_json:
        print_json(rows)
    elif rows:
        print_table(("sweep", "started", "status", "trials", "best"), lines)
    else:
        console.print("No sweeps yet. Start one with: txst sweep --set KEY=A,B,C")


def show(
    name: SweepArgument = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Also write the page with plots here.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """A sweep's trials, best first. It works while the sweep runs."""
    from txst.sweeps.records import Sweep
    from txst.sweeps.results import Results

    if out and out.suffix != ".html":
        raise UserError(f"The page is HTML, so its name must end in .html, unlike {out}.")
    results = Results(Sweep.named(open_project().registry, name))
    if out:
        write_atomically(out, results.page())
    print_json(results.as_json()) if as_json else _print(results)


def adopt(
    name: SweepArgument = None,
    trial: Annotated[int | None, typer.Option(help="Its number; by default the best.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it is unfinished or below the gate's floors.")
    ] = False,
) -> None:
    """Commit a trial's swept settings to params.yaml."""
    from txst.sweeps import results
    from txst.sweeps.records import Sweep

    project = open_project()
    chosen, has_changed = results.adopt(project, found := Sweep.named(project.registry, name), trial, force=force)
    settings = printable(" ".join(as_overrides(chosen.values)))
    console.print(
        f"Committed {settings}. Train with: txst run" if has_changed else f"params.yaml has {settings} already."
    )
    if found.plan.fixed:
        console.print(printable(f"Not adopted: {' '.join(as_overrides(found.plan.fixed))}, which every trial had."))


def _run_here(project: Project, plan: "Plan", stages: SweepRequest) -> str:
    workspace = project.workspace
    with workspace.locked():
        collections.check_out_indexes(project)
        settle_data(workspace)
        with _started(project, plan, stages) as (started, request):
            console.print(f"Sweep {started.name}. Log: {(log := new_log(workspace))}")
            with closing(run_locally(sandbox_of(workspace), request, log, workspace.tracking_uri)) as events:
                show_progress(events)
    return started.id


def _run_on_kubeflow(project: Project, plan: "Plan", stages: SweepRequest, *, wait: bool) -> str:
    workspace, params = project.workspace, project.params
    if not workspace.has_tracking_server:
        raise UserError("A sweep on Kubeflow keeps its trials in the team's MLflow server. Set registry.uri.")
    commit = checkout.require_pushed(workspace).commit or ""
    with client.connected(params) as kubeflow:
        with (
            _started(project, plan, stages) as (started, request),
            compiled(workspace, kubeflow.with_retry_policy(params), sweep=request) as pipeline,
        ):
            run_id = kubeflow.submit(pipeline, f"{params.registry.model} sweep {started.name}", {"revision": commit})
        started.client.set_tag(started.id, "kubeflow_run", run_id)
        console.print(f"Started {kubeflow.link(run_id)}\nSee its trials with: txst sweep show {started.name}")
        if wait:
            console.print("Following it. Ctrl-C leaves it running.")
            if (state := kubeflow.wait(run_id, lambda state: console.print(state.lower()))) != "SUCCEEDED":
                started.end("FAILED")
                raise UserError(f"The sweep ended as {state.lower()}. Its tasks' logs are at {kubeflow.link(run_id)}")
    return started.id


@contextmanager
def _started(project: Project, plan: "Plan", stages: SweepRequest) -> Iterator[tuple["Sweep", RunRequest]]:
    """Trials train from scratch, because the champion has learnt from their validation split."""
    from txst.sweeps.records import Sweep

    assert project.product.sweeping
    started, overrides = Sweep.start(project.registry, plan), {**plan.fixed, **project.product.sweeping.settings}
    stages = stages.model_copy(update={"id": started.id})
    try:
        yield started, RunRequest(overrides=as_overrides(overrides), from_scratch=True, sweep=stages)
    except BaseException as error:
        started.end("FAILED" if isinstance(error, Exception) else "KILLED")
        raise


def _print(results: "Results") -> None:
    print_table(*results.table())
    console.print(f"\n{results.plan.objective}\n{printable(results.advice())}")
