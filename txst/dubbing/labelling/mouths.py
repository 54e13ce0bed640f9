"""Following each face through a stretch of frames, and measuring how its mouth moves against the rest of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from txst.media.faces import Face, find_faces
from txst.media.video import Frame

SEARCHED_SIDE = 480  # so a face needs a twentieth of the picture's long side
SEARCH_EVERY = 14  # frames of a stretch, which is about a second
FEWEST_FRAMES = 3  # fewer show no speech, and a search for each flash of a strobe would be slow
MOST_FACES = 6  # in a stretch, so that a crowd costs no more than a family
LEAST_LIKENESS = 0.6  # correlation of the eyes and nose from one frame to the next; below it, the face is lost
FASTEST = 0.2  # face heights a second. More counts as this much, so that one gasp or smile does not pass for speech.

# A face is scaled to 64 pixels, with a margin of 16. These are its parts, as rows and columns.
FACE, PATCH = 64, 96
SKIN = np.s_[16:80, 28:68]
EYES_AND_NOSE = np.s_[28:58, 24:72]
NOSE = np.s_[36:54, 38:58]
MOUTH = np.s_[56:80, 38:58]
UPPER_LIP, JAW = np.s_[54:62, 38:58], np.s_[68:80, 38:58]
_OFFSETS = np.dstack([*np.meshgrid(*[np.arange(PATCH) - (PATCH - 1) / 2] * 2), np.ones((PATCH, PATCH))])


@dataclass(frozen=True)
class Track:
    faces: dict[int, Face]  # by the frame's number
    movement: np.ndarray  # [frames - 1], from each frame to the next, in face heights a second; NaN when out of view
    opening: np.ndarray  # the same, of the jaw away from the upper lip, and so negative as the mouth closes


def tracks_in(frames: Sequence[Frame]) -> list[Track]:
    """A face that is found in any frame is followed both ways, since the cascades lose it whenever it turns."""
    if len(frames) < FEWEST_FRAMES:
        return []
    greys, tracks = [cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2GRAY) for frame in frames], list[Track]()
    for part in np.array_split(range(len(frames)), max(1, round(len(frames) / SEARCH_EVERY))):
        first = int(part[len(part) // 2])
        for face in find_faces(frames[first].pixels, tilts=(0,), side=SEARCHED_SIDE):
            is_known = any(first in track.faces and track.faces[first].overlaps(face) for track in tracks)
            if not is_known and len(tracks) < MOST_FACES:
                tracks.append(_followed(face, first, greys, [frame.time for frame in frames]))
    return tracks


def _followed(face: Face, first: int, greys: Sequence[np.ndarray], times: Sequence[float]) -> Track:
    track = Track({first: face}, *np.full((2, len(greys) - 1), np.nan))
    for numbers in (range(first + 1, len(greys)), range(first - 1, -1, -1)):
        for number in numbers:
            last = number - numbers.step
            if (step := _step(track.faces[last], greys[last], greys[number])) is None:
                break
            (track.faces[number], moved, opened), seconds = step, times[number] - times[last]
            track.movement[min(last, number)] = np.clip(moved / abs(seconds), 0, FASTEST)
            track.opening[min(last, number)] = opened / seconds
    return track


def _step(face: Face, before: np.ndarray, after: np.ndarray) -> tuple[Face, float, float] | None:
    """Where the face has gone, how far its mouth has moved, and how far that has opened. None if it is lost."""
    old, pixel = _patch(before, face), face.size / FACE
    _, likeness, _, (left, top) = cv2.minMaxLoc(
        cv2.matchTemplate(_patch(after, face), old[EYES_AND_NOSE], cv2.TM_CCOEFF_NORMED)
    )
    if likeness < LEAST_LIKENESS or not FACE / 8 < face.size < 2 * len(after):
        return None
    rows, columns = EYES_AND_NOSE
    face = replace(face, x=face.x + (left - columns.start) * pixel, y=face.y + (top - rows.start) * pixel)
    flow = np.zeros((PATCH, PATCH, 2), np.float32)
    cv2.calcOpticalFlowFarneback(
        old,
        _patch(after, face),
        flow,
        pyr_scale=0.5,
        levels=1,
        winsize=9,
        iterations=2,
        poly_n=5,
        poly_sigma=1.1,
        flags=0,
    )
    # What the head and the camera do is nearly affine, and the eyes and nose show it.
    head = np.linalg.lstsq(_OFFSETS[EYES_AND_NOSE].reshape(-1, 3), flow[EYES_AND_NOSE].reshape(-1, 2))[0]
    vertical = (flow - _OFFSETS @ head)[..., 1]
    # A nod, a turn or a poor picture bends the flow at the nose as well, and speech does so far less.
    mouth, nose = (float(np.ptp(vertical[part].mean(axis=1))) for part in (MOUTH, NOSE))
    (x, y), growth = head[2] * pixel, 1 + head[0, 0]
    opened = float(vertical[JAW].mean() - vertical[UPPER_LIP].mean())
    return Face(face.x + x, face.y + y, face.size * growth), (mouth - 0.7 * nose) / FACE, opened / FACE


def _patch(grey: np.ndarray, face: Face) -> np.ndarray:
    """With its contrast stretched, because optical flow sees less movement in a dim or dark face."""
    around = cv2.getRectSubPix(grey, (round(face.size * PATCH / FACE),) * 2, (face.x, face.y))
    patch = cv2.resize(around, (PATCH, PATCH), interpolation=cv2.INTER_AREA)
    return ((patch - patch[SKIN].mean()) * (40 / (patch[SKIN].std() + 1)) + 128).astype(np.float32)
