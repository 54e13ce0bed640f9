"""Label files: which artist made which file. A table is read twice, and only its matching rows are held."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice, zip_longest

from txst.data.readers.tables import Row, Table, is_workbook, tables_in
from txst.data.readers.text import Decoder
from txst.errors import UserError
from txst.style.artists import name_of_makers, parse_artist, with_qualifiers
from txst.style.intake import label_columns
from txst.style.intake.collection import Labels
from txst.style.intake.file_names import FileFinder, has_suffix, names_an_image
from txst.style.intake.label_columns import ColumnMatches, cell_at, column_title, header_words, is_style_header
from txst.support.console import counted

QUALIFIER_HEADERS = ("artist prefix", "artist role", "attribution qualifier", "qualifier")  # "Workshop of", "after"
HEADER_WITHIN = 20  # rows; titles and notes may stand above it
BATCH_ROWS = 2000
SAMPLED_ROWS = 500
LISTED_ROWS = 10_000  # rows with no file that are listed; a museum's table has hundreds of thousands

Matches = list[ColumnMatches]  # the columns that name any file
Sibling = Callable[[str], bytes | None]  # reads a file that lies beside the table


class NamesNoFile(UserError):
    pass


@dataclass(frozen=True)
class LabelOptions:
    kind: str = "artists"
    file_column: str | None = None
    style_column: str | None = None
    decoder: Decoder = field(default_factory=Decoder)


@dataclass
class TableLabels:
    """Each file's style according to one or more tables, and the rows that match no file."""

    styles: dict[str, str] = field(default_factory=dict)
    without_file: list[str] = field(default_factory=list)  # at most LISTED_ROWS for each table
    rows_without_file: int = 0
    remarks: list[str] = field(default_factory=list)

    @property
    def labels(self) -> Labels:
        return Labels(styles=self.styles, rows_without_file=tuple(self.without_file[:LISTED_ROWS]))

    def assign(self, file: str, style: str, location: str) -> None:
        known = self.styles.setdefault(file, style)
        if known != style and parse_artist(known).key != parse_artist(style).key:
            raise UserError(f'{location} is given to "{known}" and to "{style}". Keep one row.')

    def add(self, other: "TableLabels", name: str) -> None:
        for file, style in other.styles.items():
            self.assign(file, style, f"{name}: {file}")
        self.without_file += other.without_file
        self.rows_without_file += other.rows_without_file
        self.remarks += other.remarks


def read_label_file(
    name: str, content: bytes, files: Sequence[str], sibling: Sibling, options: LabelOptions
) -> TableLabels:
    """Of a workbook, every sheet that names files is read."""
    find, labels, only_lists_files = FileFinder(files), TableLabels(), False
    for table in tables_in(name, content, options.decoder):
        matches, width = _match_columns(table, find)
        if matches and width == 1:  # the separator is wrong, or it is only a list of files
            only_lists_files = True
        elif matches:
            labels.add(_read(name, table, matches, width, find, sibling, options), name)
            if not is_workbook(name):
                break
    if not labels.remarks:
        raise NamesNoFile(
            f"{name} names files, but has no column of artists beside them."
            if only_lists_files
            else f"No column of {name} names a file of this collection, such as {files[0]}. "
            "It needs a column of files and one of artists."
        )
    return labels


