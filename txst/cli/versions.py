"""The commands of `txst models` that only show."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from txst.cli.models import RegistryOption, VersionArgument
from txst.ops.mlflow.lineage import Version
from txst.ops.workspace.yaml_files import flatten
from txst.products import open_project
from txst.support.console import JsonFlag, console, duration, print_json, print_table, size, some


def list_versions(
    trained_on: Annotated[
        str | None, typer.Option(metavar="STYLE", help="Only versions that saw this style, also through an ancestor.")
    ] = None,
    label: RegistryOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Every version, oldest first."""
    project = open_project().in_registry(label)
    names = project.product.model.headline_metrics
    versions = project.registry.versions()
    if trained_on is not None:
        classes, seen = project.product.classes, {name for v in versions if v.lineage for name in v.lineage.seen}
        meant = classes.match(trained_on, seen) if classes else set()
        versions = [version for version in versions if version.lineage and meant.intersection(version.lineage.seen)]
    rows = [_brief(version) | {"scores": project.registry.scores(version, names)} for version in versions]
    if as_json:
        print_json(rows)
    elif rows:
        headers = "version", "aliases", "created (UTC)", "verdict", *names, "parent", "styles"
        print_table(headers, (_table_row(row, names) for row in rows))
    elif trained_on is not None and project.registry.model():
        console.print(f"No version was trained on {trained_on}.")
    elif label:
        console.print(f"No versions yet. Copy one with: txst models promote VERSION --to {label}")
    elif project.workspace.has_tracking_server:
        console.print("No versions yet. `txst run` trains one.")
    else:
        console.print(
            "No versions yet in this folder's own registry. `txst run` trains one.\n"
            "If your team has an MLflow server, put its address in registry.uri in params.yaml."
        )


def show(version: VersionArgument = "champion", label: RegistryOption = None, as_json: JsonFlag = False) -> None:
    """Trace a version to its commit, settings, data and ancestors."""
    from txst.versions import cards, verdicts

    project = open_project().in_registry(label)
    registry, params = project.registry, project.params
    chosen = registry.version(version)
    ancestors = registry.ancestors(chosen)
    metrics = registry.client.get_run(chosen.run_id).data.metrics
    scores = {name: value for name, value in metrics.items() if "/" not in name}
    record, stored = verdicts.on_record(chosen), cards.read(registry, chosen)
    stages = stored.stages if stored else {}
    if as_json:
        lineage = chosen.lineage.model_dump(mode="json") if chosen.lineage else {}
        traced: dict[str, Any] = {"ancestors": ancestors, "metrics": scores, "run_id": chosen.run_id}
        traced["stages"] = {name: used.model_dump() for name, used in stages.items()}
        history = [verdict.model_dump(exclude=verdicts.PER_CLASS_FIELDS) for verdict in record]
        print_json({**lineage, **_brief(chosen), **traced, "verdicts": history})
        return
    brief = _brief(chosen)
    facts = {"aliases": ", ".join(chosen.aliases), "created": chosen.created, "verdict": _status(brief)}
    facts |= {"why": chosen.withdrawn or " ".join(brief["reasons"]), "files deleted": chosen.deleted or ""}
    for place, verdict in enumerate(record if len(record) > 1 else (), start=1):
        given_by = f" (asked by {verdict.who}, {verdict.when[:19]})" if verdict.when else ""
        where = f" in {verdict.registry or 'its first registry'}" if label else ""
        reason = verdict.reasons[0] if verdict.reasons else ""
        facts[f"verdict {place}"] = f"{verdict.outcome}{where}{given_by}: {reason}"
    facts["checks passed"] = "; ".join(sorted(set(chosen.passed_checks.values())))
    headline = project.product.model.headline_metrics
    facts["scores"] = ", ".join(f"{name} {scores[name]:.2f}" for name in headline if name in scores)
    if origin := chosen.lineage:
        current, trained = flatten(params.pinned_values()), flatten(origin.settings)
        differing = ", ".join(f"{key}={value}" for key, value in trained.items() if current.get(key, value) != value)
        facts |= {
            "styles": some(origin.classes, 30),
            "copied from": f"version {copy.version} of {copy.model}" if (copy := origin.copied_from) else "",
            "ancestors": ", ".join(map(str, ancestors)) or ("" if origin.parent else "none: trained from scratch"),
            "txst release": origin.release,
            "commit": f"{origin.git.commit} on {origin.git.branch or 'no branch'}",
            "uncommitted": some(origin.git.uncommitted),
            "--set": " ".join(origin.overrides),
            "settings": f"as in params.yaml{f', except {differing}' if differing else ''} (--json has all)",
            **{f"DVC hash of {path}": md5 for path, md5 in origin.data.items()},
        }
    for name, used in stages.items():
        earlier = ", in an earlier run" if stored and used.started < stored.started else ""
        facts[f"stage {name}"] = f"{duration(used.seconds)}, {size(used.peak_bytes)} at its peak{earlier}"
    facts["MLflow run"] = registry.link(chosen)
    print_table((f"version {chosen.title}", ""), ((name, value) for name, value in facts.items() if value))


def card(version: VersionArgument = "champion", label: RegistryOption = None, as_json: JsonFlag = False) -> None:
    """Print a version's model card as Markdown: its data, licences, backbones, scores and limits."""
    from txst.versions import cards

    project = open_project().in_registry(label)
    chosen = project.registry.version(version)
    content = cards.card_of(project, chosen)
    if as_json:
        print_json({**content.model_dump(mode="json"), **_brief(chosen)})
    else:
        print(cards.as_markdown(content, project.registry.name, chosen))


def compare(
    first: Annotated[str, typer.Argument(metavar="A", help="A number, or an alias such as champion.")],
    second: Annotated[str, typer.Argument(metavar="B", help="Another. Both are shown on B's held-out data.")],
    out: Annotated[Path | None, typer.Option("--out", "-o", help="The page; by default in reports/.")] = None,
    label: RegistryOption = None,
    as_json: JsonFlag = False,
) -> None:
    """What differs between two versions: data, settings, code, scores, and on a page their outputs."""
    from txst.versions import differences

    project = open_project().in_registry(label)
    versions = project.registry.version(first), project.registry.version(second)
    sections = differences.between(project, *versions)
    if as_json:
        print_json({section: [row._asdict() for row in rows] for section, rows in sections.items()})
    else:
        rows = [(section, *row) for section, changes in sections.items() for row in differences.abridged(changes)]
        print_table(("", "", *(f"version {version.title}" for version in versions)), rows)
    if out or not as_json:
        out = out or project.workspace.reports / differences.FOLDER / f"{versions[0].number}-{versions[1].number}.html"
        differences.write_page(project, versions, sections, out)
    if not as_json:
        console.print(f"With their outputs side by side: {out}")


def _brief(version: Version) -> dict[str, Any]:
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
        "deleted": version.deleted,
        "first_verdict": json.loads(version.verdicts[0])["outcome"] if version.verdicts else None,
    }


def _table_row(row: dict[str, Any], metrics: Sequence[str]) -> list[object]:
    scores = (f"{row['scores'][name]:.2f}" if name in row["scores"] else None for name in metrics)
    aliases, styles = ", ".join(row["aliases"]), some(row["styles"], 4)
    return [row["version"], aliases, row["created"][:16], _status(row), *scores, row["parent"], styles]


def _status(brief: dict[str, Any]) -> str:
    none = f"none here; first {brief['first_verdict']}" if brief["first_verdict"] else "none yet"
    status = "withdrawn" if brief["withdrawn"] else brief["verdict"] or none
    return f"{status}, files deleted" if brief["deleted"] else status
