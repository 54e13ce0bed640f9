"""BLEU, chrF and length compliance, each from 0 to 100."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sacrebleu import BLEU, CHRF

from txst.data.readers.text import Decoder
from txst.dubbing.data.pairing import is_in_step, paired_by_time, shown_during
from txst.dubbing.formats import MAX_BYTES, SUBTITLE_SUFFIXES, SUFFIXES, read_subtitles, require_small
from txst.dubbing.formats.plain import split_lines
from txst.dubbing.lengths import is_length_compliant
from txst.dubbing.lines import MAX_SCORED_CHARACTERS, Line, require_short
from txst.errors import UserError
from txst.support.console import some

CHUNK_LINES = 50


def score(sources: Sequence[str], references: Sequence[str], outputs: Sequence[str]) -> dict[str, float]:
    compliant = sum(map(is_length_compliant, sources, outputs))
    return {
        "bleu": _corpus_score(BLEU(force=True), references, outputs),
        "chrf": _corpus_score(CHRF(), references, outputs),
        "lc": 100 * compliant / len(sources),
    }


def _corpus_score(metric: BLEU | CHRF, references: Sequence[str], outputs: Sequence[str]) -> float:
    """sacreBLEU's own `corpus_score` holds every reference's n-grams at once, which is 400 times the text."""
    total = np.zeros(1, int)
    for start in range(0, len(outputs), CHUNK_LINES):
        chunk = slice(start, start + CHUNK_LINES)
        total = total + np.sum(metric._extract_corpus_statistics(outputs[chunk], [references[chunk]]), axis=0)
    return metric._compute_score_from_stats(total.tolist()).score


def aligned_lines(source: Path, reference: Path, output: Path, decoder: Decoder) -> tuple[list[list[str]], list[str]]:
    """Each file's lines, and remarks. An empty output counts as a line; empty rows after the last line do not."""
    files, cues = zip(*(_dialogue(path, decoder) for path in (source, reference, output)), strict=True)
    if cues[0] and not all(is_in_step(cues[0], other) for other in cues[1:] if other):
        if not all(cues):
            raise UserError(f"The cues of {source} and of its translation differ. Give all three as subtitles.")
        return _aligned_by_time(*cues)
    used = [max((number for number, row in enumerate(rows, start=1) if row), default=0) for rows in files]
    if not used[0]:
        raise UserError(f"{source} is empty.")
    for path, rows, last in zip((reference, output), files[1:], used[1:], strict=True):
        if not last <= used[0] <= len(rows):
            raise UserError(f"{source} has {used[0]} lines, and {path} has {last}. They must match line for line.")
    kept = [number for number in range(used[0]) if any(rows[number] for rows in files)]
    return [[rows[number] for number in kept] for rows in files], []


def _aligned_by_time(*cues: list[Line]) -> tuple[list[list[str]], list[str]]:
    """A line is the cues that source and reference show together. With no output at its time, it is scored as empty."""
    lines, left_over = paired_by_time(cues[0], cues[1])
    if not (kept := [line for line in lines if line.target]):
        raise UserError("No cue of the reference is shown at the time of one in the source.")
    outputs = shown_during(kept, cues[2])
    left_out = [line.place for line in lines if line.source and not line.target] + left_over
    remarks = ["The files' cues differ, so they were paired by their times."]
    remarks += [f"Cues with no partner, and so not scored: {len(left_out):,} ({some(left_out)})"] if left_out else []
    return [[line.source for line in kept], [line.target for line in kept], outputs], remarks


def _dialogue(path: Path, decoder: Decoder) -> tuple[list[str], list[Line]]:
    """The file's rows, and any cues. Only dialogue is scored: times and other columns would inflate the scores."""
    if not (path.is_file() or path.is_fifo()):
        raise UserError(f"There is no file {path}.")
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)  # a pipe has no size to ask for
    require_small(str(path), len(content))
    suffix = path.suffix.lower()
    if suffix in SUBTITLE_SUFFIXES:
        cues = read_subtitles(str(path), content, decoder).lines
        return [line.source for line in cues], cues
    if suffix in SUFFIXES and suffix != ".txt":
        raise UserError(f"{path} can hold several languages. Save the one to score as text, with a line on each row.")
    rows = [row.strip() for row in split_lines(decoder.text(str(path), content))]
    for number, row in enumerate(rows, start=1):
        require_short(row, f"{path}:{number}", MAX_SCORED_CHARACTERS)
    return rows, []
