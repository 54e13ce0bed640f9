"""The copies of one picture: which of them is kept, and what a curator's corrections make of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from txst.data.corrections import Corrections
from txst.style.curation.manifest import Row

EXCLUDED = "excluded"  # starts the reason of such a row

Group = list[Row]  # the earliest first


def groups_of(rows: Sequence[Row], originals: dict[int, int]) -> list[Group]:
    groups = defaultdict(list)
    for index, row in enumerate(rows):
        groups[originals.get(index, index)].append(row)
    return list(groups.values())


def keep_first(group: Group) -> None:
    """Of those that are not rejected."""
    for place, row in enumerate(remaining := [row for row in group if row.status != "rejected"]):
        original = remaining[0]
        if not place:
            row.status, row.duplicate_of, row.reason = "kept", None, None
            continue
        row.status, row.duplicate_of = "duplicate", original.source
        row.reason = f"{'same file as' if row.key == original.key else 'same picture as'} {original.source}"
        if row.style != original.style:
            row.reason += f"; label conflict: that is by {original.style}"


def apply_corrections(groups: Iterable[Group], corrections: Corrections, relabel: Callable[[Row, str], None]) -> None:
    """Call it after the splits are drawn, so that a correction moves no other picture into the test set."""
    by_key = {row.key: group for group in groups for row in group}
    splits = {
        correction.key: by_key[correction.key][0].split
        for correction in corrections.files.values()
        if correction.key in by_key
    }
    for correction in corrections.files.values():
        for row in by_key.get(correction.key, ()):
            if row.source in correction.spared:
                continue
            if correction.label:
                relabel(row, correction.label)
            else:
                row.reject(f"{EXCLUDED}: {correction.reason}")
    for key, split in splits.items():
        keep_first(by_key[key])
        for row in by_key[key]:
            row.split = split if row.status == "kept" else None
            row.duplicate_of = row.duplicate_of if row.status == "duplicate" else None
