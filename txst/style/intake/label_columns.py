"""Which column of a table names the files, and which the artists. Where two could, it refuses and does not guess."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from txst.data.names import fold
from txst.errors import UserError
from txst.style.artists import is_unknown, parse_artist
from txst.style.intake.layouts import MOVEMENTS

# Headers that may mean the artist, best first. `style` comes late because in Painter by Numbers it is the movement.
ARTIST_HEADERS = (
    *("artist", "artist name", "artists", "artist s", "artist display name", "artist title", "painter"),
    *("kunstler", "kunstenaar", "maler", "artiste", "peintre", "artista", "pintor"),
)
MAKER_HEADERS = (
    *("attribution", "principal maker", "principal or first maker", "creator", "creators", "maker", "vervaardiger"),
    *("author", "autor", "auteur", "artist display", "attributioninverted", "artist alpha sort"),
)
STYLE_HEADERS = ("texture", "style", "label", "class", "groundtruth class", "category")
_ABOUT_AN_ARTIST = re.compile(r"artist|painter|creator")
_NOT_A_NAME = re.compile(
    r"\b(ids?|role|prefix|suffix|bio|biography|nationality|country|dates?|years?|begin|end|birth|death|born|died|gender"
    r"|url|uri|link|count|number|no|ulan|wikidata|qid|info|group|school|age|notes?|rights?)\b"
)
_FILE_HEADER = re.compile(
    r"file|path|image|img|photo|picture|datei|bild|fichier|archivo|object|accession|inventory|stem"
    r"|\b(id|key|no|nr|num|number|name)\b|(?<![a-z]{9})id$"
)
_FOREIGN_KEY = re.compile(r"artist|creator|constituent|parent|location|department|gallery|room|user|owner")
_ROW_NUMBER_HEADER = re.compile(r"|unnamed \d+|index|idx|level 0|index level 0|row(?: number| id)?|#")
_KINDS_OF_OBJECT = re.compile(r"(painting|print|drawing|sculpture|photograph|portrait|landscape|still life)s?")
NEAR_TIE = 0.5  # a column that names this share of the best one's files is a rival
MIN_AGREEMENT = 0.8  # two columns that name the same artist in this share of the rows are not rivals


@dataclass
class ColumnMatches:
    """The files that one column's cells name."""

    index: int
    header: str
    files: dict[str, int] = field(default_factory=dict)  # the line at which each is first named
    cells: int = 0
    with_suffix: int = 0
    first_line: int = 0

    @property
    def is_key(self) -> bool:
        """False for a column such as a year or a width, whose numbers match the same few files again and again."""
        return 2 * len(self.files) > self.cells or self.is_spelt_as_files

    @property
    def is_spelt_as_files(self) -> bool:
        return 2 * self.with_suffix > self.cells

    @property
    def is_bare_numbers(self) -> bool:
        stems = (name.rpartition("/")[2].partition(".")[0] for name in self.files)
        return not self.is_spelt_as_files and all(map(str.isdigit, stems))

    @property
    def is_row_number(self) -> bool:
        return self.is_bare_numbers and bool(_ROW_NUMBER_HEADER.fullmatch(header_words(self.header)))

    @property
    def is_headed_as_files(self) -> bool:
        words = header_words(self.header)
        return bool(_FILE_HEADER.search(words)) and not _FOREIGN_KEY.search(words)

    def ties_with(self, best: "ColumnMatches") -> bool:
        return len(self.files) >= NEAR_TIE * len(best.files)

    def looks_more_like_files(self, best: "ColumnMatches") -> bool:
        has_better_header = self.is_headed_as_files and not best.is_headed_as_files
        return best.is_bare_numbers and (self.is_spelt_as_files or has_better_header)


def cell_at(row: Sequence[str], index: int) -> str:
    return row[index] if index < len(row) else ""


def header_words(header: str) -> str:
    """`artistName` and `Artist_Name` are both "artist name"."""
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header[:100]))


def column_title(index: int, header: Sequence[str]) -> str:
    return f'"{header[index]}"' if cell_at(header, index) else f"number {index + 1}"


def named_column(table: str, header: Sequence[str], name: str, option: str) -> int:
    """By its header, or else by its number."""
    matches = [index for index, cell in enumerate(header) if cell == name]
    words = header_words(name)
    matches = matches or [index for index, cell in enumerate(header) if cell and header_words(cell) == words]
    if len(matches) == 1 or (not matches and name.isdecimal() and int(name) > 0):
        return matches[0] if matches else int(name) - 1
    fault = "several columns" if matches else "no column"
    options = ", ".join(filter(None, header[:60])) or "it has no header"
    raise UserError(f'{table} has {fault} "{name}". Give {option} a number from 1, or one of: {options}.')


