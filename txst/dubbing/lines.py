"""A line of dialogue, and which of its words are spoken on screen."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, TypeVar, get_args

from txst.errors import UserError

Item = TypeVar("Item")
Screen = Literal["ON", "OFF", "MIXED"]
SCREENS: tuple[Screen, ...] = get_args(Screen)
MAX_CHARACTERS = 1000  # of a line that is translated or trained on
MAX_STYLED_CHARACTERS = 10_000  # of a subtitle's row, with its styling
MAX_SCORED_CHARACTERS = 20_000  # of a row that `txst dub score` reads
MODEL_LABELLED = "model-labelled"  # a label's status, in a table or in DAPT
MARK = re.compile(r"<\s*+(/?)\s*+(ON|OFF|MIX|MIXED)\s*+>", re.IGNORECASE)

# Direction marks, and spaces with no width. The joiners U+200C and U+200D are not here, because they are spelling.
_INVISIBLE = re.compile("[\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069]")
_LABELS = {
    **dict.fromkeys(("on", "onscreen", "oncamera", "oncam"), (True,)),
    **dict.fromkeys(("off", "offscreen", "os", "offcamera", "offcam", "oc", "offstage", "voiceover", "vo"), (False,)),
    **dict.fromkeys(("mixed", "mix", "onoff"), (True, False)),
    "offon": (False, True),
}


@dataclass(frozen=True)
class Line:
    source: str
    states: tuple[bool, ...]  # on screen or not: for each word if `by_word`, else for each equal part of the line
    place: str = ""  # FILE:LINE
    target: str = ""
    labelled: bool = False
    by_word: bool = False
    times: tuple[float, float] | None = None  # seconds
    duration_ratio: float | None = None  # source over target
    by_model: bool = False  # a detector made the label, and no person has checked it
    speaker: str = ""  # as the script names them

    @property
    def screen(self) -> Screen:
        return "ON" if all(self.states) else "MIXED" if any(self.states) else "OFF"

    @property
    def has_word_labels(self) -> bool:
        return self.by_word or self.screen != "MIXED"

    @property
    def words(self) -> list[tuple[str, bool]]:
        words = self.source.split()
        return [(word, self.states[place * len(self.states) // len(words)]) for place, word in enumerate(words)]

    @property
    def with_span_tags(self) -> str:
        spans = groupby(self.words, key=lambda word: word[1])
        return " ".join(f"<{'ON' if on else 'OFF'}> {' '.join(word for word, _ in span)}" for on, span in spans)

    @property
    def with_line_tag(self) -> str:
        return f"<{self.screen[:3]}> {self.source}"


def parse_line(text: str, label: str = "", place: str = "") -> Line:
    """`text` may mark spans with <ON> and <OFF>. With neither marks nor a label, the line is ON."""
    key, text = re.sub(r"[\W_]", "", label.lower()), visible(text)
    if key and key not in _LABELS:
        raise UserError(f'{place}: the screen label "{label[:40]}" is not ON, OFF or MIXED.')
    require_short(source := plain(text), place)
    states, marks = _LABELS.get(key, (True,)), {name.upper() for _, name in MARK.findall(text)}
    if not source or not marks & {"ON", "OFF"}:
        return Line(source, (True, False) if marks else states, place, labelled=bool(key or marks))
    line = Line(source, _word_states(text, states[0]), place, labelled=True, by_word=True)
    if key and line.screen != (labelled_as := Line(source, states).screen):
        raise UserError(f"{place}: the label is {labelled_as}, but the marks in the text make it {line.screen}.")
    return line


def with_status(line: Line, status: str) -> Line:
    """A label is a person's if it is "checked", was "given" with the script, or has no status."""
    return replace(line, by_model=line.labelled and status.strip().lower() not in ("checked", "given", ""))


def model_label_remarks(lines: Iterable[Line]) -> list[str]:
    """What every report that rests on these lines must say: one sentence, or none."""
    count = sum(line.by_model for line in lines)
    whose = f"{count:,} lines' screen labels are" if count > 1 else "1 line's screen label is"
    return [f"{whose} {MODEL_LABELLED}: guessed from the picture, and checked by no person."] if count else []


def require_short(text: str, place: str, most: int = MAX_CHARACTERS) -> None:
    if len(text) > most:
        raise UserError(f"{place}: a line may have at most {most:,} characters. Split it.")


def plain(text: str) -> str:
    """The text without its span tags, and with single spaces."""
    printable = re.sub(r"[\x00-\x1f\x7f\ufeff\ufffe\uffff]", " ", MARK.sub("", visible(text)))
    return " ".join(unicodedata.normalize("NFC", printable).split())


def visible(text: str) -> str:
    return _INVISIBLE.sub("", text)


def identity(text: str) -> str:
    """A key that is equal for lines that differ only in case, spacing or punctuation."""
    return re.sub(r"[\W_]", "", text.casefold()) or text


def evenly_spaced(items: Sequence[Item], most: int, offset: int = 0) -> Sequence[Item]:
    """Every n-th item, so that there are at most `most`. Any n offsets in a row together cover all the items."""
    stride = math.ceil(len(items) / most)
    return items[offset % stride :: stride]


def _word_states(text: str, first: bool) -> tuple[bool, ...]:
    """A word has the state of its first character. A closing mark returns to the state before its span."""
    states, on, before, inside_word = [], first, first, False
    for place, part in enumerate(re.split(r"(<\s*+/?\s*+(?:ON|OFF|MIXED|MIX)\s*+>)", text, flags=re.IGNORECASE)):
        if place % 2:
            closing, name = MARK.findall(part)[0]
            on, before = (before, before) if closing else (name.upper() != "OFF", on)
        elif part:
            spaced = plain(f"|{part}|")[1:-1]
            states += [on] * (len(spaced.split()) - (inside_word and spaced[0] != " "))
            inside_word = spaced[-1] != " "
    return tuple(states)
