"""Near-duplicate detection: a sketch finds candidates, a coarse match drops most, and a detailed match decides."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

THUMBNAIL = 32
FREQUENCIES = 7
SKETCH_BYTES = FREQUENCIES**2 - 1
COARSE_SIDE = 16

MIN_DETAIL_MATCH = 0.8  # correlation of fine detail, once aligned
MAX_COLOUR_DISTANCE = 40  # of the mean colours, in 0..255; scans of one painting differ in cast
MAX_CROP = 0.25  # of a side

_UNCROPPED = np.array([1.0, 0.0, 1.0, 0.0])  # scale and shift down, then across; an image spans -1..1
_places = (np.arange(THUMBNAIL) + 0.5) / THUMBNAIL
_WINDOW = np.sin(np.pi * _places) ** 0.7  # the edges are what a crop changes most
_WAVES = np.cos(np.pi * np.arange(FREQUENCIES)[:, None] * _places) * _WINDOW
# Whitening: the lowest frequencies dominate a picture, and would make all landscapes candidates for each other.
_WHITENING = np.hypot(*np.mgrid[:FREQUENCIES, :FREQUENCIES]) ** 0.8


def thumbnail_of(picture: Image.Image) -> np.ndarray:
    """[32, 32, 3]"""
    small = picture.reduce(max(1, min(picture.size) // (2 * THUMBNAIL)))
    return np.asarray(small.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BOX), dtype=np.float32)


def flags_of(thumbnail: np.ndarray) -> str:
    """What a curator may want to look at. Such images are kept, because a painting may be meant so."""
    flags = {
        "dark": thumbnail.mean() < 30,
        "grey": np.abs(thumbnail - thumbnail[..., 1:2]).mean() < 1.5,
        "flat": (thumbnail - thumbnail.mean((0, 1))).std() < 3,
    }
    return " ".join(flag for flag, applies in flags.items() if applies)


def sketch_of(thumbnail: np.ndarray) -> bytes:
    """The broad pattern of light and dark, as a direction of SKETCH_BYTES signed bytes; then a grey miniature."""
    grey = thumbnail.sum(2)
    miniature = grey.reshape(COARSE_SIDE, -1, COARSE_SIDE, THUMBNAIL // COARSE_SIDE).mean((1, 3)) / 3
    grey = grey - _WINDOW @ grey @ _WINDOW / _WINDOW.sum() ** 2
    pattern = (_WAVES @ grey @ _WAVES.T * _WHITENING).ravel()[1:]
    direction = pattern / (np.abs(pattern).max() + 1e-3) * 127
    return direction.round().astype(np.int8).tobytes() + miniature.round().astype(np.uint8).tobytes()


def coarse_match(first: Sequence[bytes], second: Sequence[bytes]) -> np.ndarray:
    """For each pair of sketches, the correlation of the miniatures' slopes, once aligned."""
    fixed, moving = (
        np.frombuffer(b"".join(sketch[SKETCH_BYTES:] for sketch in sketches), np.uint8)
        .reshape(-1, COARSE_SIDE, COARSE_SIDE)
        .astype(np.float32)
        for sketches in (first, second)
    )
    crops = np.tile(_UNCROPPED, (len(fixed), 1))
    for _ in range(3):
        crops = (crops + _gauss_newton_step(fixed, moving, crops)).clip(_UNCROPPED - MAX_CROP, _UNCROPPED + MAX_CROP)
    moved, covered = _warp(moving, crops)
    slopes = [np.hstack(np.gradient(grey, axis=(1, 2))) * np.hstack([covered, covered]) for grey in (fixed, moved)]
    return _correlation(*slopes)


class DetailedImage:
    """One image, prepared for comparing."""

    SIDES = (16, 32, 96)

    def __init__(self, jpeg: bytes) -> None:
        image = Image.open(io.BytesIO(jpeg))
        image.draft("RGB", (self.SIDES[-1], self.SIDES[-1]))
        small = image.resize((self.SIDES[-1], self.SIDES[-1]), Image.Resampling.BILINEAR)
        self.colour = np.asarray(small).mean((0, 1))
        grey = small.convert("L")
        self.levels = [np.asarray(grey.resize((s, s), Image.Resampling.BILINEAR), dtype=np.float32) for s in self.SIDES]

    def matches(self, other: "DetailedImage") -> bool:
        """Find the crop that lays one over the other, then ask whether the fine detail agrees everywhere."""
        if np.abs(self.colour - other.colour).max() > MAX_COLOUR_DISTANCE:
            return False
        crop = _UNCROPPED[None].copy()
        for fixed, moving, rounds in zip(self.levels, other.levels, (5, 3, 2), strict=True):
            for _ in range(rounds):
                crop += _gauss_newton_step(fixed[None], moving[None], crop)
                if np.abs(crop - _UNCROPPED).max() > MAX_CROP:
                    return False
        (moved,), (covered,) = _warp(other.levels[-1][None], crop)
        shared = np.ix_(covered.any(1), covered.any(0))
        fixed, moved = _detail(self.levels[-1][shared]), _detail(moved[shared])
        # Frames and mounts agree between different works, so the middle must match by itself too.
        middle = tuple(slice(side // 4, -side // 4) for side in fixed.shape)
        return bool(min(_correlation(fixed, moved), _correlation(fixed[middle], moved[middle])) >= MIN_DETAIL_MATCH)


def _centres(side: int) -> np.ndarray:
    return (np.arange(side, dtype=np.float32) + 0.5) * 2 / side - 1


def _warp(moving: np.ndarray, crops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Images [N, S, S] resampled by their crops [N, 4], and which pixels they then cover."""
    side = moving.shape[-1]
    scales, shifts = crops.astype(np.float32).reshape(-1, 2, 2, 1).transpose(2, 1, 0, 3)
    at = (_centres(side) * scales + shifts + 1) * side / 2 - 0.5  # [2, N, S]
    within = at.clip(0, side - 1)
    rows, columns = np.maximum(0, 1 - np.abs(within[..., None] - np.arange(side, dtype=np.float32)))
    inside = at == within
    return rows @ moving @ columns.mT, inside[0][:, :, None] & inside[1][:, None]


def _gauss_newton_step(fixed: np.ndarray, moving: np.ndarray, crops: np.ndarray) -> np.ndarray:
    """One Gauss-Newton step of each crop, with brightness and contrast left free."""
    moved, covered = _warp(moving, crops)
    count, side, _ = fixed.shape
    down, across = (slope * side / 2 for slope in np.gradient(moved, axis=(1, 2)))
    places, contrast = _centres(side), moved - moved.mean((1, 2), keepdims=True)
    terms = np.stack([down * places[:, None], down, across * places, across, contrast, np.ones_like(moved)], axis=1)
    terms = (terms * covered[:, None]).reshape(count, 6, -1).astype(np.float64)
    return np.linalg.solve(terms @ terms.mT + np.eye(6), terms @ (fixed - moved).reshape(count, -1, 1))[:, :4, 0]


def _detail(grey: np.ndarray) -> np.ndarray:
    """What a light blur keeps and a stronger one removes."""
    light = _blur(grey)
    return light[2:-2, 2:-2] - _blur(_blur(light))


def _blur(grey: np.ndarray) -> np.ndarray:
    rows = grey[:-2] + 2 * grey[1:-1] + grey[2:]
    return (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 16


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Over the last two axes. Near 0 for images too flat to tell by."""
    floor = 0.002
    both, *each = ((a * b).mean((-2, -1)) for a, b in ((first, second), (first, first), (second, second)))
    return both / np.sqrt((each[0] + floor) * (each[1] + floor))
