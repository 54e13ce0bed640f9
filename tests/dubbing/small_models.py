"""Tiny translators of the real architectures, with random weights, and tokenizers fitted to the dubbing sample."""

import json

import sentencepiece
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from txst.dubbing.data import sample

SIZES = {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 64}.items()
}
FAIRSEQ_TOKENS = ["<s>", "<pad>", "</s>", "<unk>"]


def sentence_pieces(folder):
    """The model's file, and its pieces."""
    folder.mkdir()
    sample.write_sample(folder / "text.csv")
    sentencepiece.SentencePieceTrainer.train(
        input=folder / "text.csv", model_prefix=folder / "pieces", vocab_size=110, character_coverage=1, minloglevel=2
    )
    pieces = sentencepiece.SentencePieceProcessor(model := str(folder / "pieces.model"))
    return model, [*map(pieces.id_to_piece, range(len(pieces)))]


def write_vocabulary(folder, names):
    (folder / "vocab.json").write_text(json.dumps({name: place for place, name in enumerate(dict.fromkeys(names))}))
    return str(folder / "vocab.json")


def write_marian(folder):
    model, pieces = sentence_pieces(folder)
    transformers.MarianTokenizer(model, model, write_vocabulary(folder, [*pieces, "<pad>"])).save_pretrained(folder)
    tokens = {"pad_token_id": 110, "decoder_start_token_id": 110, "eos_token_id": 2, "forced_eos_token_id": 2}
    torch.manual_seed(0)
    config = transformers.MarianConfig(vocab_size=111, d_model=32, **tokens, **SIZES)
    transformers.MarianMTModel(config).save_pretrained(folder)
    return str(folder)


def write_m2m100(folder):
    model, pieces = sentence_pieces(folder)
    tokenizer = transformers.M2M100Tokenizer(write_vocabulary(folder, [*FAIRSEQ_TOKENS, *pieces]), model)
    return _with_m2m100_weights(folder, tokenizer, max(tokenizer.lang_code_to_id.values()) + 9)


def write_nllb(folder):
    """NLLB has M2M100's architecture, and a tokenizer of its own."""
    folder.mkdir()
    sample.write_sample(folder / "text.csv")
    (bpe := Tokenizer(models.BPE(unk_token="<unk>"))).pre_tokenizer = pre_tokenizers.Metaspace()
    trainer = trainers.BpeTrainer(vocab_size=150, special_tokens=FAIRSEQ_TOKENS, show_progress=False)
    bpe.train_from_iterator((folder / "text.csv").read_text().splitlines(), trainer)
    fitted = json.loads(bpe.to_str())["model"]
    tokenizer = transformers.NllbTokenizer(vocab=fitted["vocab"], merges=list(map(tuple, fitted["merges"])))
    return _with_m2m100_weights(folder, tokenizer, len(tokenizer) + 2)


def _with_m2m100_weights(folder, tokenizer, rows):
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.M2M100Config(vocab_size=rows, d_model=32, encoder_layerdrop=0, decoder_layerdrop=0, **SIZES)
    transformers.M2M100ForConditionalGeneration(config).save_pretrained(folder)
    return str(folder)
