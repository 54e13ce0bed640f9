"""From a file, folder or archive of scripts to pairs of lines."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from txst.dubbing.formats import is_script, read_script, require_small
from txst.dubbing.languages import Languages, spellings
from txst.dubbing.lines import SCREENS, Line
from txst.errors import UserError
from txst.ingest.sources import ARCHIVE_SUFFIX, READ_FAULTS, open_source

MAX_LINES = 2_000_000
MIN_OVERLAP = 0.5  # of the time that two cues cover together


@dataclass
class Corpus:
    lines: list[Line] = field(default_factory=list)  # some may lack their source or their target
    unused: list[str] = field(default_factory=list)  # files
    files: int = 0

    @property
    def pairs(self) -> list[Line]:
        return [line for line in self.lines if line.source and line.target]


def read_corpus(path: Path, languages: Languages, prefix: str = "") -> Corpus:
    """Each file has both languages, or a twin named for the other, as film.en.srt and film.es.srt."""
    corpus, scripts = Corpus(), {}
    for name, lines in scripts_in(path, languages, prefix):
        if lines is None:
            corpus.unused.append(name)
        else:
            scripts[name] = lines
    targets = {_without(languages.target, name): name for name in scripts if _without(languages.target, name)}
    used = set()
    for name, lines in scripts.items():
        if any(line.target for line in lines):
            corpus.lines += lines
            used.add(name)
        elif twin := targets.get(_without(languages.source, name)):
            corpus.lines += _paired(name, lines, twin, scripts[twin])
            used |= {name, twin}
    corpus.unused += [name for name in scripts if name not in used]
    corpus.files = len(used)
    return corpus


def require_pairs(corpus: Corpus, path: str, languages: Languages) -> list[Line]:
    if not corpus.pairs:
        raise UserError(
            f"{path} has no line with its translation. A table needs the columns source and target; "
            f"subtitles come in one folder, named like film.{languages.source}.srt and film.{languages.target}.srt."
        )
    return corpus.pairs


def scripts_in(path: Path, languages: Languages, prefix: str = "") -> Iterator[tuple[str, list[Line] | None]]:
    """Each file's name and lines, or None for a file that is no script."""
    if not path.exists():
        raise UserError(f"There is no {path}.")
    total = 0
    with open_source(path) as entries:
        for entry in entries:
            name = prefix + entry.name
            if entry.is_clutter:
                continue
            if path.is_dir() and ARCHIVE_SUFFIX.search(name):
                yield from scripts_in(path / entry.name, languages, f"{name}/")
            elif entry.refusal or not is_script(name, languages):
                yield name, None
            else:
                require_small(name, entry.size)
                try:
                    with entry.open() as file:
                        content = file.read()
                except READ_FAULTS as error:
                    raise UserError(f"Cannot read {name}: {error}") from error
                yield name, (lines := read_script(name, content, languages).lines)
                if (total := total + len(lines)) > MAX_LINES:
                    raise UserError(f"{path.name} has over {MAX_LINES:,} lines. Add a part of it.")


def lines_in(path: Path, languages: Languages) -> list[Line]:
    return [line for _, lines in scripts_in(path, languages) for line in lines or ()]


def class_counts(lines: Sequence[Line]) -> dict[str, int]:
    counts = Counter(line.screen for line in lines)
    return {screen: counts[screen] for screen in SCREENS}


def _without(language: str, name: str) -> str:
    """The name with its last mention of the language blanked; empty if there is none."""
    parts = re.split(r"([\W_]+)", name.lower())
    found = [place for place, part in enumerate(parts) if part in spellings(language)]
    return "".join([*parts[: found[-1]], "*", *parts[found[-1] + 1 :]]) if found else ""


def _paired(name: str, sources: list[Line], twin: str, targets: list[Line]) -> list[Line]:
    if all(line.times for line in (*sources, *targets)):
        return _paired_by_time(_whole_cues(sources), _whole_cues(targets))
    if len(sources) != len(targets):
        raise UserError(
            f"{name} has {len(sources)} lines, and {twin} has {len(targets)}. They must match line for line."
        )
    return [replace(line, target=other.source) for line, other in zip(sources, targets, strict=True)]


def _whole_cues(lines: list[Line]) -> list[tuple[float, float, Line]]:
    cues: list[tuple[float, float, Line]] = []
    for times, group in groupby(lines, key=lambda line: line.times or (0, 0)):
        first, *rest = turns = list(group)
        if rest:
            states = tuple(on for turn in turns for _, on in turn.words) or first.states
            source, labelled = " ".join(turn.source for turn in turns if turn.source), any(t.labelled for t in turns)
            first = replace(first, source=source, states=states, labelled=labelled)
        cues.append((times[0], times[1], first))
    return sorted(cues, key=lambda cue: cue[:2])


def _paired_by_time(sources: list[tuple[float, float, Line]], targets: list[tuple[float, float, Line]]) -> list[Line]:
    starts, lines = [begin for begin, _, _ in targets], []
    for begin, end, line in sources:
        place, best = bisect_left(starts, begin), MIN_OVERLAP
        for start, stop, other in targets[max(0, place - 2) : place + 2]:
            overlap = (min(end, stop) - max(begin, start)) / (max(end, stop) - min(begin, start) or 1)
            if overlap > best:
                best, line = overlap, replace(line, target=other.source, duration_ratio=(end - begin) / (stop - start))
        lines.append(line)
    return lines
