"""What the tokenizers of Marian, NLLB and M2M100 need beyond their defaults."""

import re
from typing import Any

from txst.dubbing.languages import spellings
from txst.errors import UserError


def language_code(tokenizer: Any, language: str, configured: str | None, setting: str) -> str | None:
    """A multilingual model's code for the language, such as spa_Latn. Without one, it would assume English."""
    special = [token for token in tokenizer.all_special_tokens if re.fullmatch(r"[a-z]{2,3}_[A-Za-z]{2,4}", token)]
    codes = list(getattr(tokenizer, "lang_code_to_id", ())) or special
    if not codes:
        return configured
    wanted, names = configured or language, spellings(language)
    matches = [code for code in codes if (code == configured if configured else code.partition("_")[0] in names)]
    if len(matches) != 1:
        known = ", ".join(matches or [code for code in codes if code[0] == wanted[0]] or codes[:20])
        raise UserError(f'Cannot tell the model\'s code for "{wanted}". Set {setting} to one, such as: {known}.')
    return matches[0]


def reserve_language_tokens(tokenizer: Any) -> None:
    """M2M100's come after its vocabulary. Unless special, they are decoded as text and new tokens take their ids."""
    tokens = [token for token in getattr(tokenizer, "lang_token_to_id", ()) if token not in tokenizer.get_added_vocab()]
    if tokens:
        tokenizer.add_special_tokens({"extra_special_tokens": tokens}, replace_extra_special_tokens=False)


def keep_words_whole(tokenizer: Any) -> None:
    """A SentencePiece tokenizer cuts a text at each added token, and so starts a new word after an added letter.

    Here the text is cut only at the special tokens. SentencePiece gives unknown letters back as they were.
    """
    if hasattr(tokenizer, "backend_tokenizer"):
        return
    usual = tokenizer.tokenize

    def tokenize(text: str, **options: Any) -> list[str]:
        if not (letters := _added_letters(tokenizer)) or letters.isdisjoint(text):
            return usual(text, **options)
        special = "|".join(map(re.escape, sorted(tokenizer.added_tokens_encoder.keys() - letters, key=len)[::-1]))
        tokens = []
        for place, part in enumerate(re.split(f"({special})", text)):
            for piece in [part] if place % 2 else tokenizer._tokenize(part):
                is_unknown = tokenizer.convert_tokens_to_ids(piece) == tokenizer.unk_token_id
                tokens += list(piece) if is_unknown and not place % 2 else [piece]
        return tokens

    tokenizer.tokenize = tokenize


def decoded(tokenizer: Any, rows: Any) -> list[str]:
    if hasattr(tokenizer, "backend_tokenizer") or not _added_letters(tokenizer):
        return tokenizer.batch_decode(rows, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    special = {*tokenizer.all_special_ids, *getattr(tokenizer, "id_to_lang_token", ())}
    kept = ([int(token) for token in row if int(token) not in special] for row in rows)
    return ["".join(tokenizer.convert_ids_to_tokens(ids)).replace("▁", " ") for ids in kept]


def _added_letters(tokenizer: Any) -> set[str]:
    return {token for token in tokenizer.added_tokens_encoder if len(token) == 1}
