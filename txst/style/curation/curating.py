"""Curation: from a kind's collections to a manifest and shards."""

import hashlib
import io
import itertools
import json
import os
import shutil
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

import pic_scale
import PIL
from PIL import Image

from txst.data.corrections import Corrections
from txst.data.index import Index
from txst.data.names import fold
from txst.data.readers.sources import SourceFile
from txst.ops.checksums import sha256_of
from txst.runs.code_hashes import modules_hash
from txst.style.artists import is_unknown
from txst.style.config import Curate
from txst.style.curation.decoding import CACHE_FILE, NOT_AN_IMAGE, DecodeCache, Decoded
from txst.style.curation.duplicate_groups import Group, apply_corrections, keep_first
from txst.style.curation.duplicates import find_originals
from txst.style.curation.manifest import Row, Summary, write_manifest
from txst.style.curation.shards import image_offsets, write_shard
from txst.style.curation.splits import draw_splits, leave_out_rare_styles, limit_styles
from txst.style.images import jpeg_bytes
from txst.style.intake.aliases import StyleResolver
from txst.style.intake.collection import Collection, collections_in
from txst.style.intake.layouts import is_named_as_image, recognise
from txst.style.names import Style
from txst.style.prompts.names import StyleFinder, UnknownStyle
from txst.support.progress import Progress, no_progress

SHARD_SAMPLES = 1000


@dataclass(frozen=True)
class Curated:
    rows: list[Row]
    summary: Summary
    caches: dict[str, DecodeCache]  # by collection
    cache_folder: Path
    groups: list[Group]  # of every decoded file

    def jpeg(self, row: Row) -> bytes:
        return self.caches[row.collection].jpeg(row.key or "")

    def thumbnail(self, row: Row, size: tuple[int, int], quality: int) -> bytes:
        image = Image.open(io.BytesIO(self.jpeg(row)))
        image.thumbnail(size)
        return jpeg_bytes(image, quality)


@dataclass(frozen=True)
class Filters:
    """The filters that can be applied before a file is decoded."""

    resolver: StyleResolver
    included: set[Style] | None
    licenses: set[str]
    labels: dict[str, str]  # a curator's corrections, by source

    def relabel(self, row: Row, spelling: str) -> None:
        row.style = (style := self.resolver.style(spelling)).name
        if reason := self.reason_to_skip(style, row.license):
            row.reject(reason)

    def reason_to_skip(self, style: Style | None, licence: str | None) -> str | None:
        if style and self.resolver.is_excluded(style):
            return "left out: its style was removed"
        if style and self.included is not None and style not in self.included:
            return "left out: not in styles.include"
        if self.licenses and fold(licence or "") not in self.licenses:
            return f"left out: its licence ({licence or 'none given'}) is not in curate.licenses"
        return None


Opener = Callable[[Collection, Path], AbstractContextManager[list[SourceFile]]]  # given the collection's cache folder


def open_in_place(collection: Collection, cache: Path) -> AbstractContextManager[list[SourceFile]]:
    return collection.opened()


def curate(
    source: Path,
    out: Path,
    cache: Path,
    settings: Curate,
    include: Sequence[str] = (),
    progress: Progress = no_progress,
    opener: Opener = open_in_place,
) -> Curated:
    """`source` is data/KIND. `cache` holds decoded images and finished shards, and only saves time."""
    curated = examine(source, cache, settings, include, progress, opener)
    _write_shards(curated, out / "shards")
    write_manifest(curated.rows, out / "manifest.parquet", settings.validation_share)
    curated.summary.write(out)
    return curated


