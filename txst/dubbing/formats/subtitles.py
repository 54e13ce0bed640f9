"""SRT and WebVTT. Only a cue's text changes.

The cues are found here, because pysubs2 would write the file back without its cue settings, names, notes and styles.
"""

import html
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from txst.dubbing.formats.markup import Markup, closing, in_braces, opening
from txst.dubbing.formats.options import ReadOptions
from txst.dubbing.formats.plain import split_lines
from txst.dubbing.formats.turns import Turn, turns_of
from txst.dubbing.lines import MAX_STYLED_CHARACTERS, Line, parse_line, plain, require_short, visible
from txst.errors import UserError

WIDTH = 42

_TIME = r"(?:(\d{1,4}):)?(\d{1,2}):(\d{1,2})(?:[,.:](\d{1,4}))?"
_TIMES = re.compile(rf"[\s\ufeff]*+{_TIME}\s*+-->\s*+{_TIME}(?:\s.*)?")
_BROKEN_TIMES = re.compile(r"\s*+-?\d+:\d\S*\s*+[-–—]+>")
_TIMED_WORD = re.compile(r"<[\d:.]{9,12}><c>")
_STYLING = re.compile(r"(</?(?:[ibu]|font|c|v|lang|ruby|rt)(?:[ .][^<>]*)?>|<[\d:.]{9,}>|\{\\[^{}]*\})", re.IGNORECASE)


class Subtitles:
    def __init__(self, name: str, text: str, options: ReadOptions, *, is_vtt: bool) -> None:
        self.name, self.rows, self.is_vtt = name, split_lines(text), is_vtt
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self.lines: list[Line] = []
        self.cues: list[tuple[range, str, list[Turn]]] = []  # each one's rows, the overrides that place it, and turns
        self.repeated: set[int] = set()  # the rows that YouTube's rolling captions show again in the next cues
        is_rolling, last = is_vtt and not options.is_legacy and _TIMED_WORD.search(text), ""
        for times, text_rows in self._cues():
            if is_rolling and text_rows:
                shown = [_STYLING.sub("", self.rows[row]).strip() for row in text_rows]
                if shown[0] == last and not _TIMED_WORD.search(self.rows[text_rows[0]]):
                    self.repeated.add(text_rows.pop(0))
                last = shown[-1]
            if text_rows:
                self._read(times, text_rows, options)

    def written(self, translations: Sequence[str], fits: Sequence[bool]) -> bytes:
        rows: list[str | None] = [None if number in self.repeated else row for number, row in enumerate(self.rows)]
        done = 0
        for span, placing, turns in self.cues:
            part = slice(done, done := done + len(turns))
            if list(translations[part]) != [line.source for line in self.lines[part]]:
                text = in_braces(placing) + self.newline.join(cue_rows(turns, translations[part], is_vtt=self.is_vtt))
                rows[span.start : span.stop] = [text, *[None] * (len(span) - 1)]
        return "".join(f"{row}{self.newline}" for row in rows if row is not None).encode()

    def _cues(self) -> Iterator[tuple[re.Match[str], list[int]]]:
        """Each cue's times and its rows of text. As in a player, they run on to the next cue's number or times."""
        timed = []
        for number, row in enumerate(self.rows):
            require_short(row, f"{self.name}:{number + 1}", MAX_STYLED_CHARACTERS)
            if match := _TIMES.fullmatch(visible(row)):
                timed.append((number, match))
            elif _BROKEN_TIMES.match(row):
                raise self._no_times(number)
        filled = [number for number, row in enumerate(self.rows) if row.strip()]
        if filled and not timed and "WEBVTT" not in self.rows[filled[0]]:
            raise self._no_times(filled[:2][-1])
        for (at, match), end in zip(timed, [*(at for at, _ in timed[1:]), len(self.rows)], strict=False):
            rows = list(range(at + 1, end))
            ends_on_a_number = rows and end < len(self.rows) and visible(self.rows[rows[-1]]).strip().isdecimal()
            if ends_on_a_number and not (self.is_vtt and len(rows) == 1):
                rows.pop()
            if self.is_vtt:  # in WebVTT an empty row ends the text, and a name or a note may follow
                rows = list(takewhile(self.rows.__getitem__, rows))
            yield match, [row for row in rows if self.rows[row].strip()]

    def _no_times(self, row: int) -> UserError:
        example = "00:01:02.500 --> 00:01:04.000".replace(".", "." if self.is_vtt else ",")
        text = self.rows[row][:60]
        return UserError(f'{self.name}:{row + 1}: expected a cue\'s times, as in {example}, not "{text}".')

    def _read(self, times: re.Match[str], text_rows: list[int], options: ReadOptions) -> None:
        span, markup = (_seconds(*times.groups()[:4]), _seconds(*times.groups()[4:])), Markup(_STYLING)
        rows = [markup.runs(self.rows[row]) for row in text_rows]
        if self.is_vtt:
            rows = [[(html.unescape(text), styles) for text, styles in row] for row in rows]
        turns = turns_of(rows, by_styling=not options.is_legacy)
        for turn in turns:
            line = parse_line(turn.text, place=f"{self.name}:{text_rows[turn.row] + 1}")
            self.lines.append(replace(line, times=span, speaker=plain(html.unescape(turn.voice))))
        self.cues.append((range(text_rows[0], text_rows[-1] + 1), markup.placing, turns))


def cue_rows(turns: Sequence[Turn], translations: Sequence[str], *, is_vtt: bool = False) -> list[str]:
    """Each translation on rows of its own, of about equal length, with its speaker's dash and styling."""
    rows = []
    for turn, translation in zip(turns, translations, strict=True):
        balanced = len(translation) / -(-len(translation) // WIDTH) + 6 if len(translation) > WIDTH else WIDTH
        text = "\n".join(textwrap.wrap(translation, round(balanced), break_long_words=False, break_on_hyphens=False))
        dash, text = (html.escape(part, False) if is_vtt else part.replace("-->", "->") for part in (turn.dash, text))
        inner = tuple(style for style in turn.styles if style not in turn.dash_styles)
        rows += f"{opening(turn.dash_styles)}{dash}{opening(inner)}{text}{closing(turn.dash_styles + inner)}".split(
            "\n"
        )
    return [row for row in rows if row]


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}")
