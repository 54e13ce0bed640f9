"""SubStation Alpha (.ass and .ssa), through pysubs2."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pysubs2

from txst.dubbing.lines import parse_line
from txst.errors import UserError

_OPENING = re.compile(r"(?:\{[^{}]*\})*")


class SubStation:
    def __init__(self, name: str, text: str, dialect: str) -> None:
        try:
            self.file = pysubs2.SSAFile.from_string(text, dialect)
        except (pysubs2.Pysubs2Error, ValueError, LookupError) as error:
            raise UserError(f"{name} is not a readable SubStation file: {error}") from error
        rows = [n for n, row in enumerate(text.split("\n"), 1) if row.lstrip().startswith(("Dialogue:", "Comment:"))]
        spoken = [(row, event) for row, event in zip(rows, self.file, strict=False) if event.is_text]
        self.dialect, self.events = dialect, [event for _, event in spoken]
        self.lines = [
            replace(parse_line(event.plaintext, place=f"{name}:{row}"), times=(event.start / 1000, event.end / 1000))
            for row, event in spoken
        ]

    def written(self, translations: Sequence[str], fits: Sequence[bool]) -> bytes:
        """Keeps each event's opening styling, and replaces braces and backslashes, which would be read as styling."""
        for event, line, translation in zip(self.events, self.lines, translations, strict=True):
            if translation != line.source and (opening := _OPENING.match(event.text)):
                event.text = opening[0] + translation.translate(str.maketrans("{}\\", "()/"))
        return self.file.to_string(self.dialect).encode()
