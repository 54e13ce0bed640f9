"""SubStation Alpha (.ass and .ssa), through pysubs2."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pysubs2

from txst.dubbing.formats.markup import Markup, in_braces
from txst.dubbing.formats.options import ReadOptions
from txst.dubbing.formats.plain import split_lines
from txst.dubbing.formats.turns import Styles, Turn, turns_of, whole
from txst.dubbing.lines import Line, parse_line, plain
from txst.errors import UserError

_BRACES = re.compile(r"(\{[^{}]*\})")
_OPENING_COMMENTS = re.compile(r"(?:\{[^{}\\]*\})*")
_ROW_END = re.compile(rf"{_BRACES.pattern}|\\[Nn]")  # and the braces, in which \N ends no row


class SubStation:
    def __init__(self, name: str, text: str, dialect: str, options: ReadOptions) -> None:
        text = "\n".join(split_lines(text))  # pysubs2 does not end a line at a CR
        try:
            self.file = pysubs2.SSAFile.from_string(text, dialect)
        except (pysubs2.Pysubs2Error, ValueError, LookupError) as error:
            raise UserError(f"{name} is not a readable SubStation file: {error}") from error
        rows = [n for n, row in enumerate(text.split("\n"), 1) if row.lstrip().startswith(("Dialogue:", "Comment:"))]
        self.dialect = dialect
        self.lines: list[Line] = []
        self.events: list[tuple[pysubs2.SSAEvent, str, list[Turn]]] = []  # each with the overrides that place it
        for number, event in zip(rows, self.file, strict=False):
            if event.is_text:
                parse_line(event.plaintext, place=(place := f"{name}:{number}"))  # refuses an endless one early
                markup = Markup(_BRACES)
                broken = _ROW_END.sub(lambda match: match[1] or "\n", event.text.replace(r"\h", " "))
                runs = [markup.runs(row) for row in broken.split("\n")]
                turns = whole(runs) if options.is_legacy else turns_of(runs)
                times, speaker = (event.start / 1000, event.end / 1000), plain(event.name)
                for turn in turns:
                    self.lines.append(replace(parse_line(turn.text, place=place), times=times, speaker=speaker))
                self.events.append((event, markup.placing, turns))

    def written(self, translations: Sequence[str], fits: Sequence[bool]) -> bytes:
        done = 0
        for event, placing, turns in self.events:
            part = slice(done, done := done + len(turns))
            if list(translations[part]) != [line.source for line in self.lines[part]]:
                comments = _OPENING_COMMENTS.match(event.text)
                event.text = (comments[0] if comments else "") + _text(placing, turns, translations[part])
        return self.file.to_string(self.dialect).encode()


def _text(placing: str, turns: Sequence[Turn], translations: Sequence[str]) -> str:
    """A translation's braces and backslashes are replaced, because they would be read as styling."""
    rows: list[str] = []
    before: Styles = ()
    for turn, translation in zip(turns, translations, strict=True):
        overrides = "" if turn.styles == before else (r"\r" if before else "") + "".join(turn.styles)
        text = translation.translate(str.maketrans("{}\\", "()/"))
        rows.append(in_braces(overrides if rows else placing + overrides) + turn.dash + text)
        before = turn.styles
    return r"\N".join(rows)
