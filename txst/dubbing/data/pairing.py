"""Pairing files of one language each by their names, and their cues by their times."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import PurePosixPath

from txst.dubbing.formats import SUFFIXES
from txst.dubbing.languages import Languages, spellings
from txst.dubbing.lines import MAX_CHARACTERS, Line
from txst.errors import UserError

MIN_OVERLAP = 0.5  # of the shorter of two cues, to link them; and of the time that a pair's two sides cover together
MAX_JOINED = 4  # cues on one side of a pair
MAX_DRIFT = 0.05  # 25 frames a second against 23.976
NEIGHBOURS = 8  # cues that are looked at on each side of the nearest

# What may follow a language's code: a script, a region, and the kind of subtitles.
_VARIANT = r"(?:[-_](?:latn|cyrl|hans|hant))?(?:[-_](?:[a-z]{2}|\d{3}))?(?:[._ -]\[?(?:sdh|cc|hi|default)\]?)?"


def twins(names: Sequence[str], languages: Languages) -> dict[str, str]:
    """Each source file's translation. Of several, it is the one in the same format, and then with the plainest name."""
    targets = defaultdict(list)
    for name in names:
        targets[_without(languages.target, name)].append(name)
    found = {}
    for name in sorted(names, key=len):
        key, suffix = _without(languages.source, name), PurePosixPath(name).suffix.lower()
        if key and (others := [other for other in targets.pop(key, ()) if other != name]):
            found[name] = min(others, key=lambda own: (PurePosixPath(own).suffix.lower() != suffix, len(own), own))
    return found


def paired(name: str, sources: list[Line], twin: str, targets: list[Line]) -> tuple[list[Line], list[str]]:
    """The source lines, most with their translation; and the places of the translated cues that are left over."""
    if all(line.times for line in (*sources, *targets)):
        return paired_by_time(sources, targets)
    if len(sources) != len(targets):
        raise UserError(
            f"{name} has {len(sources)} lines, and {twin} has {len(targets)}. They must match line for line."
        )
    return [replace(line, target=other.source) for line, other in zip(sources, targets, strict=True)], []


def is_in_step(sources: Sequence[Line], targets: Sequence[Line]) -> bool:
    """Whether the nth cue of each is the same line, even if one file is delayed or made for another frame rate."""
    if len(sources) != len(targets):
        return False
    spans = [(_span([source]), _span([target])) for source, target in zip(sources, targets, strict=True)]
    return all(
        abs((own[0] - before[0]) - (other[0] - others_before[0])) < 1 + MAX_DRIFT * (own[0] - before[0])
        for (before, others_before), (own, other) in pairwise(spans)
    ) or all(own == other or _overlap(own, other) > 0 for own, other in spans)


def shown_during(lines: Sequence[Line], cues: Sequence[Line]) -> list[str]:
    """For each line, in order of time, the text of the cues whose middle falls within it."""
    spans, texts = [_span([line]) for line in lines], [list[str]() for _ in lines]
    for cue in cues:
        middle = sum(_span([cue])) / 2
        if (place := bisect_left(spans, (middle, middle)) - 1) >= 0 and middle <= spans[place][1]:
            texts[place].append(cue.source)
    return [" ".join(own) for own in texts]


def _without(language: str, name: str) -> str:
    """The name with no format, and with its last mention of the language blanked; empty if there is none."""
    name = name.lower()
    name = name.rpartition(".")[0] if name.endswith(SUFFIXES) else name
    codes = "|".join(map(re.escape, spellings(language)))
    found = list(re.finditer(rf"(?<![^\W_])(?:{codes})(?:{_VARIANT}(?=[./)\]]|$)|(?![^\W_]))", name))
    return f"{name[: found[-1].start()]}*{name[found[-1].end() :]}" if found else ""


def _span(lines: Sequence[Line]) -> tuple[float, float]:
    times = [line.times or (0, 0) for line in lines]
    return min(begin for begin, _ in times), max(end for _, end in times)


def _joined(lines: Sequence[Line]) -> Line:
    if len(lines) == 1:
        return lines[0]
    return replace(
        lines[0],
        source=" ".join(line.source for line in lines if line.source),
        states=tuple(on for line in lines for _, on in line.words) or lines[0].states,
        labelled=any(line.labelled for line in lines),
        times=_span(lines),
    )


def _whole_cues(lines: list[Line]) -> list[Line]:
    """A cue with two speakers was read as two lines."""
    cues = (_joined(list(turns)) for _, turns in groupby(lines, key=lambda line: line.times))
    return sorted(cues, key=lambda cue: _span([cue]))


def _overlap(first: tuple[float, float], second: tuple[float, float]) -> float:
    return min(first[1], second[1]) - max(first[0], second[0])


def _linked(sources: Sequence[Line], targets: Sequence[Line]) -> Iterator[tuple[list[int], list[int]]]:
    """Runs of source cues, with the translated cues that are shown at the same time."""
    spans = [_span([cue]) for cue in targets]
    run: list[int] = []
    theirs: set[int] = set()
    for place, span in enumerate(_span([cue]) for cue in sources):
        nearest = bisect_left(spans, span)
        links = {
            other
            for other in range(max(0, nearest - NEIGHBOURS), min(len(spans), nearest + NEIGHBOURS))
            if _overlap(span, spans[other]) > MIN_OVERLAP * min(abs(own[1] - own[0]) for own in (span, spans[other]))
        }
        if run and theirs.isdisjoint(links):
            yield run, sorted(theirs)
            run, theirs = [], set()
        run.append(place)
        theirs |= links
    if run:
        yield run, sorted(theirs)


def paired_by_time(sources: list[Line], targets: list[Line]) -> tuple[list[Line], list[str]]:
    """A translator may split a cue or merge several, so a pair is all the cues that overlap one another."""
    sources, targets = _whole_cues(sources), _whole_cues(targets)
    lines, used = [], set[int]()
    for ours, theirs in _linked(sources, targets):
        own = [sources[place] for place in ours]
        if theirs and max(len(ours), len(theirs)) <= MAX_JOINED and used.isdisjoint(theirs):
            line, other = _joined(own), _joined([targets[place] for place in theirs])
            (begin, end), (start, stop), (first, last) = _span([line]), _span([other]), _span([line, other])
            is_short = max(len(line.source), len(other.source)) <= MAX_CHARACTERS
            if is_short and _overlap((begin, end), (start, stop)) > MIN_OVERLAP * (last - first):
                own = [replace(line, target=other.source, duration_ratio=(end - begin) / (stop - start))]
                used.update(theirs)
        lines += own
    return lines, [cue.place for place, cue in enumerate(targets) if place not in used and cue.source]
