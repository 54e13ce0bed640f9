"""The page on which a person checks and corrects the labels."""

from collections.abc import Sequence
from dataclasses import replace

from txst.dubbing.labelling.labeller import Labelled
from txst.dubbing.labelling.writing import rows_of
from txst.dubbing.lengths import Fit
from txst.support.pages import render

DOUBTFUL = 0.75  # confidence
MACHINE_TRANSLATED = "Where the script had no translation, it is the model's. Correct it before you train on it."


def check_page(
    name: str, found: Sequence[Labelled], remarks: Sequence[str], fit: Fit, translations: Sequence[str] = ()
) -> str:
    """The script's own translation of a line comes before the one in `translations`."""
    entries: list[dict[str, object]] = []
    drafts = translations or [""] * len(found)
    filled = [
        replace(each, line=replace(each.line, target=each.line.target or draft))
        for each, draft in zip(found, drafts, strict=True)
    ]
    for each, row, draft in zip(filled, rows_of(filled), drafts, strict=True):
        line, confidence = each.line, each.confidence
        entries.append(
            {
                "number": len(entries),
                "line": line,
                "row": row,
                "frames": each.frames,
                "other": draft if draft != line.target else "",
                "is_doubtful": line.by_model and confidence is not None and confidence < DOUBTFUL,
                "rank": (line.labelled and not line.by_model, confidence or 0),
            }
        )
    notes = [*remarks, *([MACHINE_TRANSLATED] if translations else [])]
    # A table with no translations finds them by its name, so it keeps the script's.
    prefix = "corrected-" if translations or any(each.line.target for each in found) else ""
    download = f"{prefix}{name.rpartition('.')[0]}.csv"
    return render("dubbing/templates/check.html", name=name, download=download, entries=entries, remarks=notes, fit=fit)
