"""Dialogue lists in CSV, TSV or Excel."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from txst.data.readers.tables import usual_width
from txst.dubbing.formats import columns
from txst.dubbing.formats.columns import HEADER_WITHIN, Layout, Row
from txst.dubbing.formats.options import ReadOptions
from txst.dubbing.formats.plain import split_lines
from txst.dubbing.formats.times import spans_of
from txst.dubbing.languages import Languages
from txst.dubbing.lines import Line, parse_line, plain, with_status
from txst.errors import UserError

MAX_UNPACKED_BYTES = 300 * 2**20
MAX_CELLS = 5_000_000

_FENCE = "```"  # ends a table that was copied from Markdown
_FORMULA = re.compile(r"\s*[=@]|\s*[+-](?![\d.,]*$)")


class Sheet:
    """The lines under a header row, and the cells that their translations go into."""

    def __init__(self, name: str, rows: Sequence[Row], layout: Layout, options: ReadOptions) -> None:
        self.header, self.columns = layout.header, layout.columns
        headings, times = rows[self.header][1] if self.header >= 0 else [], []
        self.width = max((place + 1 for _, cells in rows for place, cell in enumerate(cells) if cell), default=0)
        self.lines: list[Line] = []
        self.places: list[int] = []
        for place, (number, cells) in enumerate(rows):
            row = {column: _unescaped(cells[at].strip()) for column, at in self.columns.items() if at < len(cells)}
            is_dialogue = place > self.header and cells != headings and "".join(cells).strip() != _FENCE
            if is_dialogue and (row.get("source") or row.get("target")):
                self.lines.append(_line(row, f"{name}:{number}"))
                self.places.append(place)
                times.append((row.get("start", ""), row.get("end", row.get("duration", ""))))
        if "start" in self.columns:
            heading = "".join(headings[self.columns["start"] :][:1])
            spans = spans_of(times, heading, options.frame_rate, ends_are_durations=self._has_durations)
            self.lines = [replace(line, times=span) for line, span in zip(self.lines, spans, strict=True)]

    @property
    def _has_durations(self) -> bool:
        return "duration" in self.columns and "end" not in self.columns

    def new_cells(self, translations: Sequence[str], fits: Sequence[bool]) -> Iterator[tuple[int, int, str]]:
        """(row, column, text). A target that someone wrote is never overwritten."""
        is_taken = any(line.target for line in self.lines)
        column = self.width if is_taken else self.columns.get("target", self.width)
        flag = max(column + 1, self.width)
        if self.header >= 0:
            if column == self.width:
                yield self.header, column, "machine translation" if is_taken else "target"
            yield self.header, flag, "fits"
        for place, translation, fit in zip(self.places, translations, fits, strict=True):
            yield place, column, translation
            yield place, flag, "yes" if fit else "no"


class Delimited:
    def __init__(self, name: str, text: str, languages: Languages, options: ReadOptions) -> None:
        self.separator = separator = _separator(text, languages, options)
        self.rows = _split(name, text, separator)
        layout = columns.find_layout(name, self.rows, languages, options)
        if not (layout := layout or columns.sole_text_layout(self.rows, languages, options)):
            raise columns.no_source(name, options)
        self.sheet = Sheet(name, self.rows, layout, options)
        self.lines = self.sheet.lines
        width = len(self.rows[layout.header][1]) if layout.header >= 0 else usual_width(text[: 2**16], separator)
        for number, cells in self.rows[layout.header + 1 :]:
            if any(map(str.strip, cells[width:])):
                raise UserError(f"{name}:{number}: more cells than headings. Quote text that has a {separator!r}.")

    def written(self, translations: Sequence[str], fits: Sequence[bool]) -> bytes:
        rows = [list(cells) for _, cells in self.rows]
        for row, column, text in self.sheet.new_cells(translations, fits):
            rows[row] += [""] * (column + 1 - len(rows[row]))
            rows[row][column] = text
        return delimited(rows, self.separator)


class Workbook:
    def __init__(self, name: str, content: bytes, languages: Languages, options: ReadOptions) -> None:
        self.book, values = (_open_workbook(name, content, data_only=data_only) for data_only in (False, True))
        tables = []
        for page in self.book.worksheets:
            shown = values[page.title]
            if page.max_row * page.max_column > MAX_CELLS:
                raise UserError(
                    f'{name}: the sheet "{page.title}" spans over {MAX_CELLS:,} cells. Delete the unused ones.'
                )
            rows = [(row[0].row, [_shown(cell, shown) for cell in row]) for row in page.iter_rows()]
            tables.append((page, name if len(self.book.worksheets) == 1 else f"{name}[{page.title}]", rows))
        tables = [(page, place, rows) for page, place, rows in tables if rows]
        layouts = [columns.find_layout(place, rows, languages, options) for _, place, rows in tables]
        if not any(layouts):  # beside a dialogue list, a sheet with numbers and unknown headings is something else
            layouts = [columns.sole_text_layout(rows, languages, options) for _, _, rows in tables]
        self.sheets: list[tuple[Any, Sheet]] = [
            (page, Sheet(place, rows if options.is_legacy else _filled_down(rows, page, layout), layout, options))
            for (page, place, rows), layout in zip(tables, layouts, strict=True)
            if layout
        ]
        for page, sheet in self.sheets:
            for cell in (page.cell(row + 1, column + 1) for row in sheet.places for column in sheet.columns.values()):
                if cell.data_type == "f" and values[page.title][cell.coordinate].value is None:
                    cell.data_type = "s"  # a formula with no stored value is text that starts with "="
        if not self.sheets:
            raise columns.no_source(name, options)
        self.lines = [line for _, sheet in self.sheets for line in sheet.lines]

    def written(self, translations: Sequence[str], fits: Sequence[bool]) -> bytes:
        done = 0
        for page, sheet in self.sheets:
            part = slice(done, done := done + len(sheet.lines))
            for row, column, text in sheet.new_cells(translations[part], fits[part]):
                coordinate = page.cell(row + 1, column + 1).coordinate
                for merged in [span for span in page.merged_cells.ranges if coordinate in span]:
                    page.unmerge_cells(str(merged))
                page.cell(row + 1, column + 1, text).data_type = "s"
        self.book.save(out := io.BytesIO())
        return out.getvalue()


def delimited(rows: Sequence[Sequence[str]], separator: str) -> bytes:
    """A spreadsheet runs a cell that starts like a formula, and reads UTF-8 only after a byte order mark."""
    safe = ([f"'{cell}" if _FORMULA.match(cell) else cell for cell in row] for row in rows)
    csv.writer(out := io.StringIO(), delimiter=separator).writerows(safe)
    return out.getvalue().encode("utf-8-sig")


def is_table(text: str, languages: Languages, options: ReadOptions) -> bool:
    """Whether a .txt or .tsv file is more than lines and their translations. The line "Original." is no header."""
    has_tabs = "\t" in text
    separator = "\t" if has_tabs or options.is_legacy else _separator(text, languages, options)
    rows = [(0, [cell.strip('"') for cell in row.split(separator)]) for row in split_lines(text[: 2**16])]
    header = columns.find_header(rows, languages, options)
    if header is not None:
        cells = rows[header][1]
        known = columns.known_headings(cells, languages, options)
        is_said = any(re.search(r"(?<!\bN[or])\." if has_tabs else r"(?<!\bN[or])[.?!]", cell) for cell in cells)
        is_usual = columns.find_header([rows[header]], languages, ReadOptions(is_legacy=True)) is not None
        if (known and options.columns) or (not is_said and (known > 1 or (is_usual and has_tabs))):
            return True
    if options.is_legacy:
        return False
    return bool(options.columns) or not columns.are_pairs(rows) if has_tabs else columns.starts_with_times(rows)


def _separator(text: str, languages: Languages, options: ReadOptions) -> str:
    """The separator that gives the most known headings, or without any, the most columns."""
    head, known = text[: 2**16], {}
    top = split_lines(head)[:HEADER_WITHIN]
    for separator in ",;\t|":
        rows = list(enumerate(next(csv.reader([row[:4096]], delimiter=separator), []) for row in top))
        if (header := columns.find_header(rows, languages, options)) is not None:
            known[separator] = (columns.known_headings(rows[header][1], languages, options), len(rows[header][1]))
    if not known:  # commas come last, because times and dialogue have them too
        return next((separator for separator in "\t;|," if usual_width(head, separator) > 1), "\t")
    if max(known.values()) == (1, 1):
        return "\t"  # a single column, whose commas are not separators
    return max(known, key=known.__getitem__)


def _split(name: str, text: str, separator: str) -> list[Row]:
    """In tab-separated text, quotation marks are usually part of the dialogue."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True, skipinitialspace=True)
    rows, number, physical = [], 1, split_lines(text)
    try:
        for cells in reader:
            if reader.line_num > number and _are_whole_rows(physical[number - 1 : reader.line_num], cells, separator):
                raise csv.Error(f"it is closed only on line {reader.line_num}")
            rows.append((number, cells))
            number = reader.line_num + 1
    except csv.Error as error:
        if separator == "\t":
            return [(number, row.split("\t")) for number, row in enumerate(physical, start=1)]
        raise UserError(f"{name}:{number}: a quote is not closed, or not doubled inside a cell ({error}).") from error
    return rows


