"""A Hugging Face translation model with its tokenizer."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from txst.dubbing.config import Base
from txst.dubbing.languages import Languages, name_of
from txst.dubbing.lines import Line, plain
from txst.dubbing.model.tokenizing import decoded, keep_words_whole, language_code, reserve_language_tokens
from txst.trainer.pretrained import hub_source, loading, transformers_model

MAX_TOKENS = 400


def model_input(line: Line, weights: str) -> str:
    return {"ft-3tags": line.with_line_tag, "ft-2tags": line.with_span_tags}.get(weights, line.source)


class Translator:
    def __init__(self, model: Any, tokenizer: Any, base: Base, languages: Languages) -> None:
        self.model, self.tokenizer, self.base = model.eval(), tokenizer, base
        # T5 needs a task prefix, and a multilingual model needs language codes.
        task = f"translate {name_of(languages.source)} to {name_of(languages.target)}: "
        default_prefix = task if model.config.model_type.endswith("t5") else ""
        self.prefix = default_prefix if base.prefix is None else base.prefix
        self.target_code = language_code(tokenizer, languages.target, base.target_code, "base.target_code")
        if source_code := language_code(tokenizer, languages.source, base.source_code, "base.source_code"):
            tokenizer.src_lang = source_code
        if self.target_code:
            tokenizer.tgt_lang = self.target_code
        reserve_language_tokens(tokenizer)
        keep_words_whole(tokenizer)

    @classmethod
    def load(cls, base: Base, languages: Languages, folder: Path | None = None) -> Self:
        """The base model by its name, or a stored one."""
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        with loading("base.name", name := str(folder or base.name)):
            model, source = transformers_model(AutoModelForSeq2SeqLM, name, dtype=torch.float32), hub_source(name)
            return cls(model, AutoTokenizer.from_pretrained(source.name, revision=source.revision), base, languages)

    def save(self, folder: Path) -> None:
        """In 16 bits, since a version holds four models."""
        copy.deepcopy(self.model).cpu().half().save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def encode(self, texts: Sequence[str], targets: Sequence[str] | None = None) -> dict[str, Tensor]:
        options = {"padding": True, "truncation": True, "max_length": MAX_TOKENS, "return_tensors": "pt"}
        encoded = self.tokenizer([self.prefix + text for text in texts], **options)
        batch = {name: encoded[name] for name in ("input_ids", "attention_mask")}
        if targets is not None:
            labels = self.tokenizer(text_target=list(targets), **options)
            batch["labels"] = labels["input_ids"].masked_fill(labels["attention_mask"] == 0, -100)
        return batch

    def decode(self, tokens: Any) -> list[str]:
        return [plain(text) for text in decoded(self.tokenizer, tokens)]
