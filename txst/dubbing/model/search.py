"""Beam search: by CTranslate2 on a CPU, and otherwise by transformers.

CTranslate2's wheel needs the cuBLAS of CUDA 12 and torch brings that of 13, so it is not used on a GPU.
Weights are converted when they are loaded, which takes seconds and leaves a version with one copy of them.
"""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ctranslate2
import torch
from ctranslate2.converters.transformers import BartLoader, M2M100Loader, T5Loader
from torch.nn.utils.rnn import pad_sequence

from txst.dubbing.model.translator import MAX_TOKENS, Translator
from txst.support.progress import Progress, no_progress

TOKENS_AT_ONCE = 4000  # input tokens times beams in a batch, which bounds the memory of a search
# CTranslate2's own loader for Marian drops the last token, taking it for the padding, and starts from a zero embedding.
# Neither holds after fine-tuning. BART's loader has the same layers.
LOADERS = {"t5": T5Loader, "marian": BartLoader, "m2m_100": M2M100Loader}

Tokens = list[int]
# From sources, the token that a translation must start with, beams, how many to keep, and the most tokens.
Engine = Callable[[list[Tokens], int | None, int, int, int], list[list[Tokens]]]


class Searcher:
    def __init__(
        self, translator: Translator, device: torch.device, *, int8: bool = False, convert: bool = True
    ) -> None:
        """Takes the model away from `translator`, because converting overwrites its weights."""
        self.translator, model = translator, vars(translator).pop("model")
        # Neither is ever part of a text. A T5 goes on writing the unknown token for letters that were added to it.
        never = [translator.tokenizer.pad_token_id, translator.tokenizer.unk_token_id]
        self.engine: Engine
        if convert and device.type == "cpu" and model.config.model_type in LOADERS:
            self.engine = partial(_by_ctranslate2, _converted(model, translator.tokenizer, int8), never)
        else:
            self.engine = partial(_by_transformers, model.to(device), never)

    def search(self, texts: Sequence[str], beams: int, keep: int, progress: Progress = no_progress) -> list[list[str]]:
        """Each text's `keep` best translations, best first."""
        translator, results = self.translator, dict[str, list[str]]()
        tokens = {text: translator.encode([text])["input_ids"][0].tolist() for text in texts}
        waiting = sorted(tokens, key=lambda text: len(tokens[text]), reverse=True)
        code = translator.tokenizer(text_target="")["input_ids"][0] if translator.target_code else None
        while waiting:
            longest = len(tokens[waiting[0]])
            size = max(1, TOKENS_AT_ONCE // (beams * (longest + 10)))
            group, waiting = waiting[:size], waiting[size:]
            found = self.engine([tokens[text] for text in group], code, beams, keep, min(MAX_TOKENS, 2 * longest + 4))
            results |= zip(group, map(translator.decode, found), strict=True)
            progress(len(results), len(tokens))
        return [results[text] for text in texts]


@torch.no_grad()
def _converted(model: Any, tokenizer: Any, int8: bool) -> ctranslate2.Translator:
    """Its tokens are named by their ids, so added letters, tags and language codes need no care."""
    config = model.config
    config.normalize_before = config.normalize_embedding = False  # Marian's, which BART's loader asks for
    spec = LOADERS[config.model_type]().get_model_spec(model)
    spec.register_source_vocabulary([*map(str, range(model.get_input_embeddings().num_embeddings))])
    spec.register_target_vocabulary([*map(str, range(model.get_output_embeddings().out_features))])
    spec.config.bos_token = spec.config.decoder_start_token = str(config.decoder_start_token_id)
    spec.config.eos_token, spec.config.unk_token = str(tokenizer.eos_token_id), str(tokenizer.unk_token_id)
    spec.validate()
    spec.optimize("int8" if int8 else "float32")
    with tempfile.TemporaryDirectory() as folder:
        spec.save(folder)
        return ctranslate2.Translator(folder, intra_threads=torch.get_num_threads())


def _by_ctranslate2(
    model: Any, never: Tokens, sources: list[Tokens], code: int | None, beams: int, keep: int, most: int
) -> list[list[Tokens]]:
    results = model.translate_batch(
        [[*map(str, source)] for source in sources],
        None if code is None else [[str(code)]] * len(sources),
        beam_size=beams,
        num_hypotheses=keep,
        max_decoding_length=most,
        suppress_sequences=[[str(token)] for token in never],
    )
    return [[[*map(int, tokens)] for tokens in result.hypotheses] for result in results]


@torch.inference_mode()
def _by_transformers(
    model: Any, never: Tokens, sources: list[Tokens], code: int | None, beams: int, keep: int, most: int
) -> list[list[Tokens]]:
    padded = pad_sequence([*map(torch.tensor, sources)], batch_first=True, padding_value=-1).to(model.device)
    found = model.generate(
        input_ids=padded.masked_fill(padded < 0, model.config.pad_token_id),
        attention_mask=(padded >= 0).long(),
        suppress_tokens=never,
        num_beams=beams,
        num_return_sequences=keep,
        do_sample=False,
        early_stopping=beams > 1,
        min_new_tokens=1,
        max_new_tokens=most,
        **({} if code is None else {"forced_bos_token_id": code}),
    )
    return found.view(len(sources), keep, -1).tolist()
