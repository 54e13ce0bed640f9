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

from txst.style.curation.shards import Sample, map_batches, map_images
from txst.style.images import whole_picture
from txst.style.methods.open.patch_clip import PatchClip
from txst.style.methods.open.signatures import from_afar, in_grey
from txst.style.model.encoder import Encoder, statistics
from txst.style.model.marks import ruled
from txst.style.model.motifs import motifs
from txst.style.model.pixels import COLOUR_MOMENTS, colour_moments, to_tensor
from txst.style.model.towers import Towers
from txst.style.model.treatments import under_each_treatment
from txst.style.training.crops import at_short_side, random_crop
from txst.support.progress import Progress
from txst.trainer.feature_cache import read_features, write_features
from txst.trainer.hardware import Hardware

TEXTS_AT_ONCE = 32
PICTURES_AT_ONCE = 12


class PaintingFeatures(NamedTuple):
    pictures: Tensor  # [N, E], CLIP's unit embeddings
    statistics: Tensor  # [N, S], the encoder's
    colours: Tensor  # [N, COLOUR_MOMENTS]


class Embedder:
    """Rounding depends on the rest of a batch, so a batch is cached as one entry. No batch spans two styles."""

    def __init__(
        self, towers: Towers, encoder: Encoder, wordings: Sequence[str], cache: Path | None, hardware: Hardware
    ) -> None:
        self.towers, self.encoder, self.wordings, self.cache = towers, encoder, wordings, cache
        self.hardware = hardware
        self._stored = read_features(cache) if cache else {}
        self._used: dict[str, Tensor] = {}
        # Every key includes a probe's features, so that other weights or another processor miss the cache.
        probe = whole_picture(Image.radial_gradient("L").convert("RGB"), towers.side)
        probed = self._embed_pictures(probe[None]), self._embed_texts(["a probe"])
        self._models = b"".join(features.numpy().tobytes() for features in probed)

    def paintings(self, styles: Sequence[Sequence[Sample]], progress: Progress) -> PaintingFeatures:
        def embedded(images: list[Image.Image]) -> Tensor:
            return self._pictures(np.stack([whole_picture(image, self.towers.side) for image in images]))

        rows = map_batches([batch for samples in styles for batch in _batches(samples)], embedded, progress)
        widths = self.towers.dimensions, 2 * sum(self.encoder.channels.values()), COLOUR_MOMENTS
        return PaintingFeatures(*torch.cat(rows).split(widths, dim=1))

    def crops(self, samples: Sequence[Sample], short_side: int, size: int, clip: PatchClip) -> tuple[Tensor, Tensor]:
        """The encoder's and CLIP's features of two crops of each sample, in the views that stage 2's losses take."""

        @torch.no_grad()
        def embed(pixels: np.ndarray) -> Tensor:
            turns = torch.arange(len(pixels), device=self.hardware.device)
            seen = in_grey(to_tensor(pixels).to(self.hardware.device), turns % 2 == 0)
            small = from_afar(F.interpolate(seen, clip.side, mode="bilinear"), turns % 4 < 2)
            with self.hardware.autocast():
                return torch.cat([statistics(self.encoder(seen)), clip(small)[1]], dim=1).cpu()

        def embedded(images: list[Image.Image]) -> Tensor:
            rng = np.random.default_rng(0)
            scaled = [at_short_side(image, short_side) for image in images]
            pixels = np.stack([random_crop(whole, size, rng) for whole in scaled for _ in range(2)])
            return self._cached(b"crops for %d" % clip.side + pixels.tobytes(), embed, pixels)

        rows, width = torch.cat(map_batches(_batches(samples), embedded)), 2 * sum(self.encoder.channels.values())
        return rows[:, :width], rows[:, width:]

    def under_motifs(self, photos: Sequence[Sample], *, strokes: bool) -> tuple[Tensor, Tensor]:
        """The photos' mean CLIP embedding [E], and the same under each motif [motifs, E]."""
        side, rows = self.towers.side, []
        for seed, plain in enumerate(map_images(photos, lambda image: whole_picture(image, side))):
            if strokes:
                noise = torch.randn(1, 1, side, side, generator=torch.Generator().manual_seed(seed))
                views = 255 * under_each_treatment(to_tensor([plain]), noise).permute(0, 2, 3, 1).numpy()
            else:
                shades = F.interpolate(motifs()[:, None], side, mode="bilinear").permute(0, 2, 3, 1).numpy()
                views = np.clip(0.7 * plain + 38 - 43 * shades, 0, 255)
            rows.append(self._pictures(np.stack([plain, *views.astype(np.uint8)])))
        means = torch.stack(rows).mean(0)[:, : self.towers.dimensions]
        return means[0], means[1:]

    @torch.no_grad()
    def ruled_patterns(self) -> Tensor:
        """The encoder's statistics of each ruled pattern, with no photo under it."""
        blank = torch.zeros(1, 1, self.towers.side, self.towers.side, device=self.hardware.device)
        patterns = torch.cat(list(ruled(blank, blank.new_zeros(2)).values()))
        return statistics(self.encoder((1.2 * patterns).sigmoid().expand(-1, 3, -1, -1))).cpu()

    def texts(self, texts: Sequence[str], at_once: int = TEXTS_AT_ONCE) -> Tensor:
        """Unit embeddings [N, E], each the mean over the wordings."""
        batches = [texts[start : start + at_once] for start in range(0, len(texts), at_once)]
        rows = [self._cached(repr(list(batch)).encode(), self._embed_texts, batch) for batch in batches]
        return torch.cat(rows)

    def save(self) -> None:
        """Writes the cache. Only what this run used is kept, so a removed painting leaves the cache too."""
        if self.cache:
            write_features(self.cache, {key: values.contiguous().numpy() for key, values in self._used.items()})

    def _pictures(self, pixels: np.ndarray) -> Tensor:
        return self._cached(pixels.tobytes(), self._embed_pictures, pixels)

    def _cached(self, content: bytes, embed: Callable[..., Tensor], item: object) -> Tensor:
        key = hashlib.sha256(self._models + content).hexdigest()
        if key not in self._used:
            self._used[key] = torch.tensor(self._stored[key]) if key in self._stored else embed(item)
        return self._used[key]

    @torch.no_grad()
    def _embed_pictures(self, pixels: np.ndarray) -> Tensor:
        view = to_tensor(pixels).to(self.hardware.device)
        with self.hardware.autocast():
            return torch.cat([self.towers.image(view), statistics(self.encoder(view)), colour_moments(view)], 1).cpu()

    @torch.no_grad()
    def _embed_texts(self, texts: Sequence[str]) -> Tensor:
        tokens = self.towers.tokenize([wording.format(text) for text in texts for wording in self.wordings])
        return F.normalize(self.towers.text(tokens).view(len(texts), len(self.wordings), -1).mean(1), dim=1).cpu()


def _batches(samples: Sequence[Sample]) -> list[Sequence[Sample]]:
    return [samples[start : start + PICTURES_AT_ONCE] for start in range(0, len(samples), PICTURES_AT_ONCE)]
