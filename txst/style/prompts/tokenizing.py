"""CLIP's tokenizer, on the `tokenizers` library, so that it needs no torch, open_clip or model hub."""

import html
from collections.abc import Mapping, Sequence
from typing import Self

import ftfy
import numpy as np
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

START, END = "<start_of_text>", "<end_of_text>"
END_OF_WORD = "</w>"
PIECES = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"  # merges never cross from one to the next


class ClipTokenizer:
    def __init__(self, definition: str) -> None:
        """`definition` is the text of a tokenizer.json."""
        self.definition, self._bpe = definition, Tokenizer.from_str(definition)
        self.context_length: int = (self._bpe.truncation or {})["max_length"]
        self._bpe.no_truncation()  # `cut` has to see what lies past the limit

    @classmethod
    def build(cls, vocabulary: Mapping[str, int], merges: Sequence[tuple[str, str]], context_length: int) -> Self:
        bpe = Tokenizer(models.BPE(dict(vocabulary), list(merges), end_of_word_suffix=END_OF_WORD))
        bpe.normalizer = normalizers.Lowercase()
        bpe.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(PIECES), "removed", invert=True),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        )
        marks = [(mark, vocabulary[mark]) for mark in (START, END)]
        bpe.post_processor = processors.TemplateProcessing(single=f"{START} $A {END}", special_tokens=marks)
        bpe.enable_truncation(context_length)
        return cls(bpe.to_str())

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """int64 [N, L], padded with zeros to the longest text and no further."""
        rows = [self._bpe.encode(_cleaned(text)).ids for text in texts]
        rows = [[*row[:-1][: self.context_length - 1], row[-1]] for row in rows]
        length = max(map(len, rows))
        return np.array([row + [0] * (length - len(row)) for row in rows], np.int64)

    def cut(self, text: str, wordings: Sequence[str]) -> tuple[str, str]:
        """The part of `text` that fits CLIP's context in every wording, and the rest."""
        room = self.context_length - self([wording.format(" ") for wording in wordings]).shape[1]
        cleaned = _cleaned(text)
        offsets = self._bpe.encode(cleaned, add_special_tokens=False).offsets
        if len(offsets) <= room:
            return text, ""
        end = offsets[room][0]
        # Half a word means something else, but a script that is written without spaces must be cut within a run.
        if (space := cleaned.rfind(" ", 0, end + 1)) > end // 2:
            end = space
        return cleaned[:end], cleaned[end:].strip()

    def is_word(self, word: str) -> bool:
        """Whether a word is common enough to be one token, which makes the vocabulary a spelling dictionary."""
        return self._bpe.token_to_id(word + END_OF_WORD) is not None


def _cleaned(text: str) -> str:
    """As CLIP's captions were cleaned in training."""
    return " ".join(html.unescape(html.unescape(ftfy.fix_text(text))).split()).lower()
