"""The space that text and image prompts share: a pretrained CLIP, or one fitted to the collection."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from txst.style.config import ClipSettings
from txst.style.model.encoder import Encoder
from txst.style.model.motifs import MOTIFS
from txst.style.model.towers import load_clip
from txst.style.names import Style
from txst.trainer.pretrained import hub_source, loading, pinned_folder

PHOTO = Style(name="photo", kind="photos")
LIKENESS_TEMPERATURE = 0.03
PAINTING_SHARE = 0.4  # of a painting's embedding in its prompt, beside that of the nearest styles
TEMPLATES = {
    "artists": ("{}", "a painting by {}", "in the style of {}", "an artwork by {}"),
    "textures": ("{}", "a {} texture", "a {} pattern", "a {} surface"),
    "photos": ("a photo", "a photograph", "a snapshot", "a picture taken with a camera"),
}


def prompts_for(style: Style) -> list[str]:
    return [template.format(style.name) for template in TEMPLATES[style.kind]]


class ClipSpace(nn.Module):
    """Holds each style's text embedding, so that a known style needs no text model."""

    style_embeddings: Tensor  # [styles, D], unit length
    photo_embedding: Tensor  # [D]

    def __init__(self, settings: ClipSettings, styles: Sequence[Style], dimensions: int) -> None:
        super().__init__()
        self.settings, self.styles, self.dimensions = settings, tuple(styles), dimensions
        self.register_buffer("style_embeddings", torch.zeros(len(styles), dimensions))
        self.register_buffer("photo_embedding", torch.zeros(dimensions))

    def image_features(self, images: Tensor, statistics: Tensor) -> Tensor:
        """Features before the last projection, [B, F], of images with these encoder statistics."""
        raise NotImplementedError

    def project(self, features: Tensor) -> Tensor:
        """[B, F] -> unit embeddings [B, D]."""
        raise NotImplementedError

    def image_prompt(self, embeddings: Tensor, styles: Tensor | None = None) -> Tensor:
        """The prompts [B, D] for images with these embeddings. `styles` [B] are their styles' indices, if known."""
        return embeddings

    @property
    def code_width(self) -> int:
        return self.dimensions

    def code_of(self, prompts: Tensor) -> Tensor:
        """What the network and the critic read of unit prompts: [B, D] -> [B, code_width]."""
        return prompts

    def motif_scores(self, codes: Tensor) -> Tensor:
        """How well each motif suits each code, [B, MOTIFS]. Zero is no opinion."""
        return torch.zeros_like(codes[:, :1]).expand(-1, MOTIFS)


class FittedClip(ClipSpace):
    """Its image tower is the encoder's channel statistics, which training computes anyway."""

    centre: Tensor
    spread: Tensor

    def __init__(self, settings: ClipSettings, styles: Sequence[Style], encoder: Encoder) -> None:
        super().__init__(settings, styles, settings.dimensions)
        width = 2 * sum(encoder.channels.values())
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.projection = nn.Linear(width, settings.dimensions)

    def image_features(self, images: Tensor, statistics: Tensor) -> Tensor:
        return (statistics - self.centre) / self.spread

    def project(self, features: Tensor) -> Tensor:
        return F.normalize(self.projection(features).float(), dim=-1)

    def image_prompt(self, embeddings: Tensor, styles: Tensor | None = None) -> Tensor:
        # A fitted space is only trained at its styles, so a painting's prompt is pulled towards the nearest ones.
        if styles is None:
            nearest = (embeddings @ self.style_embeddings.T / LIKENESS_TEMPERATURE).softmax(1) @ self.style_embeddings
        else:
            nearest = self.style_embeddings[styles]
        return F.normalize(nearest + PAINTING_SHARE * embeddings, dim=-1)


class PretrainedClip(ClipSpace):
    """An open_clip vision transformer with its text tower, both frozen."""

    def __init__(self, settings: ClipSettings, styles: Sequence[Style], *, with_weights: bool) -> None:
        import open_clip

        clip = load_clip(settings.name, settings.pretrained, with_weights=with_weights)
        super().__init__(settings, styles, clip.visual.proj.shape[1])
        self.projection, clip.visual.proj = clip.visual.proj, None
        self.clip, self.tokenize = clip, open_clip.get_tokenizer(settings.name)
        self.requires_grad_(False)

    def image_features(self, images: Tensor, statistics: Tensor) -> Tensor:
        preprocess = self.clip.visual.preprocess_cfg
        mean, std = (images.new_tensor(preprocess[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
        # CLIP was trained on antialiased bicubic resizing, and its embeddings shift with any other.
        resized = F.interpolate(images.float(), preprocess["size"], mode="bicubic", antialias=True)
        return self.clip.visual((resized - mean) / std).float()

    def project(self, features: Tensor) -> Tensor:
        return F.normalize((features @ self.projection).float(), dim=-1)

    @torch.no_grad()
    def embed_text(self, prompts: list[str]) -> Tensor:
        """The mean direction of several wordings, [D]."""
        tokens = self.tokenize(prompts).to(self.projection.device)
        return F.normalize(self.clip.encode_text(tokens, normalize=True).mean(0), dim=0)


@torch.no_grad()
def text_features(name: str, styles: Sequence[Style]) -> Tensor:
    """A fitted space's text tower before its projection, on every template: [styles, templates, F]."""
    from open_clip.hf_model import HFTextEncoder
    from open_clip.tokenizer import HFTokenizer

    with loading("clip.name", name):
        folder = pinned_folder(name)
        tower: Any = HFTextEncoder(folder, output_dim=1, pooler_type="mean_pooler", proj_type="linear").eval()
        source = hub_source(name)
        tokenize = HFTokenizer(source.name, context_length=32, revision=source.revision)
    tower.proj = nn.Identity()
    return torch.stack([tower(tokenize(prompts_for(style))) for style in styles])
