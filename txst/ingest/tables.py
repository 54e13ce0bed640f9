"""Rows of text from a CSV or an Excel workbook."""

import csv
import io
from pathlib import PurePath

from ftfy import guess_bytes
from python_calamine import CalamineError, CalamineWorkbook

from txst.errors import UserError

WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"})
TABLE_SUFFIXES = WORKBOOK_SUFFIXES | {".csv", ".tsv"}
MAX_TABLE_BYTES = 200 * 2**20

Rows = list[tuple[int, list[str]]]  # (line number, cells), without the empty ones


def is_workbook(name: str) -> bool:
    return PurePath(name).suffix.lower() in WORKBOOK_SUFFIXES


def readings(name: str, content: bytes) -> list[Rows]:
    """Each way the file might be a table: one per sheet of a workbook, or one per separator of a text file."""
    if is_workbook(name):
        try:
            book = CalamineWorkbook.from_filelike(io.BytesIO(content))
            return [_rows(book.get_sheet_by_name(sheet).to_python(skip_empty_area=False)) for sheet in book.sheet_names]
        except CalamineError as error:
            raise UserError(f"{name} is not a readable workbook ({error}). Save it again from Excel.") from error
    text = text_of(content)
    try:
        return [
            _rows(list(csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)))
            for separator in ",;\t|"
            if separator in text
        ]
    except csv.Error as error:
        raise UserError(f"{name} is not readable as CSV ({error}). Look for a quote that is never closed.") from error


def text_of(content: bytes) -> str:
    return guess_bytes(content)[0].removeprefix("\ufeff")


def _rows(table: list) -> Rows:
    rows = ((line, [_text(cell) for cell in row]) for line, row in enumerate(table, start=1))
    return [(line, cells) for line, cells in rows if any(cells)]


def _text(cell: object) -> str:
    # Excel holds a file named 123 as the number 123.0.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
