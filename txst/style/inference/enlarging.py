"""Taking a painted canvas to a photo's size, so that it is crisp in detail and the same when seen whole.

The fine pass sharpens edges by eroding thin lines, which hides some of the subject. So a small trial shows what it
would change, and the canvas is moved the other way first.
"""

import numpy as np
from PIL import Image

from txst.style.inference import tiling
from txst.style.inference.engine import Engine

TRIAL_SCALE = 2  # up to here the fine pass is mild, and needs no correction
GAIN = 1.5  # over 1, because the fine pass also erodes part of the correction
# The decoder gives 2x2 pixels at a time, which leaves a faint grid. This filter removes that period and little else.
NOTCH = np.array([-1, 8, -28, 56, 186, 56, -28, 8, -1], np.float32) / 256


def enlarged(engine: Engine, canvas: np.ndarray, size: tuple[int, int], seed: int) -> np.ndarray:
    """uint8 [h, w, 3] -> uint8 at `size`, which is a width and a height."""
    (height, width), scale = canvas.shape[:2], max(size) / max(canvas.shape[:2])
    if scale > TRIAL_SCALE:
        wanted = _levels(_without_grid(canvas))
        trial = tiling.finish(engine, wanted, (TRIAL_SCALE * width, TRIAL_SCALE * height), scale, seed)
        seen = np.asarray(Image.fromarray(trial).resize((width, height), Image.Resampling.LANCZOS), np.float32)
        canvas = _levels(wanted + GAIN * _without_grid(wanted - seen))
    return tiling.finish(engine, canvas, size, scale, seed)


def _without_grid(pixels: np.ndarray) -> np.ndarray:
    reach, (height, width) = len(NOTCH) // 2, pixels.shape[:2]
    padded = np.pad(pixels.astype(np.float32), ((reach, reach), (reach, reach), (0, 0)), "reflect")
    rows = np.asarray(sum(tap * padded[start : start + height] for start, tap in enumerate(NOTCH)))
    return np.asarray(sum(tap * rows[:, start : start + width] for start, tap in enumerate(NOTCH)))


def _levels(pixels: np.ndarray) -> np.ndarray:
    return (pixels.clip(0, 255) + 0.5).astype(np.uint8)