def is_style_header(cell: str) -> bool:
    return _rank(cell, "artists") is not None


def file_column(table: str, columns: Sequence[ColumnMatches], header: Sequence[str], width: int, files: int) -> int:
    """`columns` are those that name any file, and `width` is the number of columns in use."""

    def refusal(rivals: Sequence[ColumnMatches]) -> UserError:
        options = "; ".join(f"{column_title(one.index, header)} would name {len(one.files):,}" for one in rivals[:5])
        return UserError(
            f"Cannot tell which column of {table} names the files. Of {files:,} files, {options}. "
            "Say which with --file-column."
        )

    ranked = sorted(columns, key=lambda column: -len(column.files))
    candidates = [column for column in ranked if not (header and column.is_row_number and width > 2)]
    most = max((len(column.files) for column in candidates if column.is_key), default=0)
    if not (candidates := [column for column in candidates if column.is_key or len(column.files) >= most]):
        raise refusal(ranked)
    best = candidates[0]
    rivals = [column for column in candidates if column.ties_with(best) or column.looks_more_like_files(best)]
    spelt_as_files = [column for column in rivals if column.is_spelt_as_files and column.ties_with(best)]
    # "similar_to" is spelt as files too, so the spelling alone does not outrank an id.
    if any(column.is_headed_as_files or not header for column in spelt_as_files):
        best, rivals = spelt_as_files[0], spelt_as_files
    if any(not column.files.items() <= best.files.items() for column in rivals):
        raise refusal(rivals)
    if width > 2 and all(column.is_bare_numbers and not column.is_headed_as_files for column in rivals):
        raise refusal(rivals)
    return best.index


def style_column(table: str, kind: str, header: Sequence[str], rows: Sequence[Sequence[str]], file: int) -> int:
    """`rows` are some of those that name a file."""
    width = max(len(header), *map(len, rows))
    values = {index: [cell_at(row, index) for row in rows] for index in range(width) if index != file}
    values = {index: cells for index, cells in values.items() if any(cells)}
    texts = [index for index, cells in values.items() if not all(re.fullmatch(r"[\d.,-]*", value) for value in cells)]
    ranks = {index: rank for index in values if index < len(header) and (rank := _rank(header[index], kind))}

    def refusal(indexes: Sequence[int]) -> UserError:
        shown = (f"{column_title(i, header)} (such as {next(filter(None, values[i]))[:40]})" for i in indexes[:8])
        return UserError(
            f"Cannot tell which column of {table} holds the {kind}: {', '.join(shown) or 'it has no other'}. "
            "Say which with --style-column."
        )

    if not ranks:
        if len(only := texts or list(values)) != 1:
            raise refusal(only)
        return only[0]
    best = min(ranks, key=lambda index: ranks[index])
    rivals = [index for index in ranks if ranks[index][0] == ranks[best][0] and not _agree(values[index], values[best])]
    if rivals := [index for index in rivals if index in texts or best not in texts]:
        raise refusal([best, *rivals])
    is_vague = header_words(header[best]) in STYLE_HEADERS and kind == "artists" and set(texts) - {best}
    if is_vague and (header_words(header[best]) == "category" or _are_no_artists(values[best])):
        raise refusal(texts)
    return best


def _rank(header: str, kind: str) -> tuple[int, int] | None:
    """(tier, position in it) of a header that may mean the style. Lower is better."""
    words = header_words(header)
    if kind == "textures" and words == "texture":
        return 0, 0
    for rank, known in ((1, ARTIST_HEADERS), (2, MAKER_HEADERS), (4, STYLE_HEADERS)):
        if words in known:
            return rank, known.index(words)
    is_about_artist = _ABOUT_AN_ARTIST.search(words) and not _NOT_A_NAME.search(words) and len(words.split()) < 4
    return (3, 0) if is_about_artist else None


def _agree(first: Sequence[str], second: Sequence[str]) -> bool:
    both = [(a, b) for a, b in zip(first, second, strict=True) if a and b]
    same = sum(parse_artist(a).key == parse_artist(b).key or (is_unknown(a) and is_unknown(b)) for a, b in both)
    return same >= MIN_AGREEMENT * len(both)


def _are_no_artists(values: Sequence[str]) -> bool:
    keys = [fold(value) for value in values if value]
    return 2 * sum(key in MOVEMENTS or bool(_KINDS_OF_OBJECT.fullmatch(key)) for key in keys) > len(keys)
