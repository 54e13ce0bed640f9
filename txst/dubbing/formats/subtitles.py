"""SRT and WebVTT. Only a cue's text changes."""

import html
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace

from txst.dubbing.formats.plain import split_lines
from txst.dubbing.lines import Line, parse_line
from txst.errors import UserError

WIDTH = 42

_TIME = r"(?:(\d{1,4}):)?([0-5]?\d):([0-5]?\d)(?:[,.](\d{1,3}))?"
_TIMES = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}(?:\s.*)?")
_STYLING = r"</?(?:[ibu]|font|c|v|lang|ruby|rt)(?:[ .][^<>]*)?>|<[\d:.]{9,}>|\{\\[^{}]*\}"
_OPENING = re.compile(rf"(?:\s*(?:(?!</)(?:{_STYLING})|[-–—](?!\d)))*\s*", re.IGNORECASE)
_NEW_SPEAKER = re.compile(r"\s*(?:<[^<>]*>\s*)*(?:[-–—]|<v[ .])")


@dataclass(frozen=True)
class Turn:
    """One speaker's rows of a cue, with the dash and styling that open them."""

    rows: range
    opening: str


class Subtitles:
    def __init__(self, name: str, text: str, *, is_vtt: bool) -> None:
        self.name, self.rows, self.is_vtt = name, split_lines(text), is_vtt
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self.lines: list[Line] = []
        self.turns: list[Turn] = []
        if is_vtt and not text.lstrip().upper().startswith("WEBVTT"):
            raise UserError(f"{name}:1: a WebVTT file starts with the line WEBVTT.")
        for block in self._blocks():
            self._read(block)

    def written(self, translations: Sequence[str], fits: Sequence[bool]) -> bytes:
        rows: list[str | None] = list(self.rows)
        for turn, line, translation in zip(self.turns, self.lines, translations, strict=True):
            if translation != line.source:
                rows[turn.rows.start : turn.rows.stop] = [
                    self._cue_text(turn, translation),
                    *[None] * (len(turn.rows) - 1),
                ]
        return "".join(f"{row}{self.newline}" for row in rows if row is not None).encode()

    def _cue_text(self, turn: Turn, translation: str) -> str:
        balanced = len(translation) / -(-len(translation) // WIDTH) + 6 if len(translation) > WIDTH else WIDTH
        text = self.newline.join(textwrap.wrap(translation, round(balanced), break_long_words=False))
        text = html.escape(text, quote=False) if self.is_vtt else text.replace("-->", "->")
        opened = re.findall(r"<([a-z]+)", turn.opening, re.IGNORECASE)
        return turn.opening + text + "".join(f"</{tag}>" for tag in reversed(opened))

    def _blocks(self) -> list[range]:
        """Runs of rows between empty ones. A cue's number and times also start one, where the empty row is missing."""
        blocks, start, timed = [], 0, False
        for number, row in enumerate([*self.rows, ""]):
            if not row.strip():
                blocks.append(range(start, number))
                start, timed = number + 1, False
            elif _TIMES.fullmatch(row):
                if timed:
                    split = number - self.rows[number - 1].strip().isdecimal()
                    blocks.append(range(start, split))
                    start = split
                timed = True
        return [block for block in blocks if block]

    def _read(self, block: range) -> None:
        if self.is_vtt and re.match(r"\s*(?i:WEBVTT)|(NOTE|STYLE|REGION)\b", self.rows[block.start]):
            block = block[next((n for n, row in enumerate(block) if _TIMES.fullmatch(self.rows[row])), len(block)) :]
            if not block:
                return
        at = next((row for row in block[:2] if "->" in self.rows[row]), block[:2][-1])
        if not (match := _TIMES.fullmatch(self.rows[at])):
            example = "00:01:02.500 --> 00:01:04.000".replace(".", "." if self.is_vtt else ",")
            raise UserError(
                f'{self.name}:{at + 1}: expected a cue\'s times, as in {example}, not "{self.rows[at][:60]}".'
            )
        begin, end = _seconds(*match.groups()[:4]), _seconds(*match.groups()[4:])
        if end < begin:
            raise UserError(f"{self.name}:{at + 1}: the cue ends before it begins.")
        starts = [row for row in range(at + 1, block.stop) if row == at + 1 or _NEW_SPEAKER.match(self.rows[row])]
        for rows in map(range, starts, [*starts[1:], block.stop]):
            text = " ".join(self.rows[rows.start : rows.stop])
            opening = text[: match.end()] if (match := _OPENING.match(text)) else ""
            spoken = re.sub(_STYLING, "", text[len(opening) :], flags=re.IGNORECASE)
            line = parse_line(spoken, place=f"{self.name}:{rows.start + 1}")
            if self.is_vtt:
                line = parse_line(html.unescape(spoken), place=line.place)
            self.lines.append(replace(line, times=(begin, end)))
            self.turns.append(Turn(rows, opening.lstrip()))


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}")