def _are_whole_rows(lines: Sequence[str], cells: Sequence[str], separator: str) -> bool:
    """Whether stray quotes have joined these lines into one row. A cell with a line break in it looks otherwise."""
    if separator == "\t":
        return len(cells) == 1 or any("\t" in cell for cell in cells)
    # Dialogue has a space after its commas, and a separator has none.
    boundary = re.compile(rf"{re.escape(separator)}(?! )")
    swallowed = [cell for cell in cells if "\n" in cell and re.search(rf"{boundary.pattern}(?![\r\n])", cell)]
    return bool(swallowed) and all(boundary.search(line) for line in lines if line)


def _unescaped(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell[1:]) else cell


def _line(row: dict[str, str], place: str) -> Line:
    line = replace(parse_line(row.get("source", ""), row.get("screen", ""), place), target=plain(row.get("target", "")))
    line = with_status(replace(line, speaker=plain(row.get("speaker", ""))), row.get("label_status", ""))
    durations = [row.get(f"{side}_duration") for side in ("source", "target")]
    try:
        seconds = [float(duration.replace(",", ".")) for duration in durations if duration]
    except ValueError as error:
        raise UserError(f"{place}: a duration must be a number of seconds.") from error
    usable = len(seconds) == 2 and all(0 < value < math.inf for value in seconds)
    return replace(line, duration_ratio=seconds[0] / seconds[1]) if usable else line


def _open_workbook(name: str, content: bytes, *, data_only: bool) -> Any:
    import openpyxl

    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_UNPACKED_BYTES:
            raise UserError(f"{name} unpacks to over {MAX_UNPACKED_BYTES // 2**20} MiB. Split it.")
        return openpyxl.load_workbook(io.BytesIO(content), data_only=data_only)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise UserError(f"{name} is not a readable workbook ({error}). Save it again as .xlsx.") from error


def _filled_down(rows: list[Row], page: Any, layout: Layout) -> list[Row]:
    """A speaker or a label whose cell is merged over several lines holds for each."""
    for merged in page.merged_cells.ranges:
        at = merged.min_col - 1
        if at in (layout.columns.get("speaker"), layout.columns.get("screen")) and merged.min_row > layout.header + 1:
            for _, cells in rows[merged.min_row : merged.max_row]:
                cells[at] = rows[merged.min_row - 1][1][at]
    return rows


def _shown(cell: Any, values: Any) -> str:
    value = cell.value
    if cell.data_type == "f" and values[cell.coordinate].value is not None:
        value = values[cell.coordinate].value
    return "" if value is None else str(value)
