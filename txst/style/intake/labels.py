"""Label files: which artist made which file. A table is read twice, and only its matching rows are held."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import islice, zip_longest

from txst.data.readers.tables import Row, Table, is_workbook, tables_in
from txst.data.readers.text import Decoder
from txst.errors import UserError
from txst.style.artists import joint_name, parse_artist, with_qualifiers
from txst.style.intake import label_columns
from txst.style.intake.collection import Labels
from txst.style.intake.file_names import FileFinder, has_suffix
from txst.style.intake.label_columns import Matches, title_of, words_of
from txst.support.console import counted

STYLE_HEADERS = (*label_columns.ARTIST_HEADERS, *label_columns.MAKER_HEADERS, *label_columns.STYLE_HEADERS)
QUALIFIER_HEADERS = ("artist prefix", "artist role", "attribution qualifier", "qualifier")  # "Workshop of", "after"
HEADER_WITHIN = 20  # rows; titles and notes may stand above it
BATCH_ROWS = 2000
SAMPLED_ROWS = 500
LISTED_ROWS = 10_000  # of those with no file; a museum's table has hundreds of thousands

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
class Reading:
    """What one or more tables say."""

    styles: dict[str, str] = field(default_factory=dict)
    without_file: list[str] = field(default_factory=list)  # the first of them
    rows_without_file: int = 0
    remarks: list[str] = field(default_factory=list)

    @property
    def labels(self) -> Labels:
        return Labels(styles=self.styles, rows_without_file=tuple(self.without_file[:LISTED_ROWS]))

    def give(self, file: str, style: str, place: str) -> None:
        known = self.styles.setdefault(file, style)
        if known != style and parse_artist(known).key != parse_artist(style).key:
            raise UserError(f'{place} is given to "{known}" and to "{style}". Keep one row.')

    def add(self, other: "Reading", name: str) -> None:
        for file, style in other.styles.items():
            self.give(file, style, f"{name}: {file}")
        self.without_file += other.without_file
        self.rows_without_file += other.rows_without_file
        self.remarks += other.remarks


def read_labels(name: str, content: bytes, files: Sequence[str], sibling: Sibling) -> Labels:
    return read_label_file(name, content, files, sibling, LabelOptions()).labels


def read_label_file(
    name: str, content: bytes, files: Sequence[str], sibling: Sibling, options: LabelOptions
) -> Reading:
    """Every sheet of a workbook that names files counts."""
    find, reading, only_lists_files = FileFinder(files), Reading(), False
    for table in tables_in(name, content, options.decoder):
        matches, width = _survey(table, find)
        if matches and width == 1:  # a wrong separator, or a mere list of files
            only_lists_files = True
        elif matches:
            reading.add(_read(name, table, matches, width, find, len(files), sibling, options), name)
            if not is_workbook(name):
                break
    if not reading.remarks:
        raise NamesNoFile(
            f"{name} names files, but has no column of artists beside them."
            if only_lists_files
            else f"No column of {name} names a file of this collection, such as {files[0]}. "
            "It needs a column of files and one of artists."
        )
    return reading


def read_records(name: str, table: Table, files: Sequence[str], options: LabelOptions) -> Reading:
    """Of a table that txst has put together, whose first column has each file's exact path."""
    (_, header), *rows = table.rows()
    style = _style_column(name, header, [cells for _, cells in rows[:: len(rows) // SAMPLED_ROWS + 1]], 0, options)
    styles = {cells[0]: _qualified(cells, style, header) for _, cells in rows if cells[style]}
    if styles and all(map(str.isdigit, styles.values())):
        raise UserError(f"In {name}, {title_of(style, header)} has numbers, not names. Give another --style-column.")
    used = (
        f"Labels from {name}: {options.kind} by {title_of(style, header)}, for {len(styles):,} of {len(files):,} files."
    )
    return Reading(styles, remarks=[used])


def _survey(table: Table, find: FileFinder) -> tuple[list[Matches], int]:
    """The columns that name any file, and how many columns are in use."""
    found: dict[int, Matches] = {}
    rows, used = islice(table.rows(), table.has_header, None), set()
    while batch := list(islice(rows, BATCH_ROWS)):
        for place, cells in enumerate(zip_longest(*(cells for _, cells in batch), fillvalue="")):
            used |= {place} if any(cells) else set()
            for row in find.candidates(cells):
                if files := find(cells[row]):
                    own = found.setdefault(place, Matches(place, "", first_line=batch[row][0]))
                    own.files.setdefault(files[0], batch[row][0])
                    own.cells += 1
                    own.with_suffix += has_suffix(cells[row])
    return list(found.values()), len(used)


def _header(table: Table, matches: Sequence[Matches], options: LabelOptions) -> Row:
    """The last row above the data that has a known heading. Without one, the widest row of words that is no file's."""
    top = list(islice(table.rows(), HEADER_WITHIN))
    if table.has_header:
        return top[0]
    first = min(own.first_line for own in matches if 2 * len(own.files) >= max(len(other.files) for other in matches))
    above = [row for row in top if row[0] < first and sum(map(bool, row[1])) > 0]
    asked = {
        words_of(given) for given in (options.file_column, options.style_column) if given and not given.isdecimal()
    }
    known = [row for row in above if any(label_columns.is_style_header(c) or words_of(c) in asked for c in row[1])]
    wordy = [row for row in above if not any(has_suffix(cell) or re.fullmatch(r"[\d.]+", cell) for cell in row[1])]
    known = [row for row in known if row in wordy] or known
    return max(known or wordy, key=lambda row: (sum(map(bool, row[1])), row[0] if known else -row[0]), default=(0, []))


def _read(
    name: str,
    table: Table,
    matches: Sequence[Matches],
    width: int,
    find: FileFinder,
    files: int,
    sibling: Sibling,
    options: LabelOptions,
) -> Reading:
    header_line, header = _header(table, matches, options)
    for own in matches:
        own.header = "".join(header[own.place : own.place + 1])
    if options.file_column:
        file = label_columns.named_column(name, header, options.file_column, "--file-column")
    else:
        file = label_columns.file_column(name, matches, header, width, files)
    rows = partial(_data_rows, table, header_line, header, file)
    if not (sample := list(islice((cells for _, cells in rows() if find(cells[file])), SAMPLED_ROWS))):
        raise UserError(f"The column {title_of(file, header)} of {name} names no file of this collection.")
    style, reading = _style_column(name, header, sample, file, options), Reading()
    are_numbers = all(value.isdigit() for cells in sample if (value := "".join(cells[style : style + 1])))
    classes = _class_names(name, sibling, options.decoder) if are_numbers else None
    for line, cells in rows():
        if not (found := find(cells[file])):
            reading.rows_without_file += 1
            reading.without_file += [cells[file]] * (reading.rows_without_file <= LISTED_ROWS)
            continue
        place = f"{name}, line {line}"
        if len(found) > 1:
            raise UserError(
                f'{place}: "{cells[file]}" could be {" or ".join(found[:2])}. Give its folder and extension.'
            )
        _require_whole(name, line, cells, header, style, find)
        label = _qualified(cells, style, header)
        if classes is not None and label and not (label := classes.get(int(label) if label.isdecimal() else -1, "")):
            raise UserError(f"{place}: the class list has no name for this row's number.")
        if label:
            reading.give(found[0], sys.intern(label), f"{place}: {cells[file]}")
    columns = f"files by the column {title_of(file, header)}, {options.kind} by {title_of(style, header)}"
    reading.remarks.append(
        f"Labels from {name}: {columns}. It labels {len(reading.styles):,} of {counted(files, 'file')}."
    )
    return reading


def _data_rows(table: Table, header_line: int, header: list[str], file: int) -> Iterator[Row]:
    rows = islice(table.rows(), table.has_header, None)
    return ((n, cells) for n, cells in rows if n > header_line and cells != header and "".join(cells[file : file + 1]))


def _style_column(name: str, header: list[str], rows: list[list[str]], file: int, options: LabelOptions) -> int:
    if not options.style_column:
        return label_columns.style_column(name, options.kind, header, rows, file)
    place = label_columns.named_column(name, header, options.style_column, "--style-column")
    if place == file or not any("".join(cells[place : place + 1]) for cells in rows):
        raise UserError(f"The column {title_of(place, header)} of {name} holds no {options.kind}.")
    return place


def _qualified(cells: Sequence[str], style: int, header: Sequence[str]) -> str:
    """The Met and the Tate keep "Workshop of" in a column of its own. The Met separates a work's people by |."""
    if not (label := "".join(cells[style : style + 1])):
        return ""
    roles = [cells[place] for place, own in enumerate(header[: len(cells)]) if _is_qualifier_header(own)]
    if "|" not in label:
        return with_qualifiers(label, roles)
    people = zip_longest(*(cell.split("|") for cell in (label, *roles)), fillvalue="")
    return joint_name([(name.strip(), [role.strip() for role in own]) for name, *own in people if name.strip()])


@lru_cache(maxsize=1024)
def _is_qualifier_header(header: str) -> bool:
    return words_of(header) in QUALIFIER_HEADERS


def _require_whole(name: str, line: int, cells: list[str], header: list[str], style: int, find: FileFinder) -> None:
    if is_workbook(name):
        return
    # Some museums put an artist's dates on a second line of the cell, so only a line that looks like a row is a fault.
    further = [re.split(r"[,;\t|]", row) for row in "".join(cells[style : style + 1]).splitlines()[1:]]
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
