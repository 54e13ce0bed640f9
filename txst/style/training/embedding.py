"""Embedding paintings and texts for an open model, with a cache keyed by content."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from txst.progress import Progress, no_progress
from txst.style.data.shards import Sample, map_images
from txst.style.images import whole_picture
from txst.style.model.encoder import Encoder, statistics
from txst.style.model.motifs import motifs
from txst.style.model.pixels import COLOUR_MOMENTS, colour_moments, to_tensor
from txst.style.model.towers import Towers
from txst.trainer.feature_cache import read_features, write_features

TEXTS_AT_ONCE = 32


class PaintingFeatures(NamedTuple):
    pictures: Tensor  # [N, E], CLIP's unit embeddings
    statistics: Tensor  # [N, S], the encoder's
    colours: Tensor  # [N, COLOUR_MOMENTS]


class Embedder:
    """Works in fp32. Rounding depends on the rest of a batch, so a batch of texts is cached as one entry."""

    def __init__(self, towers: Towers, encoder: Encoder, wordings: Sequence[str], cache: Path | None) -> None:
        self.towers, self.encoder, self.wordings, self.cache = towers, encoder, wordings, cache
        self._stored = read_features(cache) if cache else {}
        self._used: dict[str, Tensor] = {}
        # Every key includes a probe's features, so that other weights or another processor miss the cache.
        probe = whole_picture(Image.radial_gradient("L").convert("RGB"), towers.side)
        self._models = self._embed_picture(probe).numpy().tobytes() + self._embed_texts(["a probe"]).numpy().tobytes()

    def paintings(self, samples: Sequence[Sample], progress: Progress = no_progress) -> PaintingFeatures:
        rows = map_images(samples, lambda image: self._picture(whole_picture(image, self.towers.side)), progress)
        widths = self.towers.dimensions, 2 * sum(self.encoder.channels.values()), COLOUR_MOMENTS
        return PaintingFeatures(*torch.stack(rows).split(widths, dim=1))

    def under_motifs(self, photos: Sequence[Sample]) -> tuple[Tensor, Tensor]:
        """The photos' mean CLIP embedding [E], and the same with each motif laid over them [MOTIFS, E]."""
        side, rows = self.towers.side, []
        shades = F.interpolate(motifs()[:, None], side, mode="bilinear").permute(0, 2, 3, 1).numpy()
        for plain in map_images(photos, lambda image: whole_picture(image, side)):
            views = [plain, *np.clip(0.7 * plain + 38 - 43 * shades, 0, 255).astype(np.uint8)]
            rows.append(torch.stack(list(map(self._picture, views))))
        means = torch.stack(rows).mean(0)[:, : self.towers.dimensions]
        return means[0], means[1:]

    def texts(self, texts: Sequence[str], at_once: int = TEXTS_AT_ONCE) -> Tensor:
        """Unit embeddings [N, E], each the mean over the wordings."""
        batches = [texts[start : start + at_once] for start in range(0, len(texts), at_once)]
        rows = [self._cached(repr(list(batch)).encode(), self._embed_texts, batch) for batch in batches]
        return torch.cat(rows)

    def save(self) -> None:
        """Only what this run used is kept, so a removed painting leaves the cache too."""
        if self.cache:
            write_features(self.cache, {key: values.contiguous().numpy() for key, values in self._used.items()})

    def _picture(self, pixels: np.ndarray) -> Tensor:
        return self._cached(pixels.tobytes(), self._embed_picture, pixels)

    def _cached(self, content: bytes, embed: Callable[..., Tensor], item: object) -> Tensor:
        key = hashlib.sha256(self._models + content).hexdigest()
        if key not in self._used:
            self._used[key] = torch.tensor(self._stored[key]) if key in self._stored else embed(item)
        return self._used[key]

    @torch.no_grad()
    def _embed_picture(self, pixels: np.ndarray) -> Tensor:
        view = to_tensor([pixels]).to(self.towers.mean.device)
        return torch.cat([self.towers.image(view), statistics(self.encoder(view)), colour_moments(view)], 1)[0].cpu()

    @torch.no_grad()
    def _embed_texts(self, texts: Sequence[str]) -> Tensor:
        tokens = self.towers.tokenize([wording.format(text) for text in texts for wording in self.wordings])
        return F.normalize(self.towers.text(tokens).view(len(texts), len(self.wordings), -1).mean(1), dim=1).cpu()
