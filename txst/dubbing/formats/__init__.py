"""Script formats. Each writes a script back with its translations, and leaves everything else unchanged."""

from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Protocol

from txst.data.readers.text import Decoder
from txst.dubbing.formats import dapt, plain, substation, subtitles, tables
from txst.dubbing.formats.options import DEFAULTS, ReadOptions
from txst.dubbing.languages import Languages, name_of, spellings
from txst.dubbing.lines import Line
from txst.errors import UserError

MAX_BYTES = 100 * 2**20
SUBTITLE_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")
TTML_SUFFIXES = (".ttml", ".dfxp", ".xml", ".dapt")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".txt")
SUFFIXES = (*TABLE_SUFFIXES, *SUBTITLE_SUFFIXES, *TTML_SUFFIXES)
WESTERN_LANGUAGES = frozenset("af ca da de en es eu fi fr ga gl id is it ms nb nl nn no pt sv sw tl".split())
_FORMAT_OF = {suffix: suffix for suffix in SUFFIXES} | dict.fromkeys(TTML_SUFFIXES, ".ttml") | {".tsv": ".txt"}


class Script(Protocol):
    lines: list[Line]

    def written(self, translations: Sequence[str], fits: Sequence[bool]) -> bytes: ...


def is_script(name: str, languages: Languages) -> bool:
    suffix = PurePath(name).suffix.lower()
    return suffix in SUFFIXES or suffix[1:] in spellings(languages.source) | spellings(languages.target)


def stored_decoder(languages: Languages, encoding: str | None) -> Decoder:
    """Releases 0.1 and 0.2 stored files whose encoding they had guessed, so the same guess must be made again."""
    others = ("cp1250", "cp1251", "cp1253", "cp1255", "cp1256", "koi8-r", "cp932", "gb18030", "cp949")
    is_western = {languages.source, languages.target} <= WESTERN_LANGUAGES
    return Decoder(encoding, ("cp1252",) if is_western else ("cp1252", *others))


def require_small(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{name} is over the limit of {MAX_BYTES // 2**20} MiB for a script. Split it.")


def open_script(
    path: Path, out: Path, languages: Languages, decoder: Decoder, options: ReadOptions = DEFAULTS
) -> Script:
    """Reads a script whose translation will be written to `out`."""
    require_small(str(path), path.stat().st_size)
    script = read_script(str(path), path.read_bytes(), languages, decoder, options)
    if not script.lines:
        raise UserError(f"{path}:1: there is no line in {name_of(languages.source)} to translate.")
    if _FORMAT_OF.get(path.suffix.lower(), ".txt") != _FORMAT_OF.get(out.suffix.lower(), ".txt"):
        raise UserError(f"A script is written in the format that it was read in. End -o in {path.suffix}.")
    return script


def read_script(
    name: str, content: bytes, languages: Languages, decoder: Decoder, options: ReadOptions = DEFAULTS
) -> Script:
    if not is_script(name, languages):
        raise UserError(f"Cannot tell a script's format from {name}. Save it as one of: {' '.join(SUFFIXES)}")
    suffix = PurePath(name).suffix.lower()
    if suffix == ".xlsx":
        return tables.Workbook(name, content, languages, options)
    if suffix in TTML_SUFFIXES:
        return dapt.Dapt(name, content, languages)
    text = decoder.text(name, content)
    if suffix in SUBTITLE_SUFFIXES:
        return read_subtitles(name, text)
    if suffix == ".csv" or (suffix in (".tsv", ".txt") and tables.is_table(text, languages, options)):
        return tables.Delimited(name, text, languages, options)
    return plain.Plain(name, text)


def read_subtitles(name: str, text: str) -> Script:
    if (suffix := PurePath(name).suffix.lower()) in (".ass", ".ssa"):
        return substation.SubStation(name, text, suffix[1:])
    return subtitles.Subtitles(name, text, is_vtt=suffix == ".vtt")