def examine(
    source: Path,
    cache: Path,
    settings: Curate,
    include: Sequence[str] = (),
    progress: Progress = no_progress,
    opener: Opener = open_in_place,
) -> Curated:
    """Decides whether each file is kept, and in which split. It writes nothing but the cache."""
    kind, collections, corrections = source.name, collections_in(source), Corrections.read(source)
    labels = {path: correction.label for path, correction in corrections.files.items() if correction.label}
    cache = _current_cache(cache, settings, collections)
    with ExitStack() as stack:
        entries = [c.content_files(stack.enter_context(opener(c, cache / c.name))) for c in collections]
        caches = {c.name: DecodeCache(cache / c.name / CACHE_FILE, settings) for c in collections}
        layouts = [recognise(kind, c, files) for c, files in zip(collections, entries, strict=True)]
        spellings = [(c, set(layout.styles.values())) for c, layout in zip(collections, layouts, strict=True)]
        spellings.append((Collection(source), set(labels.values())))
        resolver = StyleResolver(kind, spellings, excluded := Index.read(source).excluded)
        included, unmatched = _included(resolver, include)
        filters = Filters(resolver, included, {fold(licence) for licence in settings.licenses}, labels)
        rows: list[Row] = []
        usable: list[tuple[Row, Decoded]] = []
        total, done = sum(map(len, entries)), itertools.count(1)
        for collection, files, layout in zip(collections, entries, layouts, strict=True):
            listed = [_row(kind, collection, entry, layout.styles.get(entry.name), filters) for entry in files]
            wanted = [(row, entry) for row, entry in zip(listed, files, strict=True) if row.status == "kept"]
            total -= len(files) - len(wanted)
            results = caches[collection.name].decode([e for _, e in wanted], lambda: progress(next(done), total))  # noqa: B023
            for (row, entry), result in zip(wanted, results, strict=True):
                _record_decoding(row, entry, result)
            decoded = [(row, result) for (row, _), result in zip(wanted, results, strict=True) if not result.fault]
            # Among duplicates within one collection, the largest is kept.
            usable += sorted(decoded, key=lambda pair: (-pair[1].width * pair[1].height, pair[0].source))
            rows += sorted(listed, key=lambda row: row.source)

    for group in (groups := _duplicate_groups(usable, caches)):
        keep_first(group)
    draw_splits([row for row in rows if row.status == "kept"], settings.test_share)
    apply_corrections(groups, corrections, filters.relabel)
    left_out = leave_out_rare_styles(rows, settings.min_per_style)
    limit_styles([row for row in rows if row.status == "kept"], settings)
    statuses, styles = Counter(row.status for row in rows), {row.style for row in rows if row.status == "kept"}
    summary = Summary(
        kind=kind,
        kept=statuses["kept"],
        duplicates=statuses["duplicate"],
        rejected=statuses["rejected"],
        styles=sorted((style for style in resolver.styles.values() if style.name in styles), key=attrgetter("key")),
        left_out=left_out,
        rows_without_file={c.name: list(c.labels.rows_without_file) for c in collections if c.labels.rows_without_file},
        unmatched_includes=unmatched,
        removed=[name for style in excluded for name in (style.name, *style.aliases)],
    )
    return Curated(rows, summary, caches, cache, groups)


def _current_cache(root: Path, settings: Curate, collections: Sequence[Collection]) -> Path:
    """The cache for these settings and this code. Other caches, and those of removed collections, are deleted."""
    code = modules_hash([DecodeCache.__module__], ignored=("txst.ops", "txst.style.config"))
    key = repr(
        (code, PIL.__version__, pic_scale.__version__, settings.short_side, settings.min_side, settings.max_aspect)
    )
    cache = root / hashlib.sha256(key.encode()).hexdigest()[:16]
    for stale in {*root.glob("*"), *cache.glob("*")} - {cache, *(cache / c.name for c in collections)}:
        shutil.rmtree(stale)
    return cache


def _included(resolver: StyleResolver, include: Sequence[str]) -> tuple[set[Style] | None, list[str]]:
    styles = list(resolver.styles.values())
    finder, included, unmatched = StyleFinder(styles), set(), []
    for name in include:
        try:
            included |= {styles[index] for index in finder.find(name)}
        except UnknownStyle:
            unmatched.append(name)  # it may be a style of the other kind
    return included if include else None, unmatched


