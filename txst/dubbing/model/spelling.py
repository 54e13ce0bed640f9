"""The words of a system's training lines, so that rescoring does not reach a length by misspelling one."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Self

WORDS_FILE = "words.txt"  # beside the system's weights


class Spelling:
    def __init__(self, texts: Iterable[str]) -> None:
        self.known = {word for text in texts for word in _words(text)}

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls([(folder / WORDS_FILE).read_text(encoding="utf-8")])

    def write(self, folder: Path) -> None:
        (folder / WORDS_FILE).write_text("\n".join(sorted(self.known)), encoding="utf-8")

    def without_misspelt(self, candidates: Sequence[str]) -> list[str]:
        """Drops candidates that respell a known word of the first (the model's best) into an unknown one."""
        best = _words(candidates[0])

        def misspells(words: set[str]) -> bool:
            replaced = (best - words) & self.known
            return any(get_close_matches(word, replaced) for word in words - best - self.known)

        return [candidate for candidate in candidates if not misspells(_words(candidate))]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
