"""Curated data as training and evaluation see it: samples by style and split."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.parquet as pq

from txst.errors import UserError
from txst.style.config import STYLE_KINDS
from txst.style.curation.manifest import VALIDATION_SHARE, Summary
from txst.style.curation.shards import Sample, ShardOpener, open_local
from txst.style.curation.splits import held_out
from txst.style.names import Style


@dataclass(frozen=True)
class Split:
    """Each list is in order of content hash, so any prefix of it is a random sample."""

    train: list[Sample] = field(default_factory=list)
    test: list[Sample] = field(default_factory=list)


@dataclass(frozen=True)
class Dataset:
    photos: Split
    styles: dict[Style, Split]
    removed: tuple[str, ...] = ()  # names that no model may be trained on


def read_photos(build: Path, open_shard: ShardOpener = open_local) -> Split:
    return _splits(build / "photos", open_shard)[None]


def read_dataset(build: Path, open_shard: ShardOpener = open_local) -> Dataset:
    styles: dict[Style, Split] = {}
    removed: list[str] = []
    for kind in STYLE_KINDS:
        splits, summary = _splits(build / kind, open_shard), Summary.read(build / kind)
        removed += summary.removed
        styles |= {style: splits[style.name] for style in summary.styles}
    seen: dict[str, Style] = {}
    for style in styles:
        if seen.setdefault(style.key, style) != style:
            raise UserError(f'"{style.name}" is both an artist and a texture. Rename one in its collection.yaml.')
    return Dataset(read_photos(build, open_shard), styles, tuple(removed))


def _splits(kind_build: Path, open_shard: ShardOpener) -> dict[str | None, Split]:
    """By style; photos are under None. In a sweep, the test set is dropped, and some training data takes its place."""
    table = pq.read_table(kind_build / "manifest.parquet", filters=[("status", "=", "kept")]).sort_by("key")
    columns = (table[name].to_pylist() for name in ("style", "split", "shard", "offset", "size", "key"))
    checksums = table["crc32"].to_pylist() if "crc32" in table.column_names else [None] * len(table)
    splits: dict[str | None, Split] = defaultdict(Split)
    shards: dict[str, Path] = {}
    for style, split, shard, offset, size, key, crc32 in zip(*columns, checksums, strict=True):
        if shard not in shards:
            shards[shard] = kind_build / "shards" / shard
        getattr(splits[style], split).append(Sample(shards[shard], offset, size, key, open_shard, crc32))
    if share := float((table.schema.metadata or {}).get(VALIDATION_SHARE, 0)):
        for style, whole in splits.items():
            count = held_out(len(whole.train), share)
            splits[style] = Split(whole.train[count:], whole.train[:count])
    return splits
