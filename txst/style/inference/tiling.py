"""Painting a photo of any size, a tile at a time.

Tiles overlap by nearly all that the network can see, and share one field of noise, so they meet without a seam.
The only step that looks at the whole photo is style attention's normalisation: all tiles get the same moments for it.
"""

import math
from functools import lru_cache
from itertools import pairwise, product, starmap

import numpy as np

from txst.cancelling import stop_if_cancelled
from txst.style.inference.engine import MARGIN, Engine

TILE = 1024
HALO = 64
RIM = 8  # the overlap when moments are measured, so that an edge between two tiles still counts


def paint(engine: Engine, photo: np.ndarray, embedding: np.ndarray, seed: int, tile: int = TILE) -> np.ndarray:
    """uint8 [H, W, 3] in and out."""
    (height, width), stride = photo.shape[:2], engine.info.stride
    rows, columns = _padded(height, stride), _padded(width, stride)
    noise = (_kept_noise if height * width <= TILE**2 else _noise)(seed, height, width)

    def window(down: slice, across: slice, moments: np.ndarray | None) -> np.ndarray:
        stop_if_cancelled()
        pixels, grain = (_cut(layer, rows[down], columns[across]) for layer in (photo, noise))
        return engine.paint(pixels, embedding, grain, moments, (down.start or 0, across.start or 0))

    def measured(down: tuple[int, int], across: tuple[int, int]) -> np.ndarray:
        stop_if_cancelled()
        return engine.moments(_cut(photo, rows[_widened(down, RIM)], columns[_widened(across, RIM)]))

    if len(rows) * len(columns) <= (tile + HALO) ** 2:
        return window(slice(None), slice(None), None)[MARGIN : MARGIN + height, MARGIN : MARGIN + width]
    tiles = list(product(_spans(len(rows), stride, tile), _spans(len(columns), stride, tile)))
    moments, canvas = _pooled(list(starmap(measured, tiles))), np.empty((len(rows), len(columns), 3), np.uint8)
    for (top, bottom), (left, right) in tiles:
        above, before = min(top, HALO), min(left, HALO)
        painted = window(_widened((top, bottom), HALO), _widened((left, right), HALO), moments)
        canvas[top:bottom, left:right] = painted[above : above + bottom - top, before : before + right - left]
    return canvas[MARGIN : MARGIN + height, MARGIN : MARGIN + width]


def _noise(seed: int, height: int, width: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((height, width), dtype=np.float32)


_kept_noise = lru_cache(maxsize=1)(_noise)  # a folder's photos are mostly of one size


def _padded(side: int, stride: int) -> range:
    """The places along the padded photo, counted from the photo's own first one."""
    return range(-MARGIN, side + MARGIN + -(side + 2 * MARGIN) % stride)


def _cut(layer: np.ndarray, rows: range, columns: range) -> np.ndarray:
    """Places beyond the layer's edges are mirrored."""
    inside = layer[max(0, rows.start) : rows.stop, max(0, columns.start) : columns.stop]
    beyond = [(0, 0)] * layer.ndim
    for axis, places in enumerate((rows, columns)):
        beyond[axis] = max(0, -places.start), max(0, places.stop - layer.shape[axis])
    return np.pad(inside, beyond, "symmetric")


def _spans(length: int, stride: int, tile: int) -> list[tuple[int, int]]:
    """Equal parts that, with their halos, fit a tile."""
    parts = max(1, math.ceil((length - 2 * HALO) / (tile - 2 * HALO)))
    return list(pairwise([length // stride * part // parts * stride for part in range(parts + 1)]))


def _widened(span: tuple[int, int], by: int) -> slice:
    return slice(max(0, span[0] - by), span[1] + by)


def _pooled(moments: list[np.ndarray]) -> np.ndarray:
    """Of equal parts."""
    means, deviations = np.stack(moments, axis=1)
    return np.stack([means.mean(0), np.sqrt(np.square(deviations).mean(0) + means.var(0))])
