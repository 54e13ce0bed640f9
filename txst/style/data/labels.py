"""Label files: which artist made which file."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from txst.errors import UserError
from txst.ingest.names import fold, repair
from txst.ingest.tables import Rows, is_workbook, readings, text_of
from txst.style.data.collection import Labels
from txst.style.images import SUFFIXES

# Best first: Painter by Numbers has both `artist` and `style`, and there `style` is the movement.
STYLE_HEADERS = (
    *("artist", "artist name", "artists", "painter", "creator", "author", "kunstler", "artiste", "artista"),
    *("texture", "style", "label", "class", "groundtruth class", "category"),
)
HEADER_WITHIN = 20  # rows; titles and notes may stand above it
_FILE_HEADER = re.compile(r".*\b(file|filename|path|image|datei|dateiname|fichier|archivo)\b.*")
_SAMPLED_ROWS = 200


class FileFinder:
    """Finds the file that a cell names: in any case, with or without its folders or its extension."""

    def __init__(self, names: Sequence[str]) -> None:
        self._by_stem: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for name in names:
            path = _comparable(name)
            self._by_stem[_without_suffix(path).rpartition("/")[2]].append((path, name))

    def __call__(self, cell: str) -> list[str]:
        """The files that share the longest end with `cell`."""
        asked = _comparable(cell)
        best: dict[tuple[int, bool], list[str]] = defaultdict(list)
        for path, name in self._by_stem.get(_without_suffix(asked).rpartition("/")[2], ()):
            if asked != _without_suffix(asked) and asked.rpartition("/")[2] != path.rpartition("/")[2]:
                continue
            same = [a == b for a, b in zip(asked.split("/")[-2::-1], path.split("/")[-2::-1], strict=False)]
            best[(*same, False).index(False), asked.count("/") == path.count("/") and all(same)].append(name)
        return best[max(best)] if best else []


@dataclass(frozen=True)
class _Columns:
    rows: Rows  # from the header on
    file: int
    found: int  # how many of the sampled cells name a file


def read_labels(name: str, content: bytes, files: Sequence[str], sibling: Callable[[str], bytes | None]) -> Labels:
    """Match a table's rows to `files`. `sibling(name)` reads a file that lies beside the table."""
    find = FileFinder(files)
    candidates = [columns for rows in readings(name, content) if (columns := _file_column(rows, find))]
    if not candidates:
        raise UserError(
            f"No column of {name} names a file of this collection. It needs a column of files and one of artists."
        )
    if any(len(_used_columns(columns.rows)) > 1 for columns in candidates):  # else a wrong separator left one column
        candidates = [columns for columns in candidates if len(_used_columns(columns.rows)) > 1]
    tables = candidates if is_workbook(name) else [max(candidates, key=lambda columns: columns.found)]
    pairs = [pair for columns in tables for pair in _pairs(name, columns, find)]
    class_names = _class_names(name, sibling) if all(style.isdigit() for *_, style in pairs if style) else None

    styles: dict[str, str] = {}
    without_file = []
    for line, cell, style in pairs:
        if "\n" in style and not is_workbook(name):
            raise UserError(
                f"{name}, line {line}: a name runs over several lines. Look for a quote that is never closed."
            )
        matches = find(cell)
        if len(matches) > 1:
            raise UserError(
                f'{name}, line {line}: "{cell}" could be {" or ".join(matches[:2])}. Give its folder and extension.'
            )
        if class_names is not None and style and not (style := class_names.get(int(style), "")):
            raise UserError(f"{name}, line {line}: the class list has no name for this row's number.")
        if not matches:
            without_file.append(cell)
        elif style and fold(styles.setdefault(matches[0], style)) != fold(style):
            raise UserError(
                f'{name}, line {line}: {cell} is given to "{styles[matches[0]]}" and to "{style}". Keep one row.'
            )
    return Labels(styles=styles, rows_without_file=tuple(without_file))


def _file_column(rows: Rows, find: FileFinder) -> _Columns | None:
    for sample in (rows[:: len(rows) // _SAMPLED_ROWS + 1], rows):  # all of them only if a sample finds nothing
        found: dict[int, int] = defaultdict(int)
        for _, cells in sample:
            for column, cell in enumerate(cells):
                if cell and find(cell):
                    found[column] += 2 if _without_suffix(cell.lower()) != cell.lower() else 1  # not a row number
        if found:
            column = max(found, key=lambda column: found[column])
            return _Columns(rows, column, found[column])
    return None


def _used_columns(rows: Rows) -> set[int]:
    return {column for _, cells in rows for column, cell in enumerate(cells) if cell}


def _pairs(name: str, columns: _Columns, find: FileFinder) -> list[tuple[int, str, str]]:
    """(line, file cell, style cell) of each row below the header."""
    rows = [(line, cells) for line, cells in columns.rows if cells[columns.file : columns.file + 1] not in ([], [""])]
    first = next(place for place, (_, cells) in enumerate(rows) if find(cells[columns.file]))
    header, style_column = None, None
    for place, (_, cells) in enumerate(columns.rows[:HEADER_WITHIN]):
        titles = [fold(cell) if column != columns.file else "" for column, cell in enumerate(cells)]
        if columns.rows[place][0] < rows[first][0] and (known := [title for title in STYLE_HEADERS if title in titles]):
            header, style_column = columns.rows[place], titles.index(known[0])
    if header:
        rows = [(line, cells) for line, cells in rows if line > header[0] and cells != header[1]]
    else:
        # Above the first file that exists, only what is spelt like a file is a row and not a title.
        rows = [row for row in rows[:first] if _is_file_like(row[1][columns.file])] + rows[first:]
        others = _used_columns(rows) - {columns.file}
        if len(others) != 1:
            raise UserError(f'Cannot tell which column of {name} holds the artists. Give it the header "artist".')
        style_column = others.pop()
    assert style_column is not None
    width = max(len(header[1]) if header else 0, style_column + 1)
    for line, cells in rows:
        if header and any(cells[width:]) and style_column == width - 1:
            raise UserError(f"{name}, line {line} has more cells than the header. Put a name with a comma in quotes.")
    return [(line, cells[columns.file], "".join(cells[style_column : style_column + 1])) for line, cells in rows]


def _class_names(name: str, sibling: Callable[[str], bytes | None]) -> dict[int, str]:
    """ArtGAN's lists give numbers, which `artist_class` beside `artist_train` names."""
    stem = re.split(r"[_.]", name)[0] + "_class"
    content = next(filter(None, (sibling(stem + suffix) for suffix in ("", ".txt", ".csv"))), None)
    if content is None:
        raise UserError(f'{name} gives numbers, not names. Put {stem} beside it, with lines such as "0 Claude_Monet".')
    lines = (re.fullmatch(r'\W*(\d+)[\s,;"]+(.+?)[\s,;"]*', line) for line in text_of(content).splitlines())
    return {int(line[1]): line[2] for line in lines if line}


def _is_file_like(cell: str) -> bool:
    return cell.isdigit() or (_without_suffix(cell.lower()) != cell.lower() and not _FILE_HEADER.fullmatch(cell))


def _comparable(path: str) -> str:
    return "/".join(_comparable_part(part) for part in path.replace("\\", "/").split("/") if part not in ("", "."))


@lru_cache(maxsize=4096)
def _comparable_part(part: str) -> str:
    return (part if part.isascii() else unicodedata.normalize("NFKC", repair(part))).casefold()


def _without_suffix(path: str) -> str:
    stem, dot, suffix = path.rpartition(".")
    return stem if dot + suffix in SUFFIXES else path
