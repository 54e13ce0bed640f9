"""Which kept files are held out, and which styles have enough to learn from."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from txst.style.config import Curate
from txst.style.curation.manifest import Row


def draw_splits(kept: Sequence[Row], test_share: float) -> None:
    """By content hash within each collection and style, so no other delivery can move a file."""
    for rows in _by_collection_and_style(kept):
        test_count = held_out(len(rows), test_share)
        for index, row in enumerate(rows):
            row.split = "test" if index < test_count else "train"


def limit_styles(kept: Sequence[Row], settings: Curate) -> None:
    """`kept` is in the order the collections were added. Above `max_per_style`, the latest are left out."""
    taken: Counter[str | None] = Counter()
    for rows in _by_collection_and_style(kept):
        if (style := rows[0].style) is None or settings.max_per_style is None:
            continue
        room = min(len(rows), settings.max_per_style - taken[style])
        taken[style] += room
        if room < len(rows):
            test, train = ([row for row in rows if row.split == split] for split in ("test", "train"))
            test_count = min(len(test), held_out(room, settings.test_share))
            for row in (*test[test_count:], *train[room - test_count :]):
                row.reject(f"left out: over curate.max_per_style ({settings.max_per_style})")


def leave_out_rare_styles(rows: Sequence[Row], minimum: int) -> dict[str, int]:
    """Returns each style that is left out, with its number of usable files."""
    counts = Counter({row.style: 0 for row in rows if row.style and (row.unusable or row.status == "duplicate")})
    counts.update(row.style for row in rows if row.style and row.status == "kept")
    rare = {style: count for style, count in sorted(counts.items()) if count < minimum}
    for row in rows:
        if row.style in rare and row.status == "kept":
            row.reject(f"left out: its style has {rare[row.style]} usable files, and curate.min_per_style is {minimum}")
    return rare


def held_out(count: int, share: float) -> int:
    return max(1, round(count * share)) if count > 1 else 0


def _by_collection_and_style(kept: Sequence[Row]) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in kept:
        groups[row.collection, row.style].append(row)
    return [sorted(rows, key=lambda row: row.key or "") for rows in groups.values()]
