"""The copies of one picture: which of them is kept, and how a curator's corrections apply to them."""

from collections.abc import Callable, Iterable

from txst.data.corrections import Corrections
from txst.style.curation.manifest import Row

EXCLUDED = "excluded"  # the start of the reason of a row that a curator has excluded

Group = list[Row]  # the earliest first


def keep_first(group: Group) -> None:
    """Keeps the first row that is not rejected, and marks the later ones as its duplicates."""
    if not (remaining := [row for row in group if row.status != "rejected"]):
        return
    original, *copies = remaining
    original.status, original.duplicate_of, original.reason = "kept", None, None
    for row in copies:
        row.status, row.duplicate_of = "duplicate", original.source
        row.reason = f"{'same file as' if row.key == original.key else 'same picture as'} {original.source}"
        if row.style != original.style:
            row.reason += f"; label conflict: that is by {original.style}"


def apply_corrections(groups: Iterable[Group], corrections: Corrections, relabel: Callable[[Row, str], None]) -> None:
    """Call it after the splits are drawn, so that a correction moves no other picture into the test set."""
    by_key = {row.key: group for group in groups for row in group}
    corrected_keys = (correction.key for correction in corrections.files.values())
    splits = {key: by_key[key][0].split for key in corrected_keys if key in by_key}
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
