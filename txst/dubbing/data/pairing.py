"""Pairing files of one language each by their names, and their cues by their times."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import PurePosixPath

from txst.dubbing.formats import SUFFIXES, TABLE_SUFFIXES
from txst.dubbing.languages import Languages, spellings
from txst.dubbing.lines import MAX_CHARACTERS, Line
from txst.errors import UserError

MIN_OVERLAP = 0.5  # a share of the shorter cue to link two cues, and of a pair's whole span to accept the pair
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
    pairs = {}
    for name in sorted(names, key=len):
        key, suffix = _without(languages.source, name), PurePosixPath(name).suffix.lower()
        if key and (others := [other for other in targets.pop(key, ()) if other != name]):
            pairs[name] = min(others, key=lambda twin: (PurePosixPath(twin).suffix.lower() != suffix, len(twin), twin))
    return pairs


def paired(name: str, sources: list[Line], twin: str, targets: list[Line]) -> tuple[list[Line], list[str]]:
    """The source lines, most with their translation; and the places of the translated cues that are left over."""
    is_timed = all(line.times for line in (*sources, *targets))
    # A list's times may count from another start, or at a rate that it does not give, so its rows are surer.
    has_a_list = any(file.lower().endswith(TABLE_SUFFIXES) for file in (name, twin))
    if is_timed and not (has_a_list and is_in_step(sources, targets)):
        return paired_by_time(sources, targets)
    if len(sources) != len(targets):
        raise UserError(f"{name} has {len(sources)} lines, but {twin} has {len(targets)}. The counts must match.")
    return [replace(line, target=other.source) for line, other in zip(sources, targets, strict=True)], []


def is_in_step(sources: Sequence[Line], targets: Sequence[Line]) -> bool:
    """Whether the nth cue of each is the same line, even if one file is delayed or made for another frame rate."""
    if len(sources) != len(targets):
        return False
    spans = [(_span([source]), _span([target])) for source, target in zip(sources, targets, strict=True)]
    if all(source == target or _overlap(source, target) > 0 for source, target in spans):
        return True
    gaps = ((after[0][0] - before[0][0], after[1][0] - before[1][0]) for before, after in pairwise(spans))
    return all(abs(source - target) < 1 + MAX_DRIFT * source for source, target in gaps)


def shown_during(lines: Sequence[Line], cues: Sequence[Line]) -> list[str]:
    """For each line, in order of time, the text of the cues whose middle falls within it."""
    spans, texts = [_span([line]) for line in lines], [list[str]() for _ in lines]
    for cue in cues:
        middle = sum(_span([cue])) / 2
        if (place := bisect_left(spans, (middle, middle)) - 1) >= 0 and middle <= spans[place][1]:
            texts[place].append(cue.source)
    return [" ".join(parts) for parts in texts]


def _without(language: str, name: str) -> str:
    """The name with no format, and with its last mention of the language blanked; empty if there is none."""
    name = name.lower()
    name = name.rpartition(".")[0] if name.endswith(SUFFIXES) else name
    codes = "|".join(map(re.escape, spellings(language)))
    mentions = list(re.finditer(rf"(?<![^\W_])(?:{codes})(?:{_VARIANT}(?=[./)\]]|$)|(?![^\W_]))", name))
    return f"{name[: mentions[-1].start()]}*{name[mentions[-1].end() :]}" if mentions else ""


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
        by_model=any(line.by_model for line in lines),
        times=_span(lines),
    )


def _whole_cues(lines: list[Line]) -> list[Line]:
    """Joins the lines of each cue again: a cue with two speakers was read as two lines."""
    cues = (_joined(list(turns)) for _, turns in groupby(lines, key=lambda line: line.times))
    return sorted(cues, key=lambda cue: _span([cue]))


def _overlap(first: tuple[float, float], second: tuple[float, float]) -> float:
    return min(first[1], second[1]) - max(first[0], second[0])


def _linked(sources: Sequence[Line], targets: Sequence[Line]) -> Iterator[tuple[list[int], list[int]]]:
    """Runs of source cues, with the translated cues that are shown at the same time."""
    spans = [_span([cue]) for cue in targets]
    run: list[int] = []
    linked: set[int] = set()
    for place, span in enumerate(_span([cue]) for cue in sources):
        nearest = bisect_left(spans, span)
        links = {
            other
            for other in range(max(0, nearest - NEIGHBOURS), min(len(spans), nearest + NEIGHBOURS))
            if _overlap(span, spans[other]) > MIN_OVERLAP * min(abs(b - a) for a, b in (span, spans[other]))
        }
        if run and linked.isdisjoint(links):
            yield run, sorted(linked)
            run, linked = [], set()
        run.append(place)
        linked |= links
    if run:
        yield run, sorted(linked)


def paired_by_time(sources: list[Line], targets: list[Line]) -> tuple[list[Line], list[str]]:
    """A translator may split a cue or merge several, so a pair is all the cues that overlap one another."""
    sources, targets = _whole_cues(sources), _whole_cues(targets)
    lines, used = [], set[int]()
    for run, linked in _linked(sources, targets):
        group = [sources[place] for place in run]
        if linked and max(len(run), len(linked)) <= MAX_JOINED and used.isdisjoint(linked):
            line, other = _joined(group), _joined([targets[place] for place in linked])
            (begin, end), (start, stop), (first, last) = _span([line]), _span([other]), _span([line, other])
            is_short = max(len(line.source), len(other.source)) <= MAX_CHARACTERS
            if is_short and _overlap((begin, end), (start, stop)) > MIN_OVERLAP * (last - first):
                group = [replace(line, target=other.source, duration_ratio=(end - begin) / (stop - start))]
                used.update(linked)
        lines += group
    return lines, [cue.place for place, cue in enumerate(targets) if place not in used and cue.source]