def read_records(name: str, table: Table, files: Sequence[str], options: LabelOptions) -> TableLabels:
    """Reads a table made of the images' sidecar records, whose first column has each file's exact path."""
    (_, header), *rows = table.rows()
    style = _style_column(name, header, [cells for _, cells in rows[:: len(rows) // SAMPLED_ROWS + 1]], 0, options)
    styles = {cells[0]: _qualified_name(cells, style, header) for _, cells in rows if cells[style]}
    if styles and all(map(str.isdigit, styles.values())):
        raise UserError(
            f"In {name}, {column_title(style, header)} has numbers, not names. Give another --style-column."
        )
    column = f"{options.kind} by {column_title(style, header)}"
    return TableLabels(styles, remarks=[f"Labels from {name}: {column}, for {len(styles):,} of {len(files):,} files."])


def _match_columns(table: Table, find: FileFinder) -> tuple[Matches, int]:
    """The columns that name any file, and how many columns are in use."""
    columns: dict[int, ColumnMatches] = {}
    rows, used = islice(table.rows(), table.has_header, None), set()
    while batch := list(islice(rows, BATCH_ROWS)):
        for index, cells in enumerate(zip_longest(*(cells for _, cells in batch), fillvalue="")):
            if any(cells):
                used.add(index)
            for row in find.candidates(cells):
                if files := find(cells[row]):
                    column = columns.setdefault(index, ColumnMatches(index, "", first_line=batch[row][0]))
                    column.files.setdefault(files[0], batch[row][0])
                    column.cells += 1
                    column.with_suffix += names_an_image(cells[row])
    return list(columns.values()), len(used)


def _header(table: Table, matches: Matches, options: LabelOptions) -> Row:
    """The widest row above the data that has a known heading; failing that, one with no file names or numbers."""
    top = list(islice(table.rows(), HEADER_WITHIN))
    if table.has_header:
        return top[0]
    most = max(len(column.files) for column in matches)
    first_data_line = min(column.first_line for column in matches if 2 * len(column.files) >= most)
    above = [row for row in top if row[0] < first_data_line and any(row[1])]
    asked = [name for name in (options.file_column, options.style_column) if name and not name.isdecimal()]
    headings = set(map(header_words, asked))
    known = [row for row in above if any(is_style_header(cell) or header_words(cell) in headings for cell in row[1])]
    wordy = [row for row in above if not any(names_an_image(cell) or re.fullmatch(r"[\d.]+", cell) for cell in row[1])]
    known = [row for row in known if row in wordy] or known
    return max(known or wordy, key=lambda row: (sum(map(bool, row[1])), row[0] if known else -row[0]), default=(0, []))


def _read(
    name: str, table: Table, matches: Matches, width: int, find: FileFinder, sibling: Sibling, options: LabelOptions
) -> TableLabels:
    header_line, header = _header(table, matches, options)
    for column in matches:
        column.header = cell_at(header, column.index)
    if options.file_column:
        file = label_columns.named_column(name, header, options.file_column, "--file-column")
    else:
        file = label_columns.file_column(name, matches, header, width, find.file_count)

    def rows() -> Iterator[Row]:
        numbered = islice(table.rows(), table.has_header, None)
        return ((n, cells) for n, cells in numbered if n > header_line and cells != header and cell_at(cells, file))

    if not (sample := list(islice((cells for _, cells in rows() if find(cells[file])), SAMPLED_ROWS))):
        raise UserError(f"The column {column_title(file, header)} of {name} names no file of this collection.")
    style, labels = _style_column(name, header, sample, file, options), TableLabels()
    are_numbers = all(value.isdigit() for cells in sample if (value := cell_at(cells, style)))
    classes = _class_names(name, sibling, options.decoder) if are_numbers else None
    for line, cells in rows():
        if not (files := find(cells[file])):
            labels.rows_without_file += 1
            if labels.rows_without_file <= LISTED_ROWS:
                labels.without_file.append(cells[file])
            continue
        location = f"{name}, line {line}"
        if len(files) > 1:
            raise UserError(
                f'{location}: "{cells[file]}" could be {" or ".join(files[:2])}. Give its folder and extension.'
            )
        _check_quoting(name, line, cells, header, style, find)
        label = _qualified_name(cells, style, header)
        if classes is not None and label and not (label := classes.get(int(label) if label.isdecimal() else -1, "")):
            raise UserError(f"{location}: the class list has no name for this row's number.")
        if label:
            labels.assign(files[0], sys.intern(label), f"{location}: {cells[file]}")
    columns = f"files by the column {column_title(file, header)}, {options.kind} by {column_title(style, header)}"
    labels.remarks.append(
        f"Labels from {name}: {columns}. It labels {len(labels.styles):,} of {counted(find.file_count, 'file')}."
    )
    return labels


def _style_column(name: str, header: list[str], rows: list[list[str]], file: int, options: LabelOptions) -> int:
    if not options.style_column:
        return label_columns.style_column(name, options.kind, header, rows, file)
    index = label_columns.named_column(name, header, options.style_column, "--style-column")
    if index == file or not any(cell_at(cells, index) for cells in rows):
        raise UserError(f"The column {column_title(index, header)} of {name} holds no {options.kind}.")
    return index


def _qualified_name(cells: Sequence[str], style: int, header: Sequence[str]) -> str:
    """The Met and the Tate keep "Workshop of" in a column of its own. The Met separates a work's people by |."""
    if not (label := cell_at(cells, style)):
        return ""
    roles = [cell for cell, heading in zip(cells, header, strict=False) if _is_qualifier_header(heading)]
    if "|" not in label:
        return with_qualifiers(label, roles)
    people = zip_longest(*(cell.split("|") for cell in (label, *roles)), fillvalue="")
    return name_of_makers([(name.strip(), list(map(str.strip, parts))) for name, *parts in people if name.strip()])


@lru_cache(maxsize=1024)
def _is_qualifier_header(header: str) -> bool:
    return header_words(header) in QUALIFIER_HEADERS


def _check_quoting(name: str, line: int, cells: list[str], header: list[str], style: int, find: FileFinder) -> None:
    if is_workbook(name):
        return
    # Some museums put an artist's dates on a second line of the cell, so only a line that looks like a row is a fault.
    further = [re.split(r"[,;\t|]", row) for row in cell_at(cells, style).splitlines()[1:]]
    if any(has_suffix(part) or find(part) for parts in further if parts[1:] for part in parts[: len(cells)]):
        raise UserError(f"{name}, line {line}: a name runs over several lines. Look for a quote that is never closed.")
    if header and any(cells[len(header) :]) and style < len(header):
        raise UserError(f"{name}, line {line} has more cells than the header. Put a name with a comma in quotes.")


def _class_names(name: str, sibling: Sibling, decoder: Decoder) -> dict[int, str]:
    """ArtGAN's lists give numbers, which `artist_class` beside `artist_train` names."""
    stem = re.split(r"[_.]", name)[0] + "_class"
    content = next(filter(None, (sibling(stem + suffix) for suffix in ("", ".txt", ".csv"))), None)
    if content is None:
        raise UserError(
            f'{name} gives numbers, not names. Put {stem} beside it, with lines such as "0 Claude_Monet", '
            "or give another --style-column."
        )
    lines = (re.fullmatch(r'\W*(\d+)[\s,;"]+(.+?)[\s,;"]*', line) for line in decoder.text(stem, content).splitlines())
    return {int(line[1]): line[2] for line in lines if line}
