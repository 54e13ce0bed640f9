"""The commands of `txst models` that act on a version."""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from txst.errors import UserError
from txst.ops import checksums
from txst.ops.mlflow.lineage import Version
from txst.products import open_project
from txst.project import Project
from txst.support.console import JsonFlag, console, print_json, print_table, some
from txst.versions.verdicts import Verdict

app = typer.Typer(help="Inspect, promote and roll back the registered versions.", no_args_is_help=True)

VersionArgument = Annotated[str, typer.Argument(help="A number, or an alias such as champion.")]
ReasonOption = Annotated[str, typer.Option(help="Why; kept in the history.")]
RegistryOption = Annotated[
    str | None, typer.Option("--registry", metavar="NAME", help="Act in this one of registry.targets, by its numbers.")
]


@app.command()
def promote(
    version: VersionArgument,
    force: Annotated[bool, typer.Option("--force", help="Skip the gate and your own checks. Needs --reason.")] = False,
    reason: ReasonOption = "",
    to: Annotated[
        str | None, typer.Option(metavar="NAME", help="Copy it to this one of registry.targets, and promote it there.")
    ] = None,
    label: RegistryOption = None,
) -> None:
    """Make a version the champion, if it passes the gate."""
    from txst.promotion import copying, gate, moves, on_change
    from txst.versions import descriptions

    if force and not reason.strip():
        raise UserError('--force needs --reason "TEXT", which the history keeps.')
    if to and label:
        raise UserError("--to copies from the workspace's own registry. Leave out --registry.")
    source = open_project().in_registry(label)
    project, chosen = source.in_registry(to), source.registry.version(version)
    registry = project.registry
    moves.refuse_withdrawn(chosen)
    if to:
        if not force:
            copying.require_passed(source.registry, chosen)
        with console.status("Copying"):
            original, chosen = chosen, copying.copy_version(source, chosen, registry)
        console.print(f"Version {original.number} is version {chosen.title}.")
    if "champion" in chosen.aliases and moves.was_champion(registry, chosen):
        gate.require_working(project, chosen)
        console.print(f"Version {chosen.title} is the champion already.")
    elif force:
        moves.force(registry, chosen, reason, partial(gate.require_working, project))
        descriptions.describe(registry, chosen.number)
        console.print(f"Version {chosen.title} is the champion.")
    else:
        with console.status("Checking and scoring"):
            verdict = gate.run_gate(project, chosen, remark=reason)
        print_verdict(verdict)
        if not verdict.promoted:
            way = f"promote {chosen.number} --force"
            if moves.was_champion(registry, chosen):
                way = f"rollback {chosen.number}"
            command = f'txst models {way}{registry.flag} --reason "TEXT"'
            raise UserError(f"The gate refused it. To make it the champion anyway: {command}")
    on_change.announce(registry)


@app.command()
def rollback(
    version: Annotated[str | None, typer.Argument(help="A former champion. By default, the one before this.")] = None,
    reason: ReasonOption = "",
    label: RegistryOption = None,
) -> None:
    """Make an earlier champion the champion again. The next run does not undo this."""
    from txst.promotion import gate, moves, on_change

    project = open_project().in_registry(label)
    registry, smoke_test = project.registry, partial(gate.require_working, project)
    target = registry.version(version) if version else None
    # A script may repeat the command.
    if target and "champion" in target.aliases and moves.was_champion(registry, target):
        moves.refuse_withdrawn(target)
        smoke_test(target)
        console.print(f"Version {target.number} is the champion already.")
    else:
        restored = moves.roll_back(registry, target, reason or "no reason given", smoke_test)
        console.print(f"Version {restored.title} is the champion again.")
    on_change.announce(registry)


@app.command()
def repair(version: VersionArgument = "champion", label: RegistryOption = None) -> None:
    """Check a version's files against their hashes. Damaged ones are restored from build/ or from DVC."""
    from txst.versions import integrity

    project, chosen = _open_version(version, label)
    if names := integrity.repair(project, chosen):
        console.print(f"Version {chosen.number} was damaged ({checksums.describe(names)}), and is repaired.")
    else:
        console.print(f"The model of version {chosen.number} is intact.")


@app.command()
def history(label: RegistryOption = None, as_json: JsonFlag = False) -> None:
    """Every change of champion, canary and withdrawal: who, when and why."""
    from txst.ops.mlflow.history import ChampionHistory

    entries = ChampionHistory(open_project().in_registry(label).registry).timeline()
    if as_json:
        print_json([entry.model_dump() for entry in entries])
    elif entries:
        rows = ((e.when[:19], e.who, e.action, e.previous, e.version, e.reason) for e in entries)
        print_table(("when (UTC)", "who", "action", "from", "to", "why"), rows)
    else:
        console.print("No version has been the champion yet.")


@app.command()
def reproduce(
    version: VersionArgument,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Keep the rebuilt model in this new folder.")] = None,
) -> None:
    """Train a version again and compare the weights. Uses its recorded data, settings and parent."""
    from txst.runs import reproduction

    project, chosen = _open_version(version)
    with tempfile.TemporaryDirectory() as folder:
        same = reproduction.reproduce(project, chosen, out or Path(folder) / "model", console.print)
    if not same:
        raise UserError(
            f"The rebuilt weights differ from version {chosen.number}'s. "
            "They match only with the same code, libraries, kind of processor and number of threads."
        )
    console.print(f"The rebuilt weights are identical to version {chosen.number}'s.")


@app.command()
def fetch(version: VersionArgument = "challenger") -> None:
    """Get the dvc.lock of a version trained elsewhere, and with it that run's held-out data and scores."""
    from txst.promotion import gate

    project, chosen = _open_version(version)
    gate.fetch_results(project, chosen)
    console.print(f"Wrote version {chosen.number}'s dvc.lock. `dvc pull` gets all of its results.")


def print_verdict(verdict: Verdict) -> None:
    where = f" in {verdict.registry}" if verdict.registry else ""
    console.print(f"Version {verdict.version}{where}: {verdict.outcome}")
    for reason in verdict.reasons:
        console.print(f"  {reason}")
    if verdict.unjudged:
        console.print(f"  Unjudged, because the judge does not recognise their real works: {some(verdict.unjudged)}")


def _open_version(reference: str, label: str | None = None) -> tuple[Project, Version]:
    project = open_project().in_registry(label)
    if (version := project.registry.version(reference)).withdrawn:
        print(f"Warning: Version {version.number} is withdrawn ({version.withdrawn}).", file=sys.stderr)
    return project, version
