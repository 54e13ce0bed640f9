"""Which column of a table names the files, and which the artists. Where two could, it refuses and does not guess."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from txst.data.names import fold
from txst.errors import UserError
from txst.style.artists import is_unknown, parse_artist
from txst.style.intake.layouts import MOVEMENTS

# Each rank's headers, best first. Painter by Numbers has both `artist` and `style`, and there `style` is the movement.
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
_ANOTHERS_ID = re.compile(r"artist|creator|constituent|parent|location|department|gallery|room|user|owner")
_ROW_NUMBER_HEADER = re.compile(r"|unnamed \d+|index|idx|level 0|index level 0|row(?: number| id)?|#")
_KINDS_OF_OBJECT = re.compile(r"(painting|print|drawing|sculpture|photograph|portrait|landscape|still life)s?")
NEAR_TIE = 0.5  # a column that names this share of the best one's files is a rival
AGREEING = 0.8


@dataclass
class Matches:
    """What one column's cells name."""

    place: int
    header: str
    files: dict[str, int] = field(default_factory=dict)  # the line at which each is first named
    cells: int = 0
    with_suffix: int = 0
    first_line: int = 0

    @property
    def is_key(self) -> bool:
        """A year or a width names the same few files again and again."""
        return 2 * len(self.files) > self.cells or self.is_spelt_as_files

    @property
    def is_spelt_as_files(self) -> bool:
        return 2 * self.with_suffix > self.cells

    @property
    def is_bare_numbers(self) -> bool:
        stems = (name.rpartition("/")[2].partition(".")[0] for name in self.files)
        return not self.is_spelt_as_files and all(map(str.isdigit, stems))

    @property
    def is_headed_as_files(self) -> bool:
        return bool(_FILE_HEADER.search(words_of(self.header))) and not _ANOTHERS_ID.search(words_of(self.header))


def words_of(header: str) -> str:
    """`artistName` and `Artist_Name` are both "artist name"."""
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header[:100]))


def title_of(place: int, header: Sequence[str]) -> str:
    return f'"{header[place]}"' if place < len(header) and header[place] else f"number {place + 1}"


def named_column(table: str, header: Sequence[str], given: str, option: str) -> int:
    """By its header, or else by its number."""
    found = [place for place, own in enumerate(header) if own == given]
    found = found or [place for place, own in enumerate(header) if own and words_of(own) == words_of(given)]
    if len(found) == 1 or (not found and given.isdecimal() and int(given) > 0):
        return found[0] if found else int(given) - 1
    fault = "several columns" if found else "no column"
    raise UserError(f'{table} has {fault} "{given}". Give {option} a number from 1, or one of: {_listed(header)}.')


def is_style_header(cell: str) -> bool:
    return _rank(cell, "artists") is not None


def file_column(table: str, columns: Sequence[Matches], header: Sequence[str], width: int, files: int) -> int:
    """`columns` are those that name any file, and `width` is the number of columns in use."""

    def refusal(rivals: Sequence[Matches]) -> UserError:
        options = "; ".join(f"{title_of(own.place, header)} would name {len(own.files):,}" for own in rivals[:5])
        return UserError(
            f"Cannot tell which column of {table} names the files. Of {files:,} files, {options}. "
            "Say which with --file-column."
        )

    ranked = sorted(columns, key=lambda own: -len(own.files))
    counters = [
        own for own in ranked if header and own.is_bare_numbers and _ROW_NUMBER_HEADER.fullmatch(words_of(own.header))
    ]
    candidates = [own for own in ranked if own not in counters or width <= 2]
    most = max((len(own.files) for own in candidates if own.is_key), default=0)
    if not (candidates := [own for own in candidates if own.is_key or len(own.files) >= most]):
        raise refusal(ranked)
    best = candidates[0]
    rivals = [
        own
        for own in candidates
        if len(own.files) >= NEAR_TIE * len(best.files)
        or (
            best.is_bare_numbers and (own.is_spelt_as_files or (own.is_headed_as_files and not best.is_headed_as_files))
        )
    ]
    spelt = [own for own in rivals if own.is_spelt_as_files and len(own.files) >= NEAR_TIE * len(best.files)]
    # "similar_to" is spelt as files too, so the spelling alone does not outrank an id.
    if any(own.is_headed_as_files or not header for own in spelt):
        best, rivals = spelt[0], spelt
    if any(not own.files.items() <= best.files.items() for own in rivals):
        raise refusal(rivals)
    if width > 2 and all(own.is_bare_numbers and not own.is_headed_as_files for own in rivals):
        raise refusal(rivals)
    return best.place


def style_column(table: str, kind: str, header: Sequence[str], rows: Sequence[Sequence[str]], file: int) -> int:
    """`rows` are some of those that name a file."""
    width = max(len(header), *map(len, rows))
    values = {place: ["".join(row[place : place + 1]) for row in rows] for place in range(width) if place != file}
    values = {place: own for place, own in values.items() if any(own)}
    texts = [place for place, own in values.items() if not all(re.fullmatch(r"[\d.,-]*", value) for value in own)]
    ranks = {place: rank for place in values if place < len(header) and (rank := _rank(header[place], kind))}

    def refusal(places: Sequence[int]) -> UserError:
        shown = (f"{title_of(p, header)} (such as {next(filter(None, values[p]))[:40]})" for p in places[:8])
        return UserError(
            f"Cannot tell which column of {table} holds the {kind}: {', '.join(shown) or 'it has no other'}. "
            "Say which with --style-column."
        )

    if not ranks:
        if len(only := texts or list(values)) != 1:
            raise refusal(only)
        return only[0]
    best = min(ranks, key=lambda place: ranks[place])
    rivals = [place for place in ranks if ranks[place][0] == ranks[best][0] and not _agree(values[place], values[best])]
    if rivals := [place for place in rivals if place in texts or best not in texts]:
        raise refusal([best, *rivals])
    is_vague = words_of(header[best]) in STYLE_HEADERS and kind == "artists" and set(texts) - {best}
    if is_vague and (words_of(header[best]) == "category" or _are_no_artists(values[best])):
        raise refusal(texts)
    return best


def _rank(header: str, kind: str) -> tuple[int, int] | None:
    words = words_of(header)
    if kind == "textures" and words == "texture":
        return 0, 0
    for rank, known in ((1, ARTIST_HEADERS), (2, MAKER_HEADERS), (4, STYLE_HEADERS)):
        if words in known:
            return rank, known.index(words)
    return (
        (3, 0) if _ABOUT_AN_ARTIST.search(words) and not _NOT_A_NAME.search(words) and len(words.split()) < 4 else None
    )


def _agree(first: Sequence[str], second: Sequence[str]) -> bool:
    both = [(a, b) for a, b in zip(first, second, strict=True) if a and b]
    same = sum(parse_artist(a).key == parse_artist(b).key or (is_unknown(a) and is_unknown(b)) for a, b in both)
    return same >= AGREEING * len(both)


def _are_no_artists(values: Sequence[str]) -> bool:
    keys = [fold(value) for value in values if value]
    return 2 * sum(key in MOVEMENTS or bool(_KINDS_OF_OBJECT.fullmatch(key)) for key in keys) > len(keys)


def _listed(header: Sequence[str]) -> str:
    return ", ".join(filter(None, header[:60])) or "it has no header"
