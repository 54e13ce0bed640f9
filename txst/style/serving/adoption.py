"""Where adopted prompts go in params.yaml. No prompt may be both trained on and held out."""

from collections.abc import Sequence

from txst.data.names import fold
from txst.errors import UserError
from txst.style import vocabulary
from txst.style.config import Params
from txst.support.console import printable


def adopted_settings(params: Params, train: Sequence[str], test: Sequence[str]) -> dict[str, list[str]]:
    """The settings that change. Texts that differ only in case, accents, punctuation or an article are one prompt."""
    if train and params.is_unused("align.descriptions"):
        raise UserError(f"The {params.method} method trains on no descriptions. Set profile to open in params.yaml.")
    if test and not (params.clip.pretrained and params.evaluate.text_judge):
        raise UserError("Test prompts need a model that takes free text, and an evaluate.text_judge to score them.")
    descriptions, prompts = _extended(params.align.descriptions, train), _extended(params.evaluate.prompts, test)
    held_out = set(map(_key, prompts))
    trained = set(map(_key, vocabulary.descriptions(descriptions, built_in=params.align.vocabulary)))
    if text := next((text for text in train if _key(text) in held_out), None):
        raise UserError(
            f'"{printable(text)}" is a held-out test prompt, so it cannot be trained on. Leave it out, or take it out '
            "of evaluate.prompts first."
        )
    if text := next((text for text in test if _key(text) in trained), None):
        raise UserError(f'"{printable(text)}" is trained on, so it cannot be held out. Give it with --train instead.')
    changes = {"align.descriptions": descriptions} if len(descriptions) > len(params.align.descriptions) else {}
    return changes | ({"evaluate.prompts": prompts} if len(prompts) > len(params.evaluate.prompts) else {})


def _extended(present: Sequence[str], added: Sequence[str]) -> list[str]:
    texts = list(present)
    for text in added:
        texts += [] if _key(text) in map(_key, texts) else [text]
    return texts


def _key(text: str) -> str:
    first, _, rest = (key := fold(text)).partition(" ")
    return rest if rest and first in ("a", "an", "the") else key
