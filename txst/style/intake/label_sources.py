"""Finding a delivery's labels: in the table given with --labels, in a record beside each image, or in its tables."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from txst.data.readers import tables
from txst.data.readers.containers import row_of
from txst.data.readers.sources import SourceFile, open_source
from txst.errors import UserError
from txst.style.intake.label_columns import is_style_header
from txst.style.intake.labels import LabelOptions, NamesNoFile, TableLabels, read_label_file, read_records
from txst.support.console import some

MAX_SIDECAR_BYTES = 2**20
MAX_TABLES = 2000
FILE_COLUMN = "its file"  # the first column of a table that is made of samples' records


def from_table(path: Path, images: Sequence[str], options: LabelOptions) -> TableLabels:
    def beside(name: str) -> bytes | None:
        return path.with_name(name).read_bytes() if path.with_name(name).is_file() else None

    with open_source(path) as (table, *others):
        if others:
            raise UserError(f"{path} is an archive. Give --labels one table.")
        return read_label_file(table.name, _content(table), images, beside, options)


def from_delivery(
    folder: Path, entries: Sequence[SourceFile], images: Sequence[str], options: LabelOptions
) -> TableLabels:
    """If nothing in the delivery names a style, the result's remarks say why each table was skipped."""
    records = list(_sidecar_records(folder, entries, images))
    if records and (options.style_column or any(is_style_header(key) for record in records for key in record)):
        return read_records("each picture's own record", tables.table_of_records(lambda: records), images, options)
    table_files = [entry for entry in entries if PurePosixPath(entry.name).suffix.lower() in tables.TABLE_SUFFIXES]
    painter_by_numbers = [entry for entry in table_files if entry.name.endswith("all_data_info.csv")]
    table_files = painter_by_numbers or table_files
    if records and not table_files:
        fields = some([key for key in records[0] if key != FILE_COLUMN], 3)
        remark = f"No field of the pictures' records is plainly the artist ({fields}). See --style-column."
        return TableLabels(remarks=[remark])
    if len(table_files) > MAX_TABLES:
        raise UserError(f"It has over {MAX_TABLES:,} tables. Name the one with the labels with --labels.")
    labels, unused = TableLabels(), []
    for entry in table_files:
        # Hugging Face's metadata is about its own folder, and another split may have files of the same names.
        table_folder = entry.name.rpartition("/")[0] + "/"
        is_metadata = PurePosixPath(entry.name).stem.lower() == "metadata"
        described = [name for name in images if is_metadata and name.startswith(table_folder)] or images
        try:
            labels.add(read_label_file(entry.name, _content(entry), described, lambda name: None, options), entry.name)
        except NamesNoFile as error:
            unused.append(f"Not used: {error}")
    labels.remarks += unused[:3]
    return labels


def _sidecar_records(folder: Path, entries: Sequence[SourceFile], images: Sequence[str]) -> Iterator[dict[str, Any]]:
    """The JSON file beside a picture, as WebDataset and img2dataset have it, or the rest of its row in Parquet."""
    by_stem = {name.rpartition(".")[0]: name for name in images}
    for entry in entries:
        stem, _, suffix = entry.name.rpartition(".")
        if suffix.lower() == "json" and stem in by_stem and entry.size <= MAX_SIDECAR_BYTES:
            with entry.open() as file, suppress(ValueError, TypeError, RecursionError):  # it then has no label
                yield {FILE_COLUMN: by_stem[stem], **json.load(file)}
    in_parquet: dict[str, dict[int, str]] = {}
    for name in images:
        if (container := name.rpartition("/")[0]).lower().endswith(".parquet") and (folder / container).is_file():
            in_parquet.setdefault(container, {})[row_of(name)] = name
    for container, names in in_parquet.items():
        rows = enumerate(tables.parquet_records(container, folder / container))
        yield from ({FILE_COLUMN: names[row], **record} for row, record in rows if row in names)


def _content(entry: SourceFile) -> bytes:
    tables.require_small(entry.name, entry.size)
    with entry.open() as file:
        return file.read()
