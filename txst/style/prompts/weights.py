"""Weights that are written into a prompt, as in "Monet:9, Munch:1"."""

import re
from collections.abc import Callable

MAX_PROMPT_CHARACTERS = 10_000  # far more than CLIP reads; it bounds the time and memory that one prompt can take

# In free text a colon is punctuation if a space follows it ("still life: 1920") or it is part of a ratio ("16:9").
_FREE_TEXT_WITH_WEIGHT = re.compile(r"(?!(.*[\s(])?\d+:\d+$).*:-?(\d*[.,])?\d+", re.DOTALL)
_END_OF_A_PART = re.compile(r": ?-?\d{0,9}[.,]?\d{1,9}(?!,?\d)(\s*(?:[,;+&/]|\sand\s|\splus\s)\s*)", re.IGNORECASE)


def split_weight(prompt: str) -> tuple[str, float]:
    text, colon, weight = prompt.rpartition(":")
    try:
        return (text, float(weight.replace(",", "."))) if colon else (prompt, 1.0)
    except ValueError:
        return prompt, 1.0


def weighted_parts(prompt: str, is_free_text: Callable[[str], bool]) -> list[tuple[str, float]]:
    """(text, weight) of each part. A part ends where a separator follows its weight."""
    if ":" not in prompt or len(prompt) > MAX_PROMPT_CHARACTERS:
        return [(prompt, 1.0)]
    parts, start, in_free_text = [], 0, False
    for end in _END_OF_A_PART.finditer(prompt):
        part = prompt[start : end.start(1)]
        text, weight = split_weight(part)
        # Free text stays free text as it grows. Asking again at each colon would take quadratic time.
        if _FREE_TEXT_WITH_WEIGHT.fullmatch(part) or not (in_free_text := in_free_text or is_free_text(text)):
            parts.append((text, weight))
            start, in_free_text = end.end(), False
    if (rest := prompt[start:]).strip():
        text, weight = split_weight(rest)
        parts.append(
            (text, weight) if _FREE_TEXT_WITH_WEIGHT.fullmatch(rest) or not is_free_text(text) else (rest, 1.0)
        )
    return parts
