"""`txst status` and `txst models trend`."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from txst.cli.models import RegistryOption
from txst.errors import UserError
from txst.products import open_project
from txst.support.console import JsonFlag, console, duration, print_json, print_table, printable, some
from txst.support.files import write_atomically

if TYPE_CHECKING:
    from txst.monitoring.status import Status, VersionStatus

MOST_HOURS = 100_000


def add_commands(app: typer.Typer, models: typer.Typer) -> None:
    app.command()(status)
    models.command()(trend)


def status(
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 1 if a schedule is overdue or failed, or cannot be checked.")
    ] = False,
    max_age: Annotated[
        float | None, typer.Option(metavar="HOURS", help="Also a problem: no run has reached the gate for this long.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """The champion, a canary, what waits for approval, the last run, the inbox, and what is stale or unpushed."""
    from txst.monitoring.status import status_of

    if max_age is not None and not 0 < max_age <= MOST_HOURS:
        raise UserError(
            f"--max-age is a number of hours above 0 and up to {MOST_HOURS:,}, such as 26 for a nightly run."
        )
    found = status_of(open_project(), timedelta(hours=max_age) if max_age else None)
    if as_json:
        print_json(found.model_dump(mode="json"))
    else:
        print_table(("model", printable(found.model)), _rows(found))
    if check and found.problems:
        raise typer.Exit(1)


def trend(
    last: Annotated[int, typer.Option(min=1, help="How many of the newest versions.")] = 30,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="The page; by default reports/trend.html.")] = None,
    label: RegistryOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Quality, time, and CPU and GPU hours over the versions. A page plots them by stage."""
    from txst.monitoring.trend import trend_of, trend_page

    if out and out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"-o names the page to write, such as trend.html, and not {out}.")
    project = open_project().in_registry(label)
    points, names = trend_of(project, last), project.product.model.headline_metrics
    page = out or project.workspace.reports / "trend.html"
    if points and (out or not as_json):
        write_atomically(page, trend_page(project.registry.name, points))
    if as_json:
        print_json([asdict(point) for point in points])
    elif points:
        rows = (
            (
                *(point.version, point.verdict, *(_figure(point.scores.get(name), ".2f") for name in names)),
                duration(point.total["seconds"]) if point.total else None,
                *(_figure(point.total.get(cost), ".3f") for cost in ("cpu_hours", "gpu_hours")),
            )
            for point in points
        )
        print_table(("version", "verdict", *names, "stages' time", "CPU hours", "GPU hours"), rows)
        console.print(f"Plotted by stage: {page}")
    else:
        console.print("No versions yet. `txst run` trains one.")


def _rows(found: "Status") -> Iterator[tuple[str, str]]:
    if "registry" not in found.unknown:
        yield "champion", _version(found.champion) if found.champion else "none yet (txst run)"
        share = f"{100 * (found.canary_share or 0):g}% of callers"
        yield "canary", f"{_version(found.canary)}, for {share} (txst models canary)" if found.canary else "none"
        waiting = [f"{_version(each)} (txst models promote {each.version})" for each in found.awaiting_approval]
        yield from (("to approve", line) for line in waiting or ["nothing"])
    if run := found.last_run:
        outcome = f"{run.outcome}{f', version {run.version}' if run.version else ''}"
        why = f": {run.reasons[0]}" if run.reasons and run.outcome in ("failed", "rejected") else ""
        yield "last run", f"{_time(run.ended)}{f' ({run.where})' if run.where else ''}, {outcome}{why}"
    elif "registry" not in found.unknown:
        yield "last run", "none on record"
    for schedule in found.schedules:
        ahead = f"next {_time(schedule.next_run)}" if schedule.next_run else "paused" if schedule.paused else "no time"
        before = f"last {_time(schedule.last_run)}, {schedule.last_state}" if schedule.last_run else "no run yet"
        yield "schedule", f"{schedule.name} ({schedule.cron}): {before}; {ahead}"
    stale = [f"{some(list(found.stale), 6)} (txst run --dry-run says why)"] if found.stale else []
    for part, lines in (("inbox", found.inbox), ("stale", stale), ("unpushed", found.unpushed)):
        yield from ((part, line) for line in lines or ([] if part in found.unknown else ["nothing"]))
    yield from ((part, f"unknown: {why:.400}") for part, why in found.unknown.items())
    yield from (("PROBLEM", problem) for problem in found.problems)


def _version(version: "VersionStatus") -> str:
    scores = (f"{name} {score:.2f}" for name, score in version.scores.items())
    return ", ".join([f"version {version.version} of {version.created:%Y-%m-%d}", *scores])


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def _figure(value: float | None, style: str) -> str | None:
    return None if value is None else format(value, style)
