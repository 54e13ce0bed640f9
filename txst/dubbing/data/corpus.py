"""From a file, folder or archive of scripts to pairs of lines."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from txst.data.index import Index, IndexEntry
from txst.data.readers.sources import ARCHIVE_SUFFIX, READ_FAULTS, open_source
from txst.data.readers.text import Decoder
from txst.dubbing.data import pairing
from txst.dubbing.formats import is_script, read_script, require_small, stored_decoder
from txst.dubbing.formats.options import DEFAULTS, ReadOptions
from txst.dubbing.languages import Languages
from txst.dubbing.lines import SCREENS, Line, require_short
from txst.errors import UserError
from txst.support.console import some

MAX_LINES = 2_000_000
SCRIPT_FORMAT = 2  # a collection whose entry in the index has none is read with `ReadOptions.is_legacy`


@dataclass
class Corpus:
    lines: list[Line] = field(default_factory=list)  # some may lack their source or their target
    unused: list[str] = field(default_factory=list)  # files
    files: int = 0
    unpaired: list[str] = field(default_factory=list)  # FILE:LINE of translated cues with no source cue at their time
    encodings: list[str] = field(default_factory=list)  # a remark on each file that is not UTF-8

    @property
    def pairs(self) -> list[Line]:
        return [line for line in self.lines if line.source and line.target]

    @property
    def remarks(self) -> list[str]:
        """What is left out, by count and by name."""
        halves = [line.place for line in self.lines if not (line.source and line.target)]
        left_out = {
            "Lines that lack one language": halves,
            "Translated cues with no source at their time": self.unpaired,
            "Files with no pairs of lines, or a second translation of one source": self.unused,
        }
        more = [f"And {len(self.encodings) - 10:,} more files that are not UTF-8."] if self.encodings[10:] else []
        notes = [f"{what}, and so not used: {len(ids):,} ({some(ids)})" for what, ids in left_out.items() if ids]
        return [*self.encodings[:10], *more, *notes]


def read_corpus(
    path: Path, languages: Languages, decoder: Decoder, options: ReadOptions = DEFAULTS, prefix: str = ""
) -> Corpus:
    """Each file has both languages, or has a twin in the other language, such as film.en.srt and film.es-MX.vtt."""
    corpus, scripts = Corpus(), {}
    for name, lines in scripts_in(path, languages, decoder, options, prefix):
        if lines is None:
            corpus.unused.append(name)
        else:
            scripts[name] = lines
    alone = [name for name, lines in scripts.items() if not any(line.target for line in lines)]
    twins, used = pairing.twins(alone, languages), scripts.keys() - set(alone)
    for name, lines in scripts.items():
        if name in twins:
            paired, left_over = pairing.paired(name, lines, twins[name], scripts[twins[name]])
            corpus.lines += paired
            corpus.unpaired += left_over
        elif name in used:
            corpus.lines += lines
    used |= {*twins, *twins.values()}
    corpus.unused += [name for name in scripts if name not in used]
    corpus.files, corpus.encodings = len(used), list(decoder.remarks.values())
    return corpus


def require_pairs(corpus: Corpus, path: str, languages: Languages) -> list[Line]:
    if not corpus.pairs:
        cause = (
            f"{path} has no line with its translation. A table needs a source and a target (see --column); "
            f"subtitles come in one folder, named like film.{languages.source}.srt and film.{languages.target}.srt."
        )
        raise UserError("\n".join([cause, *corpus.remarks]))
    for line in corpus.pairs:
        require_short(line.target, line.place)
    return corpus.pairs


def scripts_in(
    path: Path, languages: Languages, decoder: Decoder, options: ReadOptions = DEFAULTS, prefix: str = ""
) -> Iterator[tuple[str, list[Line] | None]]:
    """Each file's name and lines, or None for a file that is not a script."""
    if not path.exists():
        raise UserError(f"There is no {path}.")
    total = 0
    with open_source(path) as entries:
        for entry in entries:
            name = prefix + entry.name
            if entry.is_clutter:
                continue
            if path.is_dir() and ARCHIVE_SUFFIX.search(name):
                yield from scripts_in(path / entry.name, languages, decoder, options, f"{name}/")
            elif entry.refusal or not is_script(name, languages, options):
                yield name, None
            else:
                require_small(name, entry.size)
                try:
                    with entry.open() as file:
                        content = file.read()
                except READ_FAULTS as error:
                    raise UserError(f"Cannot read {name}: {error}") from error
                yield name, (lines := read_script(name, content, languages, decoder, options).lines)
                if (total := total + len(lines)) > MAX_LINES:
                    raise UserError(f"{path.name} has over {MAX_LINES:,} lines. Add a part of it.")


def lines_in(path: Path, languages: Languages, decoder: Decoder, options: ReadOptions = DEFAULTS) -> list[Line]:
    return [line for _, lines in scripts_in(path, languages, decoder, options) for line in lines or ()]


def collections_of(kind_folder: Path, languages: Languages) -> dict[Path, tuple[Decoder, ReadOptions]]:
    """Each collection's folder, with the encoding and the columns that it was added with."""
    index, found = Index.read(kind_folder), {}
    entries = {entry.name: entry for entry in index.collections}
    for folder in index.folders(kind_folder):
        entry = entries.get(folder.name) or IndexEntry(name=folder.name, layout="", files=0)
        if (entry.script_format or 0) > SCRIPT_FORMAT:
            raise UserError(f'A later release of txst added the collection "{entry.name}". Upgrade txst.')
        options = ReadOptions(entry.columns or {}, is_legacy=entry.script_format is None)
        found[folder] = stored_decoder(languages, entry.encoding), options
    return found


def lines_of_kind(kind_folder: Path, languages: Languages) -> list[Line]:
    stored = collections_of(kind_folder, languages)
    return [line for folder in sorted(stored) for line in lines_in(folder, languages, *stored[folder])]


def class_counts(lines: Sequence[Line]) -> dict[str, int]:
    counts = Counter(line.screen for line in lines)
    return {screen: counts[screen] for screen in SCREENS}
