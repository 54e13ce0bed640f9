"""BLEU, chrF and length compliance, each from 0 to 100."""

from collections.abc import Sequence
from pathlib import Path

from sacrebleu import BLEU, CHRF

from txst.dubbing.formats import MAX_BYTES, SUFFIXES, require_small
from txst.dubbing.formats.plain import split_lines
from txst.dubbing.formats.subtitles import Subtitles
from txst.dubbing.lengths import is_length_compliant
from txst.errors import UserError
from txst.ingest.tables import text_of


def score(sources: Sequence[str], references: Sequence[str], outputs: Sequence[str]) -> dict[str, float]:
    compliant = sum(map(is_length_compliant, sources, outputs))
    return {
        "bleu": BLEU(force=True).corpus_score(outputs, [references]).score,
        "chrf": CHRF().corpus_score(outputs, [references]).score,
        "lc": 100 * compliant / len(sources),
    }


def line_chrf(references: Sequence[str], outputs: Sequence[str]) -> list[float]:
    metric = CHRF()
    return [
        metric.sentence_score(output, [reference]).score for reference, output in zip(references, outputs, strict=True)
    ]


def aligned_lines(source: Path, reference: Path, output: Path) -> list[list[str]]:
    """Three files of a line each. An empty output counts as a line; empty rows after the last line do not."""
    files = [_dialogue(path) for path in (source, reference, output)]
    used = [max((number for number, row in enumerate(rows, start=1) if row), default=0) for rows in files]
    if not used[0]:
        raise UserError(f"{source} is empty.")
    for path, rows, last in zip((reference, output), files[1:], used[1:], strict=True):
        if not last <= used[0] <= len(rows):
            raise UserError(f"{source} has {used[0]} lines, and {path} has {last}. They must match line for line.")
    kept = [number for number in range(used[0]) if any(rows[number] for rows in files)]
    return [[rows[number] for number in kept] for rows in files]


def _dialogue(path: Path) -> list[str]:
    """Only the dialogue is scored. Times and other columns match in every translation, and would inflate scores."""
    if not (path.is_file() or path.is_fifo()):
        raise UserError(f"There is no file {path}.")
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)  # a pipe has no size to ask for
    require_small(str(path), len(content))
    suffix = path.suffix.lower()
    if suffix in (".srt", ".vtt"):
        return [line.source for line in Subtitles(str(path), text_of(content), is_vtt=suffix == ".vtt").lines]
    if suffix in SUFFIXES and suffix != ".txt":
        raise UserError(f"{path} can hold several languages. Save the one to score as text, with a line on each row.")
    return [row.strip() for row in split_lines(text_of(content))]
