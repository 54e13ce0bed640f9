"""A cue's turns: what each speaker says in it, and the styling that covers all of that."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from txst.dubbing.lines import MARK, visible
from txst.dubbing.unspoken import NAME

Styles = tuple[str, ...]  # in the format's own words, such as <i> or \i1
Run = tuple[str, Styles]
Rows = Sequence[Sequence[Run]]

_MARKS = rf"\s*+(?P<marks>(?:{MARK.pattern}\s*+)*+)"
_NEW_SPEAKER = re.compile(rf"{_MARKS}(?:[-‐–—]|>>)", re.IGNORECASE)
_DASH = re.compile(rf"{_MARKS}(?P<dash>(?:(?:[-‐–—](?!\d)|>>+)\s*+)*+)", re.IGNORECASE)
_WITHIN_A_ROW = re.compile(r"(?<=\S )(?=>> )|(?<=[^.][.?!] )(?=[-‐–—] ?[¿¡]?(?P<first>[^\W\d]))")
_VOICE = re.compile(r"<v[ .]|agent=", re.IGNORECASE)
_COLOUR = re.compile(r"(?<!background)color|<c\.|\\1?c&|\\r.|style=", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[.?!…。？！؟♪\])–—-][\"'”’»]?\s*$")


@dataclass(frozen=True)
class Turn:
    text: str
    row: int = 0  # of the cue, on which it starts
    dash: str = ""  # that opens it, with its space
    styles: Styles = ()
    dash_styles: Styles = ()  # those of `styles` that cover the dash too

    @property
    def voice(self) -> str:
        """The name in WebVTT's voice tag."""
        return next((style[:-1].partition(" ")[2] for style in self.styles if _VOICE.match(style)), "")


def turns_of(rows: Rows, *, by_styling: bool = True) -> list[Turn]:
    """A speaker starts at a dash or a voice tag, or between two sentences at a name or where the styling changes."""
    groups: list[tuple[int, list[Run]]] = []
    before: list[Run] = []
    for number, row in enumerate(rows):
        runs = [(shown, styles) for text, styles in row if (shown := visible(text))]
        for part in chain(*map(_cut_between_speakers, _cut_at_dashes(runs))) if by_styling else [runs]:
            if not _text(part).strip():
                continue
            if not groups or _NEW_SPEAKER.match(_text(part)) or _is_another_speaker(before, part, by_styling):
                groups.append((number, list(part)))
            else:
                groups[-1][1].extend([(" ", ()), *part])
            before = part
    return [_turn(number, runs) for number, runs in groups] or [Turn("")]


def whole(rows: Rows) -> list[Turn]:
    """The cue as one turn, with its dashes left in the text."""
    return [Turn(" ".join(map(_text, rows)))]


def _turn(row: int, runs: Sequence[Run]) -> Turn:
    text, styles = _text(runs), _covering(runs)
    opening = _DASH.match(text)
    assert opening  # every part of it is optional
    first = next(styles for text, styles in runs if text.strip())
    dash_styles = tuple(style for style in styles if style in first)
    return Turn(opening["marks"] + text[opening.end() :], row, opening["dash"], styles, dash_styles)


def _cut_at_dashes(runs: Sequence[Run]) -> Iterator[list[Run]]:
    """Two short turns may share a row. A dash before a small letter is the same speaker's."""
    cuts = {found.start() for found in _WITHIN_A_ROW.finditer(_text(runs)) if not (found["first"] or "").islower()}
    part: list[Run] = []
    offset = 0
    for text, styles in runs:
        start = 0
        for at in (at for at in range(len(text) if cuts else 0) if offset + at in cuts):
            yield [*part, (text[start:at], styles)]
            part, start = [], at
        part.append((text[start:], styles))
        offset += len(text)
    yield part


def _cut_between_speakers(runs: Sequence[Run]) -> Iterator[list[Run]]:
    """Teletext puts two speakers on one row, each in a colour."""
    part: list[Run] = []
    last: Run = ("", ())  # that has more than spaces
    for run in runs:
        if run[0].strip():
            has_changed = any(_of(kind, run[1]) != _of(kind, last[1]) for kind in (_VOICE, _COLOUR))
            if has_changed and _has_words(last[0]) and _has_words(run[0]) and _SENTENCE_END.search(last[0]):
                yield part
                part = []
            last = run
        part.append(run)
    yield part


def _is_another_speaker(before: Sequence[Run], after: Sequence[Run], by_styling: bool) -> bool:
    first, second = _covering(before), _covering(after)
    if _of(_VOICE, second) - _of(_VOICE, first):
        return True
    if by_styling and NAME.match(_text(after).lstrip()) and _SENTENCE_END.search(_text(before)):
        return True
    if not by_styling or set(first) == set(second):
        return False
    is_new_colour = _of(_COLOUR, first) != _of(_COLOUR, second) and _text(after).lstrip(" ¿¡\"'")[:1].isupper()
    return is_new_colour or bool(_SENTENCE_END.search(_text(before)))


def _covering(runs: Sequence[Run]) -> Styles:
    """The styles of every word. People leave a dash or a full stop outside the tags."""
    styled = [styles for text, styles in runs if _has_words(text)] or [styles for text, styles in runs if text.strip()]
    return tuple(style for style in dict.fromkeys(styled[0]) if all(style in others for others in styled))


def _of(kind: re.Pattern[str], styles: Styles) -> set[str]:
    return set(filter(kind.search, styles))


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, MARK.sub("", text)))


def _text(runs: Sequence[Run]) -> str:
    return "".join(text for text, _ in runs)
