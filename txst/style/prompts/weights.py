"""Weights that are written into a prompt, as in "Monet:9, Munch:1"."""

import re
from collections.abc import Callable

# In free text a colon is punctuation if a space follows it ("still life: 1920") or it is a ratio's ("16:9").
_FREE_TEXT_WITH_WEIGHT = re.compile(r"(?!(.*[\s(])?\d+:\d+$).*:-?\d*[.,]?\d+", re.DOTALL)
_END_OF_A_PART = re.compile(r": ?-?\d{0,9}[.,]?\d{1,9}(?!,?\d)(\s*(?:[,;+&/]|\sand\s|\splus\s)\s*)", re.IGNORECASE)
MAX_CHARACTERS = 2000  # a longer prompt is one text


def split_weight(prompt: str) -> tuple[str, float]:
    text, colon, weight = prompt.rpartition(":")
    try:
        return (text, float(weight.replace(",", "."))) if colon else (prompt, 1.0)
    except ValueError:
        return prompt, 1.0


def weighted_parts(prompt: str, is_free_text: Callable[[str], bool]) -> list[tuple[str, float]]:
    """A part ends where a separator follows its weight."""

    def parsed(part: str) -> tuple[str, float]:
        text, weight = split_weight(part)
        return (part, 1.0) if is_free_text(text) and not _FREE_TEXT_WITH_WEIGHT.fullmatch(part) else (text, weight)

    if ":" not in prompt or len(prompt) > MAX_CHARACTERS:
        return [(prompt, 1.0)]
    parts, start = [], 0
    for end in _END_OF_A_PART.finditer(prompt):
        if (found := parsed(part := prompt[start : end.start(1)]))[0] != part:
            parts.append(found)
            start = end.end()
    return [*parts, parsed(prompt[start:])] if prompt[start:].strip() or not parts else parts