def _row(kind: str, collection: Collection, entry: SourceFile, spelling: str | None, filters: Filters) -> Row:
    description, style = collection.description, filters.resolver.style(spelling) if spelling else None
    row = Row(
        source="/".join(filter(None, (kind, collection.name, description.archive, entry.name))),
        collection=collection.name,
        style=style.name if style else None,
        license=collection.labels.licenses.get(entry.name, description.license),
    )
    if entry.is_clutter and not entry.refusal:
        row.reject("left by an operating system or hidden")
    elif entry.refusal:
        row.reject(entry.refusal)
        row.unusable = is_named_as_image(entry)
    elif kind != "photos" and not spelling:
        unlabelled = "no row in the label file" if collection.labels.styles is not None else "in no style's folder"
        row.reject(unlabelled if is_named_as_image(entry) else NOT_AN_IMAGE)
    elif kind == "artists" and not description.style and is_unknown(spelling or ""):
        row.reject("left out: its artist is unknown")
    else:
        corrected = filters.resolver.style(filters.labels[row.source]) if row.source in filters.labels else style
        if reason := filters.reason_to_skip(corrected, row.license):
            row.reject(reason)
    return row


def _record_decoding(row: Row, entry: SourceFile, result: Decoded) -> None:
    if result.fault:
        row.reject(result.fault)
        row.unusable = is_named_as_image(entry) or bool(result.digest)
    else:
        row.key, row.width, row.height, row.size = result.digest, result.width, result.height, result.jpeg_size
        row.flags = result.flags or None


def _duplicate_groups(usable: list[tuple[Row, Decoded]], caches: dict[str, DecodeCache]) -> list[Group]:
    digests, sketches = [result.digest for _, result in usable], [result.sketch for _, result in usable]
    rows = [row for row, _ in usable]
    originals = find_originals(digests, sketches, lambda index: caches[rows[index].collection].jpeg(digests[index]))
    groups = defaultdict(list)
    for index, row in enumerate(rows):
        groups[originals.get(index, index)].append(row)
    return list(groups.values())


def _write_shards(curated: Curated, folder: Path) -> None:
    """Shards are made in the cache, named by content, and linked into place: an unchanged one is not rewritten."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    groups = defaultdict(list)
    for row in curated.rows:
        if row.status == "kept":
            groups[row.collection, row.split].append(row)
    current = set()
    for (collection, split), rows in groups.items():
        rows.sort(key=lambda row: row.key or "")
        (folder / collection).mkdir(exist_ok=True)
        for number, start in enumerate(range(0, len(rows), SHARD_SAMPLES)):
            members, name = rows[start : start + SHARD_SAMPLES], f"{collection}/{split}-{number:05}.tar"
            cached = _cached_shard(curated, members, curated.cache_folder / collection)
            current.add(cached)
            try:
                os.link(cached, folder / name)
            except OSError:  # a file system without hard links
                shutil.copyfile(cached, folder / name)
            offsets, content = image_offsets(cached), cached.read_bytes()
            for row in members:
                row.shard, row.offset = name, offsets[row.key or ""]
                row.crc32 = zlib.crc32(content[row.offset : row.offset + (row.size or 0)])
    for stale in set(curated.cache_folder.glob("*/*.tar")) - current:
        stale.unlink()


def _cached_shard(curated: Curated, rows: list[Row], folder: Path) -> Path:
    metadata = [
        {field: getattr(row, field) for field in ("key", "style", "source", "collection", "license")} for row in rows
    ]
    # The name ends in a hash of the content, so that a damaged shard is made again.
    key = hashlib.sha256(json.dumps(metadata).encode()).hexdigest()[:32]
    for path in folder.glob(f"{key}-*.tar"):
        if path.name == f"{key}-{sha256_of(path)}.tar":
            return path
    partial = folder / "shard.partial"
    write_shard(partial, ((meta["key"], curated.jpeg(row), meta) for row, meta in zip(rows, metadata, strict=True)))
    return partial.replace(folder / f"{key}-{sha256_of(partial)}.tar")
