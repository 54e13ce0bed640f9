"""`txst models compare`: what differs between two versions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from txst.data import erasures
from txst.errors import UserError
from txst.ops.dvc.objects import MissingObject, Objects
from txst.ops.dvc.snapshots import Snapshot
from txst.ops.dvc.versioning import dvc
from txst.ops.mlflow.lineage import Lineage, Version
from txst.ops.workspace.yaml_files import flatten
from txst.project import Project
from txst.support.files import write_atomically
from txst.support.pages import render
from txst.versions import cards, integrity

FOLDER = "comparisons"  # in reports/
PRINTED_ROWS = 25  # of each section; the page has all


class Difference(NamedTuple):
    name: str
    first: object
    second: object


def between(project: Project, first: Version, second: Version) -> dict[str, list[Difference]]:
    """By section. Scores are listed even where they are equal."""
    if not (first.lineage and second.lineage):
        foreign = second if first.lineage else first
        raise UserError(f"txst did not register version {foreign.title}, so it has no lineage to compare.")
    lineages, (one, other) = (first.lineage, second.lineage), (cards.card_of(project, v) for v in (first, second))
    settings = (flatten({k: v for k, v in lineage.settings.items() if k != "code"}) for lineage in lineages)
    headline = project.product.model.headline_metrics[0]
    by_class = ({label: scores.get(headline) for label, scores in card.per_class.items()} for card in (one, other))
    return {
        "data": _differing(*(_data(project, lineage) for lineage in lineages)),
        "settings": _differing(*settings),
        "code": _differing(*map(_code, lineages)),
        "scores": _paired(one.scores, other.scores),
        f"{headline} by {other.class_noun}": _paired(*by_class),
    }


def abridged(rows: Sequence[Difference]) -> list[Difference]:
    shown = [Difference(name, *map(_shown, values)) for name, *values in rows[:PRINTED_ROWS]]
    more = [Difference(f"and {len(rows) - PRINTED_ROWS:,} more", "", "")] if len(rows) > PRINTED_ROWS else []
    return shown + more or [Difference("the same", "", "")]


def write_page(project: Project, versions: Sequence[Version], rows: Mapping[str, list[Difference]], out: Path) -> None:
    outputs = ""
    if present := [version for version in versions if not version.deleted]:
        with integrity.test_set_of(project, present[-1]) as (test_set, download):
            outputs = project.product.gate.comparison(test_set, project.params, download).side_by_side(present)
    page = render(
        "support/templates/differences.html", versions=versions, found=rows, outputs=Markup(outputs), shown=_shown
    )
    write_atomically(out, page)


def _data(project: Project, lineage: Lineage) -> dict[str, str]:
    """What a version was trained on: each class, and the hash of each collection and index file."""
    facts = {f"trained on {name}": "yes" for name in lineage.classes}
    with dvc(project.workspace) as repo:
        try:
            snapshot = Snapshot(Objects(repo), erasures.surviving_data(project.workspace, lineage.data["data"]))
        except MissingObject:
            return {"data": f"{lineage.data['data'][:8]}, which is not in DVC's cache or remote"} | facts
    for path in dict.fromkeys("/".join(path.split("/")[:2]) for path in snapshot.files):
        count = "" if path in snapshot.files else f"{len(snapshot.under(path)):,} files, "
        facts[path] = f"{count}{snapshot.hash_of(path)[:8]}"
    return dict(sorted(facts.items()))


def _code(lineage: Lineage) -> dict[str, object]:
    stages = {f"code of {stage}": code for stage, code in lineage.settings.get("code", {}).items()}
    origin = {"commit": (lineage.git.commit or "")[:12], "continues from version": lineage.parent}
    return {"txst release": lineage.release, **origin, **stages}


def _paired(first: Mapping[str, object], second: Mapping[str, object]) -> list[Difference]:
    return [Difference(name, first.get(name), second.get(name)) for name in {**first, **second}]


def _differing(first: Mapping[str, object], second: Mapping[str, object]) -> list[Difference]:
    return [row for row in _paired(first, second) if row.first != row.second]


def _shown(value: object) -> str:
    return "–" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
