"""Embedding paintings and texts for an open model, with a cache keyed by content."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional as F

from txst.data.shards import Sample
from txst.files import replacing
from txst.images import whole_picture
from txst.model.encoder import Encoder, statistics
from txst.model.motifs import motifs
from txst.model.pixels import COLOUR_MOMENTS, colour_moments, to_tensor
from txst.model.towers import Towers
from txst.progress import Progress, no_progress

TEXTS_AT_ONCE = 32


class PaintingFeatures(NamedTuple):
    pictures: Tensor  # [N, E], CLIP's unit embeddings
    statistics: Tensor  # [N, S], the encoder's
    colours: Tensor  # [N, COLOUR_MOMENTS]


class Embedder:
    """Works in fp32. A batch's make-up can change the rounding, so what shares a batch also shares a cache entry."""

    def __init__(self, towers: Towers, encoder: Encoder, wordings: Sequence[str], cache: Path | None) -> None:
        self.towers, self.encoder, self.wordings, self.cache = towers, encoder, wordings, cache
        self._stored = load_file(cache) if cache and cache.exists() else {}
        self._used: dict[str, Tensor] = {}
        # Every key includes a probe's features, so that other weights or another processor miss the cache.
        probe = whole_picture(Image.radial_gradient("L").convert("RGB"), towers.side)
        self._models = self._see(probe).numpy().tobytes() + self._read(["a probe"]).numpy().tobytes()

    def paintings(self, samples: Sequence[Sample], progress: Progress = no_progress) -> PaintingFeatures:
        rows = []
        for sample in samples:
            pixels = whole_picture(sample.image(), self.towers.side)
            rows.append(self._cached(pixels.tobytes(), self._see, pixels))
            progress(len(rows), len(samples))
        widths = self.towers.dimensions, 2 * sum(self.encoder.channels.values()), COLOUR_MOMENTS
        return PaintingFeatures(*torch.stack(rows).split(widths, dim=1))

    def under_motifs(self, photos: Sequence[Sample]) -> tuple[Tensor, Tensor]:
        """The photos' mean CLIP embedding [E], and the same with each motif laid over them [MOTIFS, E]."""
        side, rows = self.towers.side, []
        shades = F.interpolate(motifs()[:, None], side, mode="bilinear").permute(0, 2, 3, 1).numpy()
        for photo in photos:
            plain = whole_picture(photo.image(), side)
            views = [plain, *np.clip(0.7 * plain + 38 - 43 * shades, 0, 255).astype(np.uint8)]
            rows.append(torch.stack([self._cached(view.tobytes(), self._see, view) for view in views]))
        means = torch.stack(rows).mean(0)[:, : self.towers.dimensions]
        return means[0], means[1:]

    def texts(self, texts: Sequence[str], at_once: int = TEXTS_AT_ONCE) -> Tensor:
        """Unit embeddings [N, E], each the mean over the wordings."""
        batches = [texts[start : start + at_once] for start in range(0, len(texts), at_once)]
        rows = [self._cached(repr(list(batch)).encode(), self._read, batch) for batch in batches]
        return torch.cat(rows) if rows else torch.zeros(0, self.towers.dimensions)

    def save(self) -> None:
        """Only what this run used is kept, so a removed painting leaves the cache too."""
        if self.cache:
            with replacing(self.cache) as partial:
                save_file(self._used, partial)

    def _cached(self, content: bytes, embed: Callable[..., Tensor], item: object) -> Tensor:
        key = hashlib.sha256(self._models + content).hexdigest()
        if key not in self._used:
            self._used[key] = self._stored[key] if key in self._stored else embed(item)
        return self._used[key]

    @torch.no_grad()
    def _see(self, pixels: np.ndarray) -> Tensor:
        view = to_tensor([pixels]).to(self.towers.mean.device)
        return torch.cat([self.towers.image(view), statistics(self.encoder(view)), colour_moments(view)], 1)[0].cpu()

    @torch.no_grad()
    def _read(self, texts: Sequence[str]) -> Tensor:
        tokens = self.towers.tokenize([wording.format(text) for text in texts for wording in self.wordings])
        return F.normalize(self.towers.text(tokens).view(len(texts), len(self.wordings), -1).mean(1), dim=1).cpu()
