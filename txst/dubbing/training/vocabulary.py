"""Making a tokenizer able to write the target language, and to read the screen tags."""

import json
import unicodedata
from collections import Counter
from collections.abc import Sequence

import torch

from txst.dubbing.lines import evenly_spaced
from txst.dubbing.model.translator import Translator
from txst.errors import UserError

TAGS = {"<ON>": "on", "<OFF>": "off", "<MIX>": "mixed"}
MAX_NEW_CHARACTERS = 5000
CHECKED_LINES = 10_000
_UPRIGHT = {"¿": "?", "¡": "!"}


def extend(translator: Translator, targets: Sequence[str], min_survival: float) -> str:
    """Adds the missing characters and the screen tags, and returns a one-line summary."""
    sample = evenly_spaced(targets, CHECKED_LINES)
    before, added = survival(translator, sample), add_missing_characters(translator, targets)
    translator.tokenizer.add_tokens(list(TAGS), special_tokens=True)
    _init_embeddings(translator, list(TAGS), list(TAGS.values()), from_unknown=False)
    if (after := survival(translator, sample)) < min_survival:
        raise UserError(
            f"Only {after:.1%} of the target lines survive the extended tokenizer of {translator.base.name}. "
            "Choose a base.name that knows the language, or lower base.min_survival."
        )
    summary = f"{after:.1%} of lines survive the tokenizer"
    return f"{summary}, {before:.1%} before {len(added)} new characters" if added else summary


def survival(translator: Translator, sentences: Sequence[str]) -> float:
    """The share that come back from the tokenizer as they went in, apart from forms that Unicode calls equivalent."""
    back = translator.decode(translator.tokenizer(text_target=list(sentences))["input_ids"])
    return sum(_normal(before) == _normal(after) for before, after in zip(sentences, back, strict=True)) / len(back)


def add_missing_characters(translator: Translator, sentences: Sequence[str]) -> list[str]:
    tokenizer = translator.tokenizer
    counts = Counter(character for sentence in sentences for character in _normal(sentence) if character != " ")
    ids = {character: tokenizer(text_target=character)["input_ids"] for character, _ in counts.most_common()}
    missing = [character for character in ids if tokenizer.unk_token_id in ids[character]][:MAX_NEW_CHARACTERS]
    related = [_UPRIGHT.get(character, unicodedata.normalize("NFD", character)[0]) for character in missing]
    state = json.loads(tokenizer.backend_tokenizer.to_str()) if hasattr(tokenizer, "backend_tokenizer") else None
    if missing and state and state["model"]["type"] == "Unigram":
        # As an added token, a letter would split its word in three, and "niño" would come back as "ni ñ o".
        pieces = state["model"]["vocab"]
        rarest, known = min(score for _, score in pieces), len(pieces)
        pieces += [[token["content"], 0.0] for token in state["added_tokens"] if token["id"] >= known]
        pieces += [[character, rarest] for character in missing]
        tokenizer.backend_tokenizer.model = type(tokenizer.backend_tokenizer).from_str(json.dumps(state)).model
    elif missing and state and state["model"]["type"] == "BPE":
        vocabulary = state["model"]["vocab"]
        vocabulary |= {token["content"]: token["id"] for token in state["added_tokens"]}
        vocabulary |= {character: place for place, character in enumerate(missing, max(vocabulary.values()) + 1)}
        tokenizer.backend_tokenizer.model = type(tokenizer.backend_tokenizer).from_str(json.dumps(state)).model
    else:
        tokenizer.add_tokens(missing)  # see `keep_words_whole`
    # The pretrained model writes the unknown token in place of such a letter, so new tokens start from its embedding.
    _init_embeddings(translator, missing, related, from_unknown=True)
    return missing


@torch.no_grad()
def _init_embeddings(
    translator: Translator, tokens: Sequence[str], related: Sequence[str], *, from_unknown: bool
) -> None:
    model, tokenizer = translator.model, translator.tokenizer
    places = [tokenizer.convert_tokens_to_ids(token) for token in tokens]
    if max(places, default=0) >= model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(max(places) + 1, mean_resizing=False)
    for table in (model.get_input_embeddings().weight, model.get_output_embeddings().weight):
        for place, text in zip(places, related, strict=True):
            row = table[tokenizer(text, add_special_tokens=False)["input_ids"][-1]]
            table[place] = table[tokenizer.unk_token_id].lerp(row, 0.2) if from_unknown else row


def _normal(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())
