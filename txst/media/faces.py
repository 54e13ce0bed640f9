"""Finding faces, with the cascades that OpenCV ships. They see one from the front or the side, and nearly upright."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

FRONT, SIDE = "haarcascade_frontalface_alt2.xml", "haarcascade_profileface.xml"
SEARCHED_SIDE = 720  # a larger picture is searched at this long side, where a face needs 24 pixels
SMALLEST = 24
TILTS = (0, -25, 25)  # in degrees; a cascade forgives about 15 more
LEAST_VOTES = 6  # overlapping windows, over all views. A pattern in a wall or a bush seldom gets as many.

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
    """In RGB pixels, uint8 [H, W, 3]. The surest comes first. Fewer `tilts` and a smaller `side` are quicker."""
    scale = min(1.0, side / max(pixels.shape[:2]))
    if min(pixels.shape[:2]) * scale < SMALLEST:
        return []
    grey = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    groups: list[list[Face]] = []
    for seen in sorted(_sightings(grey, tilts), key=lambda face: -face.votes):
        if (group := next((group for group in groups if group[0].overlaps(seen)), None)) is None:
            groups.append(group := [])
        group.append(seen)
    faces = [
        Face(group[0].x / scale, group[0].y / scale, group[0].size / scale, sum(seen.votes for seen in group))
        for group in groups
    ]
    return sorted((face for face in faces if face.votes >= LEAST_VOTES), key=lambda face: -face.votes)


def _sightings(grey: np.ndarray, tilts: tuple[int, ...]) -> Iterator[Face]:
    height, width = grey.shape
    views = [(FRONT, cv2.getRotationMatrix2D((width / 2, height / 2), tilt, 1)) for tilt in tilts]
    # The cascade for profiles knows only one direction, so it also sees the mirror image.
    views += [(SIDE, np.array([[1.0, 0, 0], [0, 1, 0]])), (SIDE, np.array([[-1.0, 0, width - 1], [0, 1, 0]]))]
    for name, transform in views:
        if not hasattr(_cascades, name):
            setattr(_cascades, name, cv2.CascadeClassifier(str(Path(cv2.__file__).with_name("data") / name)))
        view, back = cv2.warpAffine(grey, transform, (width, height)), cv2.invertAffineTransform(transform)
        boxes, votes = getattr(_cascades, name).detectMultiScale2(view, 1.12, 2, minSize=(SMALLEST, SMALLEST))
        for (left, top, size, _), count in zip(boxes, votes, strict=True):
            x, y = back @ (left + size / 2, top + size / 2, 1)
            yield Face(float(x), float(y), float(size), int(count))
