"""Finding faces, with the cascades that OpenCV ships. They see one from the front or the side, and nearly upright."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

FRONT, STRICT_FRONT, SIDE = "frontalface_alt2", "frontalface_alt", "profileface"
SEARCHED_SIDE = 720  # a larger picture is searched at this long side, where a face needs 24 pixels
SMALLEST = 24
TILTS = (0, -25, 25)  # in degrees; a cascade forgives about 15 more
CHECKED_SIZE, CHECKED_TILTS = 40, (-30, -15, 0, 15, 30)
MOST_CHECKED = 200
LEAST_VOTES = 15  # on everyday photos this leaves about one small false face in ten photos

_cascades = threading.local()  # a cascade keeps its picture while it searches, so threads cannot share one


@dataclass(frozen=True)
class Face:
    """A square from the brow to the chin, by its centre and its side, in the picture's pixels."""

    x: float
    y: float
    size: float
    votes: int = 0

    def overlaps(self, other: "Face") -> bool:
        return max(abs(self.x - other.x), abs(self.y - other.y)) < max(self.size, other.size) / 2


def find_faces(pixels: np.ndarray, *, tilts: tuple[int, ...] = TILTS, side: int = SEARCHED_SIDE) -> list[Face]:
    """In RGB pixels, uint8 [H, W, 3]. The surest comes first. Fewer `tilts` and a smaller `side` are quicker.

    A coarse search proposes faces, and a fine one with another cascade votes on each. That drops most of the patterns
    in walls and bushes.
    """
    scale = min(1.0, side / max(pixels.shape[:2]))
    if min(pixels.shape[:2]) * scale < SMALLEST:
        return []
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    proposed = _distinct(_sightings(small, FRONT, tilts, step=1.2, sizes=(SMALLEST, side)))[:MOST_CHECKED]
    checked = (_checked(grey, Face(face.x / scale, face.y / scale, face.size / scale)) for face in proposed)
    return _distinct(face for face in checked if face.votes >= LEAST_VOTES)


def _checked(grey: np.ndarray, face: Face) -> Face:
    patch = cv2.getRectSubPix(grey, (round(2 * face.size),) * 2, (face.x, face.y))
    patch = cv2.resize(
        patch, (2 * CHECKED_SIZE,) * 2, interpolation=cv2.INTER_AREA if face.size > CHECKED_SIZE else cv2.INTER_LINEAR
    )
    seen = list(_sightings(patch, STRICT_FRONT, CHECKED_TILTS, step=1.06, sizes=(28, 56)))
    if not seen:
        return face
    votes = [each.votes for each in seen]
    x, y, size = np.average([(each.x, each.y, each.size) for each in seen], axis=0, weights=votes) / CHECKED_SIZE
    return Face(
        float(face.x + (x - 1) * face.size), float(face.y + (y - 1) * face.size), float(size * face.size), sum(votes)
    )


def _distinct(faces: Iterable[Face]) -> list[Face]:
    kept: list[Face] = []
    for face in sorted(faces, key=lambda face: -face.votes):
        if not any(face.overlaps(other) for other in kept):
            kept.append(face)
    return kept


def _sightings(
    grey: np.ndarray, front: str, tilts: tuple[int, ...], step: float, sizes: tuple[int, int]
) -> Iterator[Face]:
    height, width = grey.shape
    views = [(front, cv2.getRotationMatrix2D((width / 2, height / 2), tilt, 1)) for tilt in tilts]
    # The cascade for profiles knows only one direction, so it also sees the mirror image.
    views += [(SIDE, np.array([[1.0, 0, 0], [0, 1, 0]])), (SIDE, np.array([[-1.0, 0, width - 1], [0, 1, 0]]))]
    for name, transform in views:
        if not hasattr(_cascades, name):
            file = Path(cv2.__file__).with_name("data") / f"haarcascade_{name}.xml"
            setattr(_cascades, name, cv2.CascadeClassifier(str(file)))
        view, back = cv2.warpAffine(grey, transform, (width, height)), cv2.invertAffineTransform(transform)
        boxes, votes = getattr(_cascades, name).detectMultiScale2(view, step, 1, 0, (sizes[0],) * 2, (sizes[1],) * 2)
        for (left, top, size, _), count in zip(boxes, votes, strict=True):
            x, y = back @ (left + size / 2, top + size / 2, 1)
            yield Face(float(x), float(y), float(size), int(count))
