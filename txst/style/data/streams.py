"""Random crops for training. Every draw depends only on (seed, step, place in the batch), so a run repeats exactly."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pic_scale

from txst.style.data.shards import Sample
from txst.style.images import scaled_size

CACHE_BYTES = 2**30


class Cropper:
    """Keeps recently decoded images, because on a CPU decoding takes its time from training."""

    def __init__(self, short_side: int, size: int) -> None:
        self.size = size
        typical_bytes = 3 * short_side * short_side * 4 // 3
        self._pixels = lru_cache(CACHE_BYTES // typical_bytes)(lambda sample: _decoded(sample, short_side))

    def draw(self, samples: Sequence[Sample], rng: np.random.Generator) -> np.ndarray:
        """A crop [size, size, 3] of one of `samples`, mirrored half the time."""
        pixels = self._pixels(samples[int(rng.integers(len(samples)))])
        top, left = (rng.integers(side - self.size + 1) for side in pixels.shape[:2])
        crop = pixels[top : top + self.size, left : left + self.size]
        return crop[:, ::-1] if rng.random() < 0.5 else crop


def _decoded(sample: Sample, short_side: int) -> np.ndarray:
    """Pillow's bicubic filter, with SIMD: Pillow's own would take longer than the decoding."""
    image = sample.image()
    return np.asarray(pic_scale.resize(image, scaled_size(image.size, short_side), pic_scale.Resampling.CATMULL_ROM))


def sample_rng(seed: int, step: int, place: int) -> np.random.Generator:
    """Each sample has its own, so that a rank decodes only its part of a batch."""
    return np.random.default_rng([seed, step, place + 1])  # NumPy would pass over a last 0, and repeat [seed, step]


def draw_styles(styles: Sequence[int], count: int, rng: np.random.Generator) -> list[int]:
    """`count` styles, each equally likely however many paintings it has; repeats only if there are too few."""
    drawn = rng.choice(len(styles), min(count, len(styles)), replace=False)
    return [styles[drawn[index % len(drawn)]] for index in range(count)]
