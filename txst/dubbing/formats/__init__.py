"""Script formats. Each writes a script back with its translations, and keeps as much of the rest as it can."""

from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Protocol

from txst.data.readers.text import Decoder
from txst.dubbing.formats import captions, dapt, plain, substation, subtitles, tables
from txst.dubbing.formats.options import DEFAULTS, ReadOptions
from txst.dubbing.languages import Languages, name_of, spellings
from txst.dubbing.lines import Line
from txst.dubbing.unspoken import with_implied_label
from txst.errors import UserError

MAX_BYTES = 100 * 2**20
SUBTITLE_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa", ".sbv", ".scc", ".stl")
TTML_SUFFIXES = (".ttml", ".dfxp", ".xml", ".dapt", ".itt")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".txt")
SUFFIXES = (*TABLE_SUFFIXES, *SUBTITLE_SUFFIXES, *TTML_SUFFIXES)
WESTERN_LANGUAGES = frozenset("af ca da de en es eu fi fr ga gl id is it ms nb nl nn no pt sv sw tl".split())
_NOT_IN_LEGACY = (".sbv", ".scc", ".stl", ".itt")
_WRITTEN_AS = {".scc": ".srt", ".stl": ".srt"}
_SAME_FORMAT = dict.fromkeys((".dfxp", ".xml", ".dapt"), ".ttml") | {".tsv": ".txt"}


class Script(Protocol):
    lines: list[Line]

    def written(self, translations: Sequence[str], fits: Sequence[bool]) -> bytes: ...


def is_script(name: str, languages: Languages, options: ReadOptions = DEFAULTS) -> bool:
    suffix = PurePath(name).suffix.lower()
    if options.is_legacy and suffix in _NOT_IN_LEGACY:
        return False
    return suffix in SUFFIXES or suffix[1:] in spellings(languages.source) | spellings(languages.target)


def written_suffix(script: PurePath) -> str:
    """The suffix of a script's translation."""
    return _WRITTEN_AS.get(script.suffix.lower(), script.suffix)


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
    script = read_file(path, languages, decoder, options)
    if _format_of(suffix := written_suffix(path)) != _format_of(out.suffix):
        how = (
            "in the format that it was read in" if suffix == path.suffix else f"as SRT if it was read as {path.suffix}"
        )
        raise UserError(f"A script is written {how}. End -o in {suffix}.")
    return script


def read_file(path: Path, languages: Languages, decoder: Decoder, options: ReadOptions = DEFAULTS) -> Script:
    """Reads a script to translate or label. A corpus gets no implied labels, as a few lines would make a class."""
    require_small(str(path), path.stat().st_size)
    script = read_script(str(path), path.read_bytes(), languages, decoder, options)
    if not script.lines:
        raise UserError(f"{path}:1: there is no line in {name_of(languages.source)} to translate.")
    script.lines[:] = map(with_implied_label, script.lines)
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
        return dapt.Dapt(name, content, languages, options)
    if suffix in SUBTITLE_SUFFIXES:
        return read_subtitles(name, content, decoder, options)
    text = decoder.text(name, content)
    if suffix == ".csv" or (suffix in (".tsv", ".txt") and tables.is_table(text, languages, options)):
        return tables.Delimited(name, text, languages, options)
    if not options.is_legacy:
        plain.refuse_times(name, text)
    return plain.Plain(name, text)


def read_subtitles(name: str, content: bytes, decoder: Decoder, options: ReadOptions = DEFAULTS) -> Script:
    if (suffix := PurePath(name).suffix.lower()) == ".stl":
        return captions.read_stl(name, content)
    text = decoder.text(name, content)
    if suffix == ".scc":
        return captions.read_scc(name, text)
    if suffix == ".sbv":
        return captions.read_sbv(name, text)
    if suffix in (".ass", ".ssa"):
        return substation.SubStation(name, text, suffix[1:], options)
    return subtitles.Subtitles(name, text, options, is_vtt=suffix == ".vtt")


def _format_of(suffix: str) -> str:
    return _SAME_FORMAT.get(suffix.lower(), suffix.lower()) if suffix.lower() in SUFFIXES else ".txt"
