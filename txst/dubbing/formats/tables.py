"""Dialogue lists in CSV, TSV or Excel."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from txst.dubbing.formats.plain import split_lines
from txst.dubbing.languages import Languages, spellings
from txst.dubbing.lines import Line, parse_line, plain
from txst.errors import UserError

HEADER_WITHIN = 50  # rows
MAX_UNPACKED_BYTES = 300 * 2**20
MAX_CELLS = 5_000_000

_FENCE = "```"  # ends a table that was copied from Markdown
_FORMULA = re.compile(r"\s*[=@]|\s*[+-](?![\d.,]*$)")
_HEADINGS = {
    "source": {"source", "sourcetext", "src", "original"},
    "target": {"target", "targettext", "tgt", "translation", "dub"},
    "screen": {"screen", "onscreen", "onoff"},
    "source_duration": {"sourceduration"},
    "target_duration": {"targetduration"},
}

Row = tuple[int, list[str]]  # the line number, and the cells


class Sheet:
    """The lines under a header row, and the cells that their translations go into."""

    def __init__(self, name: str, rows: Sequence[Row], languages: Languages) -> None:
        self.header, self.columns = _find_header(name, rows, languages) or (-1, {})
        self.width = max((place + 1 for _, cells in rows for place, cell in enumerate(cells) if cell), default=0)
        self.lines: list[Line] = []
        self.places: list[int] = []
        for place, (number, cells) in enumerate(rows):
            row = {column: _unescaped(cells[at].strip()) for column, at in self.columns.items() if at < len(cells)}
            is_dialogue = place > self.header and cells != rows[self.header][1] and "".join(cells).strip() != _FENCE
            if is_dialogue and (row.get("source") or row.get("target")):
                self.lines.append(_line(row, f"{name}:{number}"))
                self.places.append(place)

    def new_cells(self, translations: Sequence[str], fits: Sequence[bool]) -> Iterator[tuple[int, int, str]]:
        """(row, column, text). A target that someone wrote is never overwritten."""
        is_taken = any(line.target for line in self.lines)
        column = self.width if is_taken else self.columns.get("target", self.width)
        flag = max(column + 1, self.width)
        if column == self.width:
            yield self.header, column, "machine translation" if is_taken else "target"
        yield self.header, flag, "fits"
        for place, translation, fit in zip(self.places, translations, fits, strict=True):
            yield place, column, translation
            yield place, flag, "yes" if fit else "no"


class Delimited:
    def __init__(self, name: str, text: str, languages: Languages) -> None:
        if not (separator := _separator(name, text, languages)):
            raise _no_header(name)
        self.separator, self.rows = separator, _split(name, text, separator)
        self.sheet = Sheet(name, self.rows, languages)
        self.lines, width = self.sheet.lines, len(self.rows[self.sheet.header][1])
        for number, cells in self.rows[self.sheet.header :]:
            if any(map(str.strip, cells[width:])):
                raise UserError(f"{name}:{number}: more cells than headings. Quote text that has a {separator!r}.")

    def written(self, translations: Sequence[str], fits: Sequence[bool]) -> bytes:
        rows = [list(cells) for _, cells in self.rows]
        for row, column, text in self.sheet.new_cells(translations, fits):
            rows[row] += [""] * (column + 1 - len(rows[row]))
            rows[row][column] = text
        # A spreadsheet runs a cell that starts like a formula, and reads UTF-8 only after a byte order mark.
        safe = ([f"'{cell}" if _FORMULA.match(cell) else cell for cell in row] for row in rows)
        csv.writer(out := io.StringIO(), delimiter=self.separator).writerows(safe)
        return out.getvalue().encode("utf-8-sig")


class Workbook:
    def __init__(self, name: str, content: bytes, languages: Languages) -> None:
        self.book, values = (_open_workbook(name, content, data_only=data_only) for data_only in (False, True))
        self.sheets: list[tuple[Any, Sheet]] = []
        for page in self.book.worksheets:
            shown = values[page.title]
            if page.max_row * page.max_column > MAX_CELLS:
                raise UserError(
                    f'{name}: the sheet "{page.title}" spans over {MAX_CELLS:,} cells. Delete the unused ones.'
                )
            rows = [(row[0].row, [_shown(cell, shown) for cell in row]) for row in page.iter_rows()]
            sheet = Sheet(name if len(self.book.worksheets) == 1 else f"{name}[{page.title}]", rows, languages)
            if sheet.columns:
                self.sheets.append((page, sheet))
            for cell in (page.cell(row + 1, column + 1) for row in sheet.places for column in sheet.columns.values()):
                if cell.data_type == "f" and shown[cell.coordinate].value is None:
                    cell.data_type = "s"  # a formula with no stored value is text that starts with "="
        if not self.sheets:
            raise _no_header(name)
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


def has_header(text: str, languages: Languages) -> bool:
    """Whether a .txt or .tsv file is a table. A plain line such as "Original." is not a header."""
    top = split_lines(text[: 2**16])[:HEADER_WITHIN]
    header = _find_header("", list(enumerate(row.split("\t") for row in top)), languages)
    return header is not None and (len(header[1]) > 1 or "\t" in text) and "." not in top[header[0]]


def _separator(name: str, text: str, languages: Languages) -> str | None:
    """The separator that gives the most known headings."""
    top, known = split_lines(text[: 2**16])[:HEADER_WITHIN], {}
    for separator in ",;\t|":
        rows = list(enumerate((next(csv.reader([row[:4096]], delimiter=separator), []) for row in top), start=1))
        if header := _find_header(name, rows, languages):
            known[separator] = (len(header[1]), len(rows[header[0]][1]))
    if known and max(known.values()) == (1, 1):
        return "\t"  # a single column, whose commas are not separators
    return max(known, key=lambda separator: known[separator], default=None)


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


def _find_header(name: str, rows: Sequence[Row], languages: Languages) -> tuple[int, dict[str, int]] | None:
    """The row with the most known headings, and each one's column. A language's name is a heading of last resort."""
    second_best = {"source": spellings(languages.source), "target": spellings(languages.target)}
    candidates = []
    for place, (_, cells) in enumerate(rows[:HEADER_WITHIN]):
        keys = [re.sub(r"\(.*\)|[\W_]", "", cell[:100].lower()) for cell in cells]
        places = {
            column: [at for at, key in enumerate(keys) if key == column]
            or [at for at, key in enumerate(keys) if key in headings]
            or [at for at, key in enumerate(keys) if key in second_best.get(column, ())]
            for column, headings in _HEADINGS.items()
        }
        if places["source"]:
            candidates.append((place, {column: at for column, at in places.items() if at}))
    if not candidates:
        return None
    place, columns = max(candidates, key=lambda header: len(header[1]))
    if repeated := [column for column, at in columns.items() if len(at) > 1]:
        raise UserError(f'{name}:{rows[place][0]}: two columns could be "{repeated[0]}". Rename one.')
    return place, {column: at[0] for column, at in columns.items()}


def _no_header(name: str) -> UserError:
    return UserError(f'{name}:1: no column is headed "source". The headings are source, target and screen.')


def _unescaped(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell[1:]) else cell


def _line(row: dict[str, str], place: str) -> Line:
    line = replace(parse_line(row.get("source", ""), row.get("screen", ""), place), target=plain(row.get("target", "")))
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


def _shown(cell: Any, values: Any) -> str:
    value = cell.value
    if cell.data_type == "f" and values[cell.coordinate].value is not None:
        value = values[cell.coordinate].value
    return "" if value is None else str(value)
