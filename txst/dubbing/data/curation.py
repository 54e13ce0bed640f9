"""The corpus's manifest: a row for each line, with its status and its split in each round."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from txst.dubbing.config import MANIFEST, Curate, Params
from txst.dubbing.data.corpus import collections_of, read_corpus
from txst.dubbing.languages import Languages
from txst.dubbing.lines import MAX_CHARACTERS, SCREENS, Line, identity
from txst.ops.workspace import Workspace

MANIFEST_FORMAT = 1
PAPER_SHARES = {"ON": 0.6, "OFF": 0.17}  # the rest is MIXED

_COLUMNS = {
    **dict.fromkeys(("place", "source", "target", "screen", "labels", "status", "reason"), pa.string()),
    "states": pa.list_(pa.bool_()),
    "by_word": pa.bool_(),
    "duration_ratio": pa.float64(),
}


def curate(data: Path, manifest: Path, languages: Languages, settings: Curate, seed: int) -> None:
    rows, seen, kept = [], set(), []
    for collection, (decoder, options) in collections_of(data, languages).items():
        for line in read_corpus(collection, languages, decoder, options, f"{collection.name}/").lines:
            labels = "given" if line.labelled else "synthetic" if settings.synthetic_labels else "none"
            labels = "model" if line.by_model else labels
            line = _with_synthetic_label(line) if labels == "synthetic" else line
            key, reason = (line.source, line.target, line.screen), _rejection_reason(line)
            status = "rejected" if reason else "duplicate" if key in seen else "kept"
            seen.add(key)
            rows.append({**vars(line), "screen": line.screen, "labels": labels, "status": status, "reason": reason})
            if status == "kept":
                kept.append((line, rows[-1]))
    names = [split_column(number) for number in range(1, settings.rounds + 1)]
    for name in names:
        for (_, row), split in zip(kept, splits([line for line, _ in kept], settings, f"{seed} {name}"), strict=True):
            row[name] = split
    schema = pa.schema(_COLUMNS | dict.fromkeys(names, pa.string()), {"txst.format": str(MANIFEST_FORMAT)})
    manifest.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows, schema), manifest)


def splits(lines: Sequence[Line], settings: Curate, salt: str) -> list[str]:
    """`test`, `dev` or `train`; or `unused`, where a test line has the same source or target.

    The draw is a hash of the source, so more data never moves a line from training into the test set.
    """
    draws = [_draw(salt, line) for line in lines]
    test: set[int] = set()
    for screen in SCREENS:
        pool = [n for n, line in enumerate(lines) if line.screen == screen and draws[n] < settings.max_test_share]
        test.update(sorted(pool, key=lambda n: draws[n])[: settings.test_per_class])
    sources, targets = ({identity(getattr(lines[n], side)) for n in test} for side in ("source", "target"))

    def split(place: int, line: Line) -> str:
        if place in test:
            return "test"
        if identity(line.source) in sources or identity(line.target) in targets:
            return "unused"
        return "dev" if _draw(f"{salt} dev", line) < settings.dev_share else "train"

    return [split(place, line) for place, line in enumerate(lines)]


def split_column(round_number: int) -> str:
    return "split" if round_number == 1 else f"split_{round_number}"


def write_test_set(workspace: Workspace, params: Params, root: Path) -> None:
    """The manifest with only the first round's test lines."""
    (root / MANIFEST).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pq.read_table(workspace.root / MANIFEST, filters=[(split_column(1), "=", "test")]), root / MANIFEST)


def read_lines(manifest: Path, split: str | None = None, round_number: int = 1) -> list[Line]:
    """The kept lines, or those of one split."""
    chosen = (split_column(round_number), "=", split) if split else ("status", "=", "kept")
    return [
        Line(
            row["source"],
            tuple(row["states"]),
            row["place"],
            row["target"],
            labelled=row["labels"] != "none",
            by_word=row["by_word"],
            by_model=row["labels"] == "model",
            duration_ratio=row["duration_ratio"],
        )
        for row in pq.read_table(manifest, filters=[chosen]).to_pylist()
    ]


def has_synthetic_labels(manifest: Path) -> bool:
    return "synthetic" in pq.read_table(manifest, columns=["labels"])["labels"].unique().to_pylist()


def _rejection_reason(line: Line) -> str | None:
    if not line.source or not line.target:
        return f"no {'translation' if line.source else 'source'}"
    return f"the translation has over {MAX_CHARACTERS} characters" if len(line.target) > MAX_CHARACTERS else None


def _draw(salt: str, line: Line) -> float:
    return int.from_bytes(hashlib.sha256(f"{salt} {identity(line.source)}".encode()).digest()[:6]) / 2**48


def _with_synthetic_label(line: Line) -> Line:
    draw, words = _draw("label", line), max(1, len(line.source.split()))
    if draw < sum(PAPER_SHARES.values()) or words == 1:
        return replace(line, states=(draw < PAPER_SHARES["ON"],) * words, by_word=True)
    cut, first = 1 + int(_draw("cut", line) * (words - 1)), _draw("first", line) < 0.5
    return replace(line, states=(first,) * cut + (not first,) * (words - cut), by_word=True)
