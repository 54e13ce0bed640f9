"""`txst models`."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from txst.console import JsonFlag, console, print_json, print_table, some
from txst.errors import UserError
from txst.pipeline.gate import Verdict
from txst.products import product_of

if TYPE_CHECKING:
    from txst.ops.mlflow.lineage import Version

app = typer.Typer(help="Inspect, promote and roll back the registered versions.", no_args_is_help=True)

VersionArgument = Annotated[str, typer.Argument(help="A number, or an alias such as champion.")]
ReasonOption = Annotated[str, typer.Option(help="Why; kept in the history.")]


@app.command("list")
def list_versions(
    trained_on: Annotated[
        str | None, typer.Option(metavar="STYLE", help="Only versions that saw this style, also through an ancestor.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Every version, oldest first."""
    product = product_of()
    versions = product.registry.versions()
    if trained_on is not None:
        meant = product.match_classes(trained_on, {name for v in versions if v.lineage for name in v.lineage.seen})
        versions = [version for version in versions if version.lineage and meant.intersection(version.lineage.seen)]
    rows = [_brief(version) for version in versions]
    if as_json:
        print_json(rows)
    elif rows:
        print_table(
            ("version", "aliases", "created (UTC)", "verdict", "parent", "styles"),
            (
                (
                    r["version"],
                    ", ".join(r["aliases"]),
                    r["created"][:16],
                    _status(r),
                    r["parent"],
                    some(r["styles"], 4),
                )
                for r in rows
            ),
        )
    elif product.workspace.has_tracking_server:
        console.print("No versions yet. `txst run` trains one.")
    else:
        console.print(
            "No versions yet in this folder's own registry. `txst run` trains one.\n"
            "If your team has an MLflow server, put its address in registry.uri in params.yaml."
        )


@app.command()
def show(version: VersionArgument = "champion", as_json: JsonFlag = False) -> None:
    """Trace a version to its commit, settings, data and ancestors."""
    from txst.ops.workspace.yaml_files import flatten
    from txst.pipeline import verdicts

    product = product_of()
    registry, params = product.registry, product.params
    found = registry.version(version)
    ancestors = registry.ancestors(found)
    scores = {
        name: value for name, value in registry.client.get_run(found.run_id).data.metrics.items() if "/" not in name
    }
    record = verdicts.on_record(found)
    if as_json:
        lineage = found.lineage.model_dump(mode="json") if found.lineage else {}
        traced = {"ancestors": ancestors, "metrics": scores, "run_id": found.run_id}
        given = [verdict.model_dump(exclude=verdicts.PER_CLASS_FIELDS) for verdict in record]
        print_json({**lineage, **_brief(found), **traced, "verdicts": given})
        return
    brief = _brief(found)
    facts = {"aliases": ", ".join(found.aliases), "created": found.created, "verdict": _status(brief)}
    facts |= {"why": found.withdrawn or " ".join(brief["reasons"])}
    for place, verdict in enumerate(record if len(record) > 1 else (), start=1):
        given_by = f" (asked by {verdict.who}, {verdict.when[:19]})" if verdict.when else ""
        facts[f"verdict {place}"] = f"{verdict.outcome}{given_by}: {verdict.reasons[0] if verdict.reasons else ''}"
    facts["checks passed"] = "; ".join(sorted(set(found.passed_checks.values())))
    facts["scores"] = ", ".join(f"{name} {scores[name]:.2f}" for name in product.headline_metrics if name in scores)
    if origin := found.lineage:
        current = flatten(params.model_dump(mode="json", by_alias=True))
        differing = [
            f"{key}={value}" for key, value in flatten(origin.settings).items() if current.get(key, value) != value
        ]
        facts |= {
            "styles": some(origin.classes, 30),
            "ancestors": ", ".join(map(str, ancestors)) or "none: trained from scratch",
            "txst release": origin.release,
            "commit": f"{origin.git.commit} on {origin.git.branch or 'no branch'}",
            "uncommitted": some(origin.git.uncommitted),
            "--set": " ".join(origin.overrides),
            "settings": "as in params.yaml"
            + (f", except {', '.join(differing)}" if differing else "")
            + " (--json has all)",
            **{f"DVC hash of {path}": md5 for path, md5 in origin.data.items()},
        }
    print_table(
        (f"version {found.number}", ""),
        ((name, value) for name, value in {**facts, "MLflow run": found.run_id}.items() if value),
    )


