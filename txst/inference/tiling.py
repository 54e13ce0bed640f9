"""Painting a photo of any size, a tile at a time.

Tiles overlap by nearly all that the network can see, and share one field of noise, so they meet without a seam.
The only step that looks at the whole photo is style attention's normalisation: all tiles get the same moments for it.
"""

import math
from functools import lru_cache
from itertools import pairwise, product

import numpy as np

from txst.inference.engine import MARGIN, Engine

TILE = 1024
HALO = 64
PROBE = 256  # the side of the crops that a large photo's moments are measured on
PROBES = 16


def paint(engine: Engine, photo: np.ndarray, embedding: np.ndarray, seed: int, tile: int = TILE) -> np.ndarray:
    """uint8 [H, W, 3] in and out."""
    (height, width), stride = photo.shape[:2], engine.repertoire.stride
    rows, columns = _mirrored(height, stride), _mirrored(width, stride)
    noise = (_kept_noise if height * width <= TILE**2 else _noise)(seed, height, width)

    def window(down: slice, across: slice, moments: np.ndarray | None) -> np.ndarray:
        pixels, grain = (_cut(layer, rows[down], columns[across]) for layer in (photo, noise))
        return engine.paint(pixels, embedding, grain, moments)

    if len(rows) * len(columns) <= (tile + HALO) ** 2:
        return window(slice(None), slice(None), None)[MARGIN : MARGIN + height, MARGIN : MARGIN + width]
    moments, canvas = _sampled_moments(engine, photo, rows, columns), np.empty((len(rows), len(columns), 3), np.uint8)
    for (top, bottom), (left, right) in product(_spans(len(rows), stride, tile), _spans(len(columns), stride, tile)):
        above, before = min(top, HALO), min(left, HALO)
        painted = window(slice(top - above, bottom + HALO), slice(left - before, right + HALO), moments)
        canvas[top:bottom, left:right] = painted[above : above + bottom - top, before : before + right - left]
    return canvas[MARGIN : MARGIN + height, MARGIN : MARGIN + width]


def _noise(seed: int, height: int, width: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((height, width), dtype=np.float32)


_kept_noise = lru_cache(maxsize=1)(_noise)  # a folder's photos are mostly of one size


def _mirrored(side: int, stride: int) -> np.ndarray:
    """For each place along the padded photo, its place in the photo."""
    return np.pad(np.arange(side), (MARGIN, MARGIN + -(side + 2 * MARGIN) % stride), mode="symmetric")


def _cut(layer: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    left = columns.min()
    return layer[rows, left : columns.max() + 1].take(columns - left, axis=1)


def _spans(length: int, stride: int, tile: int) -> list[tuple[int, int]]:
    """Equal parts that, with their halos, fit a tile."""
    parts = max(1, math.ceil((length - 2 * HALO) / (tile - 2 * HALO)))
    return list(pairwise([length // stride * part // parts * stride for part in range(parts + 1)]))


def _sampled_moments(engine: Engine, photo: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    down = min(PROBES, max(1, round(math.sqrt(PROBES * len(rows) / len(columns)))))

    def probes(places: np.ndarray, count: int) -> list[np.ndarray]:
        starts = ((np.arange(count) + 0.5) * len(places) / count - PROBE / 2).clip(0, max(0, len(places) - PROBE))
        return [places[start : start + PROBE] for start in starts.astype(int)]

    crops = product(probes(rows, down), probes(columns, PROBES // down))
    means, deviations = np.stack([engine.moments(_cut(photo, *crop)) for crop in crops], axis=1)
    return np.stack([means.mean(0), np.sqrt(np.square(deviations).mean(0) + means.var(0))])
