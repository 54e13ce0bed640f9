"""CLIP's text and image towers, frozen."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from txst.errors import UserError
from txst.trainer.pretrained import loading, pin_open_clip


class Towers(nn.Module):
    """An open_clip vision transformer and its causal text transformer."""

    mean: Tensor
    std: Tensor

    def __init__(self, clip: Any, tokenizer: Any) -> None:
        super().__init__()
        self.clip, self.tokenizer = clip, tokenizer
        self.dimensions: int = clip.visual.proj.shape[1]
        self.side: int = clip.visual.image_size[0]
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(clip.visual.preprocess_cfg[name]).view(1, 3, 1, 1))
        self.requires_grad_(False).eval()

    def tokenize(self, texts: Sequence[str]) -> Tensor:
        """[N, 77] on the towers' device, padded with zeros. A longer text is cut."""
        return self.tokenizer(list(texts)).to(self.mean.device)

    def text(self, tokens: Tensor) -> Tensor:
        """Padded tokens [N, L] -> unit embeddings [N, E]."""
        clip, ends = self.clip, tokens.argmax(1)  # the end-of-text token has the highest number
        if not torch.jit.is_tracing():
            # Attention is causal, so the padding after a text cannot change its embedding and need not be computed.
            tokens = tokens[:, : int(ends.max()) + 1]
        length = tokens.shape[1]
        x = clip.token_embedding(tokens) + clip.positional_embedding[:length]
        x = clip.transformer(x, attn_mask=clip.attn_mask[:length, :length])
        pooled = clip.ln_final(x[torch.arange(x.shape[0], device=x.device), ends])
        return F.normalize((pooled @ clip.text_projection).float(), dim=-1)

    def image(self, pixels: Tensor) -> Tensor:
        """[N, 3, side, side] in 0..1 -> unit embeddings [N, E]."""
        return F.normalize(self.clip.visual((pixels - self.mean) / self.std).float(), dim=-1)


@cache
def load_towers(name: str, pretrained: str | None) -> Towers:
    """Loaded once in a process, however many models use them."""
    import open_clip

    clip, tokenizer = load_clip(name, pretrained, with_weights=True), open_clip.get_tokenizer(name)
    # `Towers` runs only a native ViT, with a causal text tower on lower-cased BPE tokens.
    if not (
        isinstance(getattr(clip.visual, "proj", None), Tensor)
        and isinstance(getattr(clip, "text_projection", None), Tensor)
        and getattr(clip, "attn_mask", None) is not None
        and clip.text_pool_type == "argmax"
        and type(tokenizer).__name__ == "SimpleTokenizer"
    ):
        raise UserError(f'clip.name must be a ViT with OpenAI\'s text tower, such as ViT-B-32-quickgelu: "{name}".')
    return Towers(clip, tokenizer)


def load_clip(name: str, pretrained: str | None, *, with_weights: bool) -> Any:
    """The open_clip model. Without weights it needs no hub, and is ready to receive stored ones."""
    import open_clip

    # The layers' random start is thrown away, and must not move the caller's random stream.
    with loading("clip.pretrained", f"{name} {pretrained}"), _no_random_weights_warning(), torch.random.fork_rng([]):
        if with_weights and pretrained:
            pin_open_clip(name, pretrained)
        weights = pretrained if with_weights else None
        return open_clip.create_model(name, weights, require_pretrained=with_weights).eval()


@contextmanager
def _no_random_weights_warning() -> Iterator[None]:
    """open_clip warns of random weights even in a model that is about to receive stored ones."""

    def is_wanted(record: logging.LogRecord) -> bool:
        return "initialized randomly" not in record.getMessage()

    (log := logging.getLogger("open_clip.factory")).addFilter(is_wanted)
    try:
        yield
    finally:
        log.removeFilter(is_wanted)
