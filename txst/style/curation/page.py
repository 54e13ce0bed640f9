"""The curator's page for one kind. Lists are capped, so it stays small however large the collection."""

import io
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from PIL import Image

from txst.style.curation.curating import Curated
from txst.style.curation.manifest import Row
from txst.style.images import jpeg_bytes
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
    def thumbnail(row: Row) -> bytes:
        image = Image.open(io.BytesIO(curated.jpeg(row)))
        image.thumbnail(THUMBNAIL)
        return jpeg_bytes(image, quality=70)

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
        thumbnail=thumbnail,
        limit=LISTED,
    )


def _listing(rows: list[Any]) -> Listing:
    return Listing(len(rows), rows[:LISTED])


def _groups(rows: list[Row]) -> list[Group]:
    members = defaultdict(list)
    for row in rows:
        members[row.style or row.collection].append(row)
    kept = {
        name: found for name in sorted(members) if (found := [row for row in members[name] if row.status == "kept"])
    }
    shown = min(8, max(1, EXAMPLES // max(1, len(kept))))
    groups = []
    for name, found in kept.items():
        counts = Counter(row.split or row.status for row in members[name])
        examples = found[:: max(1, len(found) // shown)][:shown]
        groups.append(Group(name, [counts[state] for state in ("train", "test", "duplicate", "rejected")], examples))
    return groups
