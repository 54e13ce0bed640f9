"""A tiny Marian translator with random weights, whose tokenizer is fitted to the dubbing sample."""

import json

import sentencepiece
import torch
from transformers import MarianConfig, MarianMTModel, MarianTokenizer

from txst.dubbing.data import sample


def write_marian(folder):
    folder.mkdir()
    sample.write_sample(folder / "text.csv")
    sentencepiece.SentencePieceTrainer.train(
        input=folder / "text.csv", model_prefix=folder / "pieces", vocab_size=110, character_coverage=1, minloglevel=2
    )
    pieces = sentencepiece.SentencePieceProcessor(model := str(folder / "pieces.model"))
    names = [*map(pieces.id_to_piece, range(len(pieces))), "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({name: place for place, name in enumerate(names)}))
    MarianTokenizer(model, model, str(folder / "vocab.json")).save_pretrained(folder)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 64}
    config = MarianConfig(
        vocab_size=111,
        d_model=32,
        pad_token_id=110,
        decoder_start_token_id=110,
        eos_token_id=2,
        forced_eos_token_id=2,
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()},
    )
    torch.manual_seed(0)
    MarianMTModel(config).save_pretrained(folder)
    return str(folder)
