"""Finding a delivery's labels: in the table that the user gave, in each sample's own record, or in tables inside it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from txst.data.readers import tables
from txst.data.readers.containers import row_of
from txst.data.readers.sources import SourceFile, open_source
from txst.data.readers.transfer import first_few
from txst.errors import UserError
from txst.style.intake.label_columns import is_style_header
from txst.style.intake.labels import LabelOptions, NamesNoFile, Reading, read_label_file, read_records

MAX_SIDECAR_BYTES = 2**20
MAX_TABLES = 2000
OWN_PATH = "its file"  # the first column of a table that is made of samples' records


def from_given_table(path: Path, images: Sequence[str], options: LabelOptions) -> Reading:
    def beside(name: str) -> bytes | None:
        return path.with_name(name).read_bytes() if path.with_name(name).is_file() else None

    with open_source(path) as (table, *others):
        if others:
            raise UserError(f"{path} is an archive. Give --labels one table.")
        return read_label_file(table.name, _content(table), images, beside, options)


def from_delivery(folder: Path, entries: Sequence[SourceFile], images: Sequence[str], options: LabelOptions) -> Reading:
    """It has no styles if nothing in the delivery names any. The remarks then say why each table was passed over."""
    records = list(_own_records(folder, entries, images))
    if records and (options.style_column or any(is_style_header(key) for record in records for key in record)):
        return read_records("each picture's own record", tables.table_of_records(lambda: records), images, options)
    found = [entry for entry in entries if PurePosixPath(entry.name).suffix.lower() in tables.TABLE_SUFFIXES]
    found = [entry for entry in found if entry.name.endswith("all_data_info.csv")] or found  # Painter by Numbers
    if records and not found:
        fields = first_few([key for key in records[0] if key != OWN_PATH])
        return Reading(
            remarks=[f"No field of the pictures' records is plainly the artist ({fields}). See --style-column."]
        )
    if len(found) > MAX_TABLES:
        raise UserError(f"It has over {MAX_TABLES:,} tables. Name the one with the labels with --labels.")
    reading, unused = Reading(), []
    for entry in found:
        # Hugging Face's metadata is about its own folder, and another split may have files of the same names.
        top = entry.name.rpartition("/")[0] + "/"
        is_metadata = PurePosixPath(entry.name).stem.lower() == "metadata"
        own = [name for name in images if is_metadata and name.startswith(top)] or images
        try:
            reading.add(read_label_file(entry.name, _content(entry), own, lambda name: None, options), entry.name)
        except NamesNoFile as error:
            unused.append(f"Not used: {error}")
    reading.remarks += unused[:3]
    return reading


def _own_records(folder: Path, entries: Sequence[SourceFile], images: Sequence[str]) -> Iterator[dict[str, Any]]:
    """The JSON file beside a picture, as WebDataset and img2dataset have it, or the rest of its row in Parquet."""
    by_stem = {name.rpartition(".")[0]: name for name in images}
    for entry in entries:
        stem, _, suffix = entry.name.rpartition(".")
        if suffix.lower() == "json" and stem in by_stem and entry.size <= MAX_SIDECAR_BYTES:
            with entry.open() as file, suppress(ValueError, TypeError, RecursionError):  # it then has no label
                yield {OWN_PATH: by_stem[stem], **json.load(file)}
    in_parquet: dict[str, dict[int, str]] = {}
    for name in images:
        if (container := name.rpartition("/")[0]).lower().endswith(".parquet") and (folder / container).is_file():
            in_parquet.setdefault(container, {})[row_of(name)] = name
    for container, names in in_parquet.items():
        rows = enumerate(tables.parquet_records(container, folder / container))
        yield from ({OWN_PATH: names[row], **record} for row, record in rows if row in names)


def _content(entry: SourceFile) -> bytes:
    tables.require_small(entry.name, entry.size)
    with entry.open() as file:
        return file.read()
