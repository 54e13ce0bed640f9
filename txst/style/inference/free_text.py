"""How an open model reads a text: as the names of trained styles, or else whole, by the text tower."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from txst.errors import UserError
from txst.style.images import SUFFIXES
from txst.style.inference.engine import ModelInfo, PromptTowers
from txst.style.prompts.names import NameReader
from txst.style.prompts.weights import MAX_PROMPT_CHARACTERS

CACHED_TEXTS = 512
QUOTED_CHARACTERS = 160
MOST_SUGGESTIONS = 5
LIKE_A_WEIGHT = re.compile(r"(?<!\d): ?\d?\d(\.\d+)? ?($|[,;+&])")
LIKE_A_FILE = re.compile(rf"\w({'|'.join(map(re.escape, sorted(SUFFIXES)))})$", re.IGNORECASE)


class Reading(NamedTuple):
    named: list[int]  # the trained styles that the prompt asks for, if it is only names
    text: str  # what the text tower reads otherwise
    remarks: list[str]


class FreeText:
    def __init__(self, info: ModelInfo, towers: PromptTowers, names: NameReader) -> None:
        self._info, self._towers, self._names = info, towers, names
        self._reading, self._embedding = lru_cache(CACHED_TEXTS)(self._read), lru_cache(CACHED_TEXTS)(self._embed)

    def embeddings(self, prompt: str) -> list[np.ndarray]:
        """One for each style that the prompt names, or the one of its text."""
        reading = self._reading(prompt)
        return [self._info.embedding(place) for place in reading.named] or [self._embedding(reading.text)]

    def is_free(self, prompt: str) -> bool:
        return not self._names.named(prompt)

    def remarks(self, prompt: str) -> list[str]:
        return self._reading(prompt).remarks

    def _read(self, prompt: str) -> Reading:
        check_length(prompt)
        if all(unicodedata.category(character) in ("Zs", "Zl", "Zp", "Cc", "Cf") for character in prompt):
            example = self._info.styles[0].name
            raise UserError(f'The prompt is empty. Name a style, such as "{example}", or describe one.')
        if named := self._names.named(prompt):
            return Reading(named, prompt, [])
        tokenizer, remarks = self._towers.tokenizer, []
        text, dropped = tokenizer.cut(prompt, self._info.wordings)
        if dropped:
            remarks.append(
                f"The prompt is longer than CLIP's {tokenizer.context_length} tokens. Left out: {quoted(dropped)}."
            )
        elif LIKE_A_FILE.search(prompt):
            remarks.append(f"{quoted(prompt)} was painted from its text. For a painting, give it as the style image.")
        elif LIKE_A_WEIGHT.search(prompt):
            remarks.append(
                f"{quoted(prompt)} was painted from its text, number included. To weight it, use the page's slider or "
                'style_weight, or in a command leave out the space, as in "pop art:2, Monet:1".'
            )
        elif meant := self._names.near_misses(prompt, tokenizer.is_word):
            names = " or ".join(f'"{style.name}"' for style in meant[:MOST_SUGGESTIONS])
            remarks.append(f"{quoted(prompt)} was painted from its text. Did you mean the trained style {names}?")
        return Reading([], text, remarks)

    def _embed(self, text: str) -> np.ndarray:
        worded = [wording.format(text) for wording in self._info.wordings]
        return self._towers.text_prompt(self._towers.tokenizer(worded))


def check_length(prompt: str) -> None:
    if len(prompt) > MAX_PROMPT_CHARACTERS:
        raise UserError(f"A prompt may have at most {MAX_PROMPT_CHARACTERS:,} characters. Shorten it.")


def quoted(text: str) -> str:
    text = " ".join(text.split())
    return f'"{text}"' if len(text) <= QUOTED_CHARACTERS else f'"{text[:QUOTED_CHARACTERS]}…"'
