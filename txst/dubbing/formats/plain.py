"""Text with a line of dialogue on each line. After a tab comes its translation, as in Tatoeba's files."""

import re
from collections.abc import Sequence
from dataclasses import replace

from txst.dubbing.formats.times import is_clock_time
from txst.dubbing.lines import Line, parse_line, plain
from txst.errors import UserError


def split_lines(text: str) -> list[str]:
    """Splits at line ends only. str.splitlines also splits at characters that a line may contain."""
    rows = re.split(r"\r\n|\r|\n", text)
    return rows if rows[-1] else rows[:-1]


def refuse_times(name: str, text: str) -> None:
    """Subtitles and transcripts are often saved as .txt, and their times would be translated."""
    rows = [(number, row) for number, row in enumerate(split_lines(text[: 2**16]), start=1) if row.strip()]
    timed = [number for number, row in rows if is_clock_time(row[:100])]
    if len(timed) > max(1, len(rows) / 5):
        raise UserError(
            f"{name}:{timed[0]}: this is a time, and plain text holds only dialogue. "
            "If the file is subtitles, end its name in their format, such as .srt."
        )


class Plain:
    def __init__(self, name: str, text: str) -> None:
        self.rows, self.numbers = split_lines(text), []
        self.lines: list[Line] = []
        for number, row in enumerate(self.rows):
            source, target, *_ = *row.split("\t"), ""
            if plain(row):
                self.lines.append(replace(parse_line(source, place=f"{name}:{number + 1}"), target=plain(target)))
                self.numbers.append(number)

    def written(self, translations: Sequence[str], fits: Sequence[bool]) -> bytes:
        rows = list(self.rows)
        for number, translation in zip(self.numbers, translations, strict=True):
            rows[number] = f"{rows[number]}\t{translation}" if "\t" in rows[number] else translation
        return "".join(f"{row}\n" for row in rows).encode()