@app.command()
def promote(
    version: VersionArgument,
    force: Annotated[bool, typer.Option("--force", help="Skip the gate and your own checks. Needs --reason.")] = False,
    reason: ReasonOption = "",
) -> None:
    """Make a version the champion, if it passes the gate."""
    from txst.pipeline import on_change, promotion, release

    if force and not reason.strip():
        raise UserError('--force needs --reason "TEXT", which the history keeps.')
    product = product_of()
    registry = product.registry
    found = registry.version(version)
    promotion.refuse_withdrawn(found)
    if "champion" in found.aliases:
        release.require_working(product, found)
        console.print(f"Version {found.number} is the champion already.")
    elif force:
        promotion.force(registry, found, reason, partial(release.require_working, product))
        console.print(f"Version {found.number} is the champion.")
    else:
        with console.status("Checking and scoring"):
            verdict = release.run_gate(product, found, remark=reason)
        print_verdict(verdict)
        if not verdict.promoted:
            way = "rollback {}" if promotion.was_champion(registry, found) else "promote {} --force"
            raise UserError(
                "The gate refused it. To make it the champion anyway: "
                f'txst models {way.format(found.number)} --reason "TEXT"'
            )
    on_change.announce(registry)


@app.command()
def rollback(
    version: Annotated[str | None, typer.Argument(help="A former champion. By default, the one before this.")] = None,
    reason: ReasonOption = "",
) -> None:
    """Make an earlier champion the champion again. The next run does not undo this."""
    from txst.pipeline import on_change, promotion, release

    product = product_of()
    registry, smoke_test = product.registry, partial(release.require_working, product)
    target = registry.version(version) if version else None
    if target and "champion" in target.aliases:  # so that a script may repeat the command
        promotion.refuse_withdrawn(target)
        smoke_test(target)
        console.print(f"Version {target.number} is the champion already.")
    else:
        restored = promotion.roll_back(registry, target, reason or "no reason given", smoke_test)
        console.print(f"Version {restored.number} is the champion again.")
    on_change.announce(registry)


@app.command()
def repair(version: VersionArgument = "champion") -> None:
    """Check a version's files against their hashes. Damaged ones are restored from build/ or from DVC."""
    from txst.ops import checksums
    from txst.pipeline import integrity

    product = product_of()
    found = product.registry.version(version)
    _warn_if_withdrawn(found)
    if names := integrity.repair(product, found):
        console.print(f"Version {found.number} was damaged ({checksums.describe(names)}), and is repaired.")
    else:
        console.print(f"The model of version {found.number} is intact.")


@app.command()
def history(as_json: JsonFlag = False) -> None:
    """Every change of champion, and every withdrawal: who, when and why."""
    from txst.ops.mlflow.history import ChampionHistory

    entries = ChampionHistory(product_of().registry).timeline()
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
    import tempfile

    from txst.pipeline import reproduction

    product = product_of()
    found = product.registry.version(version)
    _warn_if_withdrawn(found)
    with tempfile.TemporaryDirectory() as folder:
        same = reproduction.reproduce(product, found, out or Path(folder) / "model", console.print)
    if not same:
        raise UserError(
            f"The rebuilt weights differ from version {found.number}'s. "
            "They match only with the same code, libraries, kind of processor and number of threads."
        )
    console.print(f"The rebuilt weights are identical to version {found.number}'s.")


@app.command()
def fetch(version: VersionArgument = "challenger") -> None:
    """Get the dvc.lock of a version trained elsewhere, and with it that run's held-out data and scores."""
    from txst.pipeline import release

    product = product_of()
    found = product.registry.version(version)
    _warn_if_withdrawn(found)
    release.fetch_results(product, found)
    console.print(f"Wrote version {found.number}'s dvc.lock. `dvc pull` gets all of its results.")


def print_verdict(verdict: Verdict) -> None:
    console.print(f"Version {verdict.version}: {verdict.outcome}")
    for reason in verdict.reasons:
        console.print(f"  {reason}")
    if verdict.unjudged:
        console.print(f"  Unjudged, because the judge does not recognise their real works: {some(verdict.unjudged)}")


def _warn_if_withdrawn(version: "Version") -> None:
    if version.withdrawn:
        print(f"Warning: Version {version.number} is withdrawn ({version.withdrawn}).", file=sys.stderr)


def _brief(version: "Version") -> dict[str, Any]:
    verdict = json.loads(version.verdict or "{}")
    return {
        "version": version.number,
        "aliases": list(version.aliases),
        "styles": list(version.lineage.classes) if version.lineage else [],
        "created": version.created,
        "parent": version.lineage.parent if version.lineage else None,
        "verdict": verdict.get("outcome"),
        "reasons": verdict.get("reasons", []),
        "withdrawn": version.withdrawn is not None,
    }


def _status(brief: dict[str, Any]) -> str:
    return "withdrawn" if brief["withdrawn"] else brief["verdict"] or "none yet"
