"""Whether two images are the same picture: a small sketch to find candidates, and a close look to decide."""

import io

import numpy as np
from PIL import Image

THUMBNAIL = 32
FREQUENCIES = 7
SKETCH_BYTES = FREQUENCIES**2 - 1

MIN_DETAIL_MATCH = 0.8  # correlation of fine detail, once aligned
MAX_COLOUR_DISTANCE = 40  # of the mean colours, in 0..255; scans of one painting differ in cast
MAX_CROP = 0.25  # of a side

_places = (np.arange(THUMBNAIL) + 0.5) / THUMBNAIL
_WINDOW = np.sin(np.pi * _places) ** 0.7  # the edges are what a crop changes most
_WAVES = np.cos(np.pi * np.arange(FREQUENCIES)[:, None] * _places) * _WINDOW
# In pictures the lowest frequencies drown the rest, and would make every landscape a candidate for every other.
_EVENING = np.hypot(*np.mgrid[:FREQUENCIES, :FREQUENCIES]) ** 0.8


def thumbnail_of(picture: Image.Image) -> np.ndarray:
    """[32, 32, 3]"""
    small = picture.reduce(max(1, min(picture.size) // (2 * THUMBNAIL)))
    return np.asarray(small.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BOX), dtype=np.float32)


def flags_of(thumbnail: np.ndarray) -> str:
    """What a curator may want to look at. Such images are kept: they are art too."""
    found = {
        "dark": thumbnail.mean() < 30,
        "grey": np.abs(thumbnail - thumbnail[..., 1:2]).mean() < 1.5,
        "flat": (thumbnail - thumbnail.mean((0, 1))).std() < 3,
    }
    return " ".join(flag for flag, applies in found.items() if applies)


def sketch_of(thumbnail: np.ndarray) -> bytes:
    """The broad pattern of light and dark, as a direction of signed bytes."""
    grey = thumbnail.sum(2)
    grey = grey - _WINDOW @ grey @ _WINDOW / _WINDOW.sum() ** 2
    pattern = (_WAVES @ grey @ _WAVES.T * _EVENING).ravel()[1:]
    return (pattern / (np.abs(pattern).max() + 1e-3) * 127).round().astype(np.int8).tobytes()


class CloseLook:
    """One image, prepared for comparing."""

    SIDES = (16, 32, 96)

    def __init__(self, jpeg: bytes) -> None:
        image = Image.open(io.BytesIO(jpeg))
        image.draft("RGB", (self.SIDES[-1], self.SIDES[-1]))
        small = image.resize((self.SIDES[-1], self.SIDES[-1]), Image.Resampling.BILINEAR)
        self.colour = np.asarray(small).mean((0, 1))
        grey = small.convert("L")
        self.levels = [np.asarray(grey.resize((s, s), Image.Resampling.BILINEAR), dtype=np.float32) for s in self.SIDES]

    def matches(self, other: "CloseLook") -> bool:
        """Find the crop that lays one over the other, then ask whether the fine detail agrees everywhere."""
        if np.abs(self.colour - other.colour).max() > MAX_COLOUR_DISTANCE:
            return False
        crop = np.array([1.0, 0.0, 1.0, 0.0])  # scale and shift down, then across; the image spans -1..1
        for mine, theirs, rounds in zip(self.levels, other.levels, (5, 3, 2), strict=True):
            for _ in range(rounds):
                crop += _correction(mine, theirs, crop)
                if np.abs(crop - (1, 0, 1, 0)).max() > MAX_CROP:
                    return False
        fixed, moved, *_ = _overlap(self.levels[-1], other.levels[-1], crop)
        fixed, moved = _detail(fixed), _detail(moved)
        # Frames and mounts agree between different works, so the middle must match by itself too.
        middle = tuple(slice(side // 4, -side // 4) for side in fixed.shape)
        return min(_correlation(fixed, moved), _correlation(fixed[middle], moved[middle])) >= MIN_DETAIL_MATCH


def _overlap(fixed: np.ndarray, moving: np.ndarray, crop: np.ndarray) -> tuple[np.ndarray, ...]:
    """The part of `fixed` that `moving` covers, `moving` resampled on to it, and its rows' and columns' places."""
    side = len(fixed)
    places = (np.arange(side, dtype=np.float32) + 0.5) * 2 / side - 1
    inside, blends = [], []
    for scale, shift in crop.reshape(2, 2).astype(np.float32):
        at = (places * scale + shift + 1) * side / 2 - 0.5
        inside.append((at >= 0) & (at <= side - 1))
        blends.append(np.maximum(0, 1 - np.abs(at[inside[-1], None] - np.arange(side, dtype=np.float32))))
    return fixed[inside[0]][:, inside[1]], blends[0] @ moving @ blends[1].T, places[inside[0], None], places[inside[1]]


def _correction(fixed: np.ndarray, moving: np.ndarray, crop: np.ndarray) -> np.ndarray:
    """One Gauss-Newton step of the crop, with brightness and contrast left free."""
    part, moved, rows, columns = _overlap(fixed, moving, crop)
    down, across = (slope * len(fixed) / 2 for slope in np.gradient(moved))
    terms = np.stack([down * rows, down, across * columns, across, moved - moved.mean(), np.ones_like(moved)])
    terms = terms.reshape(6, -1).astype(np.float64)
    return np.linalg.solve(terms @ terms.T + np.eye(6), terms @ (part - moved).ravel())[:4]


def _detail(grey: np.ndarray) -> np.ndarray:
    """What a light blur keeps and a stronger one removes."""
    light = _blur(grey)
    return light[2:-2, 2:-2] - _blur(_blur(light))


def _blur(grey: np.ndarray) -> np.ndarray:
    rows = grey[:-2] + 2 * grey[1:-1] + grey[2:]
    return (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 16


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Near 0 for images too flat to tell by."""
    floor = 0.002 * first.size
    return float((first * second).sum() / np.sqrt(((first**2).sum() + floor) * ((second**2).sum() + floor)))
