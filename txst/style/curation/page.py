"""The curator's page for one kind. Lists are capped, so it stays small however large the collection."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from txst.style.curation.curating import Curated
from txst.style.curation.manifest import Row
from txst.support.pages import render

LISTED = 100
EXAMPLES = 600  # over all styles
THUMBNAIL = (96, 80)


@dataclass(frozen=True)
class Listing:
    total: int
    rows: list[Any]


@dataclass(frozen=True)
class Group:
    name: str
    counts: list[int]
    examples: list[Row]


def curation_page(curated: Curated) -> str:
    by_source = {row.source: row for row in curated.rows}
    pairs = [(row, by_source[row.duplicate_of]) for row in curated.rows if row.duplicate_of]
    rejects = defaultdict(list)
    for row in curated.rows:
        if row.status == "rejected":
            rejects[(row.reason or "").partition(":")[0]].append(row)
    return render(
        "style/templates/curation.html",
        summary=curated.summary,
        groups=_groups(curated.rows),
        conflicts=_listing([(copy, original) for copy, original in pairs if copy.style != original.style]),
        duplicates=_listing([(copy, original) for copy, original in pairs if copy.style == original.style]),
        rejects={cause: _listing(rows) for cause, rows in sorted(rejects.items())},
        flagged=_listing([row for row in curated.rows if row.flags and row.status == "kept"]),
        thumbnail=lambda row: curated.thumbnail(row, THUMBNAIL, quality=70),
        limit=LISTED,
    )


def _listing(rows: list[Any]) -> Listing:
    return Listing(len(rows), rows[:LISTED])


def _groups(rows: list[Row]) -> list[Group]:
    kept, counts = defaultdict(list), Counter[tuple[str, str]]()
    for row in rows:
        name = row.style or row.collection
        counts[name, row.split or row.status] += 1
        if row.status == "kept":
            kept[name].append(row)
    shown = min(8, max(1, EXAMPLES // max(1, len(kept))))
    groups = []
    for name, members in sorted(kept.items()):
        totals = [counts[name, state] for state in ("train", "test", "duplicate", "rejected")]
        groups.append(Group(name, totals, members[:: max(1, len(members) // shown)][:shown]))
    return groups
