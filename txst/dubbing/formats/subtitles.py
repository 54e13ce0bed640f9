"""SRT and WebVTT. Only a cue's text changes."""

import html
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from txst.dubbing.formats.plain import split_lines
from txst.dubbing.lines import MAX_STYLED_CHARACTERS, Line, parse_line, require_short
from txst.errors import UserError

WIDTH = 42

_TIME = r"(?:(\d{1,4}):)?(\d{1,2}):(\d{1,2})(?:[,.:](\d{1,4}))?"
_TIMES = re.compile(rf"[\s\ufeff]*+{_TIME}\s*+-->\s*+{_TIME}(?:\s.*)?")
_BROKEN_TIMES = re.compile(r"\s*+-?\d+:\d\S*\s*+[-–—]+>")
_STYLING = r"</?(?:[ibu]|font|c|v|lang|ruby|rt)(?:[ .][^<>]*)?>|<[\d:.]{9,}>|\{\\[^{}]*\}"
_OPENING = re.compile(rf"(?:\s*(?:(?!</)(?:{_STYLING})|[-–—](?!\d)))*\s*", re.IGNORECASE)
_NEW_SPEAKER = re.compile(r"\s*(?:<[^<>]*>\s*)*(?:[-–—]|<v[ .])")


class Subtitles:
    def __init__(self, name: str, text: str, *, is_vtt: bool) -> None:
        self.name, self.rows, self.is_vtt = name, split_lines(text), is_vtt
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self.lines: list[Line] = []
        self.turns: list[tuple[range, str]] = []  # each line's rows, and the dash and styling that open them
        for times, text_rows in self._cues():
            self._read(times, text_rows)

    def written(self, translations: Sequence[str], fits: Sequence[bool]) -> bytes:
        rows: list[str | None] = list(self.rows)
        for (span, opening), line, translation in zip(self.turns, self.lines, translations, strict=True):
            if translation != line.source:
                rows[span.start : span.stop] = [self._cue_text(opening, translation), *[None] * (len(span) - 1)]
        return "".join(f"{row}{self.newline}" for row in rows if row is not None).encode()

    def _cue_text(self, opening: str, translation: str) -> str:
        balanced = len(translation) / -(-len(translation) // WIDTH) + 6 if len(translation) > WIDTH else WIDTH
        text = self.newline.join(textwrap.wrap(translation, round(balanced), break_long_words=False))
        text = html.escape(text, quote=False) if self.is_vtt else text.replace("-->", "->")
        opened = re.findall(r"<([a-z]+)", opening, re.IGNORECASE)
        return opening + text + "".join(f"</{tag}>" for tag in reversed(opened))

    def _cues(self) -> Iterator[tuple[re.Match[str], list[int]]]:
        """Each cue's times and its rows of text. As in a player, they run on to the next cue's number or times."""
        timed = []
        for number, row in enumerate(self.rows):
            require_short(row, f"{self.name}:{number + 1}", MAX_STYLED_CHARACTERS)
            if match := _TIMES.fullmatch(row):
                timed.append((number, match))
            elif _BROKEN_TIMES.match(row):
                raise self._no_times(number)
        filled = [number for number, row in enumerate(self.rows) if row.strip()]
        if filled and not timed and "WEBVTT" not in self.rows[filled[0]]:
            raise self._no_times(filled[:2][-1])
        for (at, match), end in zip(timed, [*(at for at, _ in timed[1:]), len(self.rows)], strict=False):
            rows = list(range(at + 1, end))
            ends_on_a_number = rows and end < len(self.rows) and self.rows[rows[-1]].strip().isdecimal()
            if ends_on_a_number and not (self.is_vtt and len(rows) == 1):
                rows.pop()
            if self.is_vtt:  # in WebVTT an empty row ends the text, and a name or a note may follow
                rows = list(takewhile(self.rows.__getitem__, rows))
            yield match, [row for row in rows if self.rows[row].strip()]

    def _no_times(self, row: int) -> UserError:
        example = "00:01:02.500 --> 00:01:04.000".replace(".", "." if self.is_vtt else ",")
        text = self.rows[row][:60]
        return UserError(f'{self.name}:{row + 1}: expected a cue\'s times, as in {example}, not "{text}".')

    def _read(self, times: re.Match[str], text_rows: list[int]) -> None:
        begin, end = _seconds(*times.groups()[:4]), _seconds(*times.groups()[4:])
        starts = [row for row in text_rows if row == text_rows[0] or _NEW_SPEAKER.match(self.rows[row])]
        for rows in map(range, starts, [*starts[1:], max(text_rows, default=0) + 1]):
            text, place = " ".join(self.rows[rows.start : rows.stop]), f"{self.name}:{rows.start + 1}"
            require_short(text, place, MAX_STYLED_CHARACTERS)
            opening = text[: match.end()] if (match := _OPENING.match(text)) else ""
            spoken = re.sub(_STYLING, "", text[len(opening) :], flags=re.IGNORECASE)
            line = parse_line(spoken, place=place)
            if self.is_vtt:
                line = parse_line(html.unescape(spoken), place=place)
            self.lines.append(replace(line, times=(begin, end)))
            self.turns.append((rows, opening.lstrip()))


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}")
