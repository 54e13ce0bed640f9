"""Random crops for training. Every draw depends only on (seed, step, place in the batch), so a run repeats exactly."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pic_scale
from cachetools import LRUCache
from PIL import Image

from txst.style.curation.shards import Sample
from txst.style.images import scaled_size
from txst.trainer.feeding import decoding_processes

CACHE_BYTES = 2**31  # for all the decoded images of a node, however many ranks and workers it has


class Cropper:
    """Keeps recently decoded images, because on a CPU decoding takes its time from training."""

    def __init__(self, short_side: int, size: int) -> None:
        self.short_side, self.size = short_side, size

    def draw(self, samples: Sequence[Sample], rng: np.random.Generator) -> np.ndarray:
        """A crop [size, size, 3] of one of `samples`, mirrored half the time."""
        return random_crop(self._pixels(samples[int(rng.integers(len(samples)))]), self.size, rng)

    def _pixels(self, sample: Sample) -> np.ndarray:
        recent, key = _recent(decoding_processes()), (sample, self.short_side)
        if (pixels := recent.get(key)) is None:
            recent[key] = pixels = at_short_side(sample.image(), self.short_side)
        return pixels


@cache
def _recent(processes: int) -> LRUCache[tuple[Sample, int], np.ndarray]:
    return LRUCache(CACHE_BYTES // processes, getsizeof=lambda pixels: pixels.nbytes)


def random_crop(pixels: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    top, left = (rng.integers(side - size + 1) for side in pixels.shape[:2])
    crop = pixels[top : top + size, left : left + size]
    return crop[:, ::-1] if rng.random() < 0.5 else crop


def at_short_side(image: Image.Image, short_side: int) -> np.ndarray:
    """Pillow's bicubic filter, with SIMD: Pillow's own would take longer than the decoding."""
    return np.asarray(pic_scale.resize(image, scaled_size(image.size, short_side), pic_scale.Resampling.CATMULL_ROM))


def sample_rng(seed: int, step: int, place: int) -> np.random.Generator:
    """Each sample has its own generator, so that a rank decodes only its part of a batch."""
    return np.random.default_rng([seed, step, place + 1])  # NumPy ignores a last 0, which would repeat [seed, step]


def draw_styles(styles: Sequence[int], count: int, rng: np.random.Generator) -> list[int]:
    """`count` styles, each equally likely however many paintings it has; repeats only if there are too few."""
    drawn = rng.choice(len(styles), min(count, len(styles)), replace=False)
    return [styles[drawn[index % len(drawn)]] for index in range(count)]
