"""Painting a photo of any size, a tile at a time.

Tiles overlap by nearly all that the network can see, and share one field of noise, so they meet without a seam.
The only step that looks at the whole photo is style attention's normalisation: all tiles get the same moments for it.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise, product, starmap

import numpy as np

from txst.style.inference.engine import MARGIN, Engine
from txst.support.cancelling import stop_if_cancelled

TILE = 1024
CANVAS_TILE = 512  # a network with strokes takes four times the memory for each pixel
HALO = 64
FINISHED_TILE, FINISHED_HALO = 2048, 8  # in pixels of the picture, and of the canvas
RIM = 8  # the overlap when moments are measured, so that an edge between two tiles still counts


def paint(engine: Engine, photo: np.ndarray, embedding: np.ndarray, seed: int, tile: int | None = None) -> np.ndarray:
    """uint8 [H, W, 3] in and out."""
    (height, width), stride = photo.shape[:2], engine.info.stride
    tile = tile or (CANVAS_TILE if engine.info.canvas else TILE)
    rows, columns = padded(height, stride), padded(width, stride)
    noise = (_cached_noise if height * width <= TILE**2 else _noise)(seed, height, width)

    def window(down: slice, across: slice, moments: np.ndarray | None) -> np.ndarray:
        stop_if_cancelled()
        pixels, grain = (_cut(layer, rows[down], columns[across]) for layer in (photo, noise))
        return engine.paint(pixels, embedding, grain, moments, [down.start or 0, across.start or 0])

    def measured(down: tuple[int, int], across: tuple[int, int]) -> np.ndarray:
        stop_if_cancelled()
        return engine.run("moments", _cut(photo, rows[_widened(down, RIM)], columns[_widened(across, RIM)])[None])

    if len(rows) * len(columns) <= (tile + HALO) ** 2:
        return window(slice(None), slice(None), None)[MARGIN : MARGIN + height, MARGIN : MARGIN + width]
    tiles = list(product(_spans(len(rows), stride, tile), _spans(len(columns), stride, tile)))
    moments, canvas = _pooled(list(starmap(measured, tiles))), np.empty((len(rows), len(columns), 3), np.uint8)
    for (top, bottom), (left, right) in tiles:
        above, before = min(top, HALO), min(left, HALO)
        painted = window(_widened((top, bottom), HALO), _widened((left, right), HALO), moments)
        canvas[top:bottom, left:right] = painted[above : above + bottom - top, before : before + right - left]
    return canvas[MARGIN : MARGIN + height, MARGIN : MARGIN + width]


def finish(
    engine: Engine, canvas: np.ndarray, size: tuple[int, int], scale: float, seed: int, tile: int = FINISHED_TILE
) -> np.ndarray:
    """A painted canvas, uint8 [h, w, 3], at `size`, a width and a height. `scale` sets how sharp."""
    height, width = canvas.shape[:2]
    noise = (_cached_noise if 4 * height * width <= TILE**2 else _noise)(seed + 1, 2 * height, 2 * width)

    def parts(pixels: int, side: int) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """Each tile's part of the picture, its part of the canvas, and its pixels' centres on the latter."""
        count = max(math.ceil(pixels / tile), math.ceil(2 * side / TILE))
        for start, stop in pairwise(pixels * part // count for part in range(count + 1)):
            centres = (np.arange(start, stop) + 0.5) * (side / pixels)
            window = _widened((int(centres[0]), int(centres[-1]) + 1), FINISHED_HALO)
            yield slice(start, stop), window, (centres - window.start).astype(np.float32)

    picture = np.empty((size[1], size[0], 3), np.uint8)
    for (top, down, rows), (left, across, columns) in product(parts(size[1], height), parts(size[0], width)):
        stop_if_cancelled()
        grain = noise[2 * down.start : 2 * down.stop, 2 * across.start : 2 * across.stop]
        pixels, scales = canvas[down, across].transpose(2, 0, 1), np.array([scale], np.float32)
        picture[top, left] = engine.run("finish", pixels[None], grain[None, None], rows, columns, scales)[0]
    return picture


def _noise(seed: int, height: int, width: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((height, width), dtype=np.float32)


_cached_noise = lru_cache(maxsize=2)(_noise)  # a folder's photos are mostly of one size


def padded(side: int, stride: int) -> range:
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
    """The means and deviations [2, C] of a whole, from those of its equal parts."""
    means, deviations = np.stack(moments, axis=1)
    return np.stack([means.mean(0), np.sqrt(np.square(deviations).mean(0) + means.var(0))])
