"""Tables in CSV, Excel, JSON Lines, JSON or Parquet, as rows of text. All but a workbook are read row by row."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import PurePath
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from txst.data.readers.text import Decoder, Opener
from txst.errors import UserError

WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"})
JSON_LINES_SUFFIXES = frozenset({".jsonl", ".ndjson"})
TABLE_SUFFIXES = WORKBOOK_SUFFIXES | JSON_LINES_SUFFIXES | {".csv", ".tsv", ".parquet"}
MAX_TABLE_BYTES = 500 * 2**20
MAX_WHOLE_BYTES = 200 * 2**20  # of a workbook or a JSON array, which is held in memory
MAX_CELL_CHARACTERS = 2**24
SEPARATORS = ",;\t|"
PARQUET_BATCH = 2000

Row = tuple[int, list[str]]  # the line number, and the cells


@dataclass(frozen=True)
class Table:
    rows: Callable[[], Iterator[Row]]  # without the empty ones; each call starts again
    has_header: bool = False  # if so, it is the first row; else there may be one anywhere near the top


def is_workbook(name: str) -> bool:
    return PurePath(name).suffix.lower() in WORKBOOK_SUFFIXES


def require_small(name: str, size: int) -> None:
    limit = MAX_WHOLE_BYTES if is_workbook(name) or name.lower().endswith(".json") else MAX_TABLE_BYTES
    if size > limit:
        raise UserError(f"{name} is over the limit of {limit // 2**20} MiB for such a table. Split it.")


def tables_in(name: str, content: bytes, decoder: Decoder) -> list[Table]:
    """One for each sheet of a workbook, and one for each separator that a text file may have, the likeliest first."""
    suffix = PurePath(name).suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        try:
            book = CalamineWorkbook.from_filelike(io.BytesIO(content))
            cells = (book.get_sheet_by_name(sheet).to_python(skip_empty_area=False) for sheet in book.sheet_names)
            return [Table(partial(iter, list(_rows(sheet)))) for sheet in cells]
        except CalamineError as error:
            raise UserError(f"{name} is not a readable workbook ({error}). Save it again from Excel.") from error
    if suffix == ".parquet":
        return [table_of_records(partial(parquet_records, name, io.BytesIO(content)))]
    opener = decoder.opener(name, content)
    if suffix in (*JSON_LINES_SUFFIXES, ".json"):
        return [table_of_records(partial(_json_records, name, opener))]
    head = opener().read(2**16)
    separators = sorted(filter(head.__contains__, SEPARATORS), key=lambda separator: -usual_width(head, separator))
    return [Table(partial(_csv_rows, name, opener, separator)) for separator in separators]


def table_of_records(records: Callable[[], Iterable[Mapping[str, Any]]]) -> Table:
    """A nested field is the column `outer.inner`."""
    header = list(dict.fromkeys(key for record in records() for key in _flat(record)))

    def rows() -> Iterator[Row]:
        yield 0, header
        yield from _rows([flat.get(key) for key in header] for flat in map(_flat, records()))

    return Table(rows, has_header=True)


def parquet_records(name: str, source: Any) -> Iterator[dict[str, Any]]:
    """Without its binary columns. Hugging Face stores a class as a number, whose name is in the file's metadata."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(source)
        leaves = (file.schema.column(index) for index in range(len(file.schema)))
        byte_arrays = (leaf for leaf in leaves if leaf.physical_type == "BYTE_ARRAY")
        binary = [f"{leaf.path}." for leaf in byte_arrays if leaf.logical_type.type == "NONE"]
        columns = [key for key in file.schema_arrow.names if not any(path.startswith(f"{key}.") for path in binary)]
        info = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", b"{}")).get("info", {})
        features = info.get("features", {})
        classes = {key: dict(enumerate(feature["names"])) for key, feature in features.items() if "names" in feature}
        for batch in file.iter_batches(PARQUET_BATCH, columns=columns):
            for record in batch.to_pylist():
                yield record | {key: classes[key].get(record[key]) for key in classes.keys() & record.keys()}
    except (pa.ArrowException, OSError, ValueError) as error:
        raise UserError(f"{name} is not a readable Parquet file ({error}). Download it again.") from error


def usual_width(head: str, separator: str) -> int:
    rows = islice(csv.reader(io.StringIO(head, newline=""), delimiter=separator), 50)
    widths = sorted(len(row) for row in rows if row)
    return widths[len(widths) // 2] if widths else 0


def _csv_rows(name: str, opener: Opener, separator: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    reader, line = csv.reader(opener(), delimiter=separator, skipinitialspace=True), 1
    try:
        for cells in reader:
            if any(cells := list(map(str.strip, cells))):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{name}, line {line} is not CSV ({error}). Look for a quote that is never closed.") from error


def _json_records(name: str, opener: Opener) -> Iterator[Mapping[str, Any]]:
    text, line = opener(), 0
    try:
        if text.read(100).lstrip().startswith("["):
            yield from (record for record in json.load(opener()) if isinstance(record, dict))
            return
        for line, row in enumerate(opener(), start=1):  # noqa: B007 (the error names it)
            if row.strip():
                yield {**json.loads(row)}
    except (ValueError, TypeError, RecursionError) as error:
        place = line or getattr(error, "lineno", 1)
        raise UserError(f"{name}, line {place} is not a JSON object. The file needs one for each picture.") from error


def _flat(record: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= {f"{key}.{inner}": item for inner, item in value.items()} if isinstance(value, dict) else {key: value}
    return flat


def _rows(table: Iterable[Sequence[object]]) -> Iterator[Row]:
    rows = ((line, list(map(_text, row))) for line, row in enumerate(table, start=1))
    return ((line, cells) for line, cells in rows if any(cells))


def _text(cell: object) -> str:
    if isinstance(cell, list):
        return "|".join(map(_text, cell))
    # Excel holds a file named 123 as the number 123.0.
    return "" if cell is None else str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
