"""Making a video's strokes move with the scene.

Painted alone, each frame gets new strokes, which boil. So the earlier ones are carried along the optical flow, and the
frame's own painting shows only where the scene is new or has changed, or where the carried strokes are stretched.

Blending frames, or resampling a picture at every frame, would blur the strokes. Instead each pixel remembers its place
in one of a few stored pictures, and is sampled from there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from PIL import Image

from txst.errors import UserError
from txst.media.faces import Face, find_faces
from txst.style.inference.controls import Controls, blurred, composed

SCENE_SIDE = 640  # the long side at which pixels remember their places
MOTION_SIDE = 320  # the long side at which motion is measured. Lengths below are in its pixels.
LEAST_SIDE, MAX_SIDE = 32, 16_000
STILL, LEAST_LEAD = 0.02, 0.1  # a step that counts as none, and a share of the frame
CHANGED = 18  # in levels of 255, between the scene and what it was when it was painted
CUT_SHARE = 0.4  # of a frame's pixels, which have changed since the frame before
STROKE = 7
MAX_WEAR = 0.5  # about how far strokes may be stretched, as a share of their size
WEAR_IN_MOTION = 1 / 400  # for each frame, since a moving stroke is resampled every 64 frames
MAX_SHARPENING = 0.25
TONE_WINDOW, TONE_RATE = (31, 31), 0.1
LARGEST_CRISP_SIDE = 1536  # a larger painting has been enlarged, so a quicker filter does not blur it
STORED_PICTURES, RIM = 7, 4
MAX_COORDINATE = 32_766  # of OpenCV's remap
NO_MAP: Any = None  # OpenCV takes None for an optional array, though its types do not say so
SEARCH_EVERY, MISSED_SEARCHES, FACE_FADE = 15, 3, 8  # in frames, searches and frames


class Steadier:
    """Composes one clip's frames, which must come in order."""

    def __init__(self, controls: Controls) -> None:
        self._controls = controls
        self._shot: _Shot | None = None

    def picture(self, photo: Image.Image, brushworks: Sequence[Image.Image]) -> Image.Image:
        """As `composed`, given the frame's own brushwork for each layer."""
        pixels, fresh = np.asarray(photo), [np.asarray(brushwork) for brushwork in brushworks]
        if self._shot and self._shot.follows(pixels):
            fresh = self._shot.steadied(fresh)
        else:
            self._shot = _Shot(pixels, fresh)

        def with_faces(faces: list[Face]) -> Image.Image:
            return composed(photo, map(Image.fromarray, fresh), self._controls, faces)

        tracks = self._shot.faces(pixels) if self._controls.spare_faces else []
        picture = with_faces([track.face for track in tracks])
        if fading := [track.presence / FACE_FADE for track in tracks if track.presence < FACE_FADE]:
            without = with_faces([track.face for track in tracks if track.presence == FACE_FADE])
            picture = Image.blend(without, picture, max(fading))
        return picture


@dataclass
class _Track:
    face: Face
    presence: int  # from 0 to FACE_FADE
    misses: int = 0


class _Store:
    """The last few pictures of one layer, one above the other."""

    def __init__(self, picture: np.ndarray, slots: int) -> None:
        self.size, self.pitch = picture.shape[1::-1], len(picture) + 2 * RIM
        self.pictures, self.grid = np.zeros((slots * self.pitch, *picture.shape[1:]), np.uint8), _grid(self.size)
        self.put(slots - 1, picture)

    def put(self, slot: int, picture: np.ndarray) -> None:
        rows = slice(slot * self.pitch, (slot + 1) * self.pitch)
        self.pictures[rows] = cv2.copyMakeBorder(picture, RIM, RIM, 0, 0, cv2.BORDER_REPLICATE)

    def sampled(self, origins: np.ndarray) -> np.ndarray:
        across, down = np.divide(self.size, origins.shape[1::-1])
        offsets = cv2.transform(origins, np.array([[across, 0, 0, 0], [0, down, self.pitch, RIM]]))
        offsets = cv2.resize(offsets, self.size, interpolation=cv2.INTER_NEAREST_EXACT)
        interpolation = cv2.INTER_CUBIC if min(self.size) <= LARGEST_CRISP_SIDE else cv2.INTER_LINEAR
        return _sampled(self.pictures, cv2.add(self.grid, offsets), interpolation)


class _Shot:
    """The frames between two cuts."""

    def __init__(self, pixels: np.ndarray, brushworks: list[np.ndarray]) -> None:
        height, width = pixels.shape[:2]
        if max(width, height) > MAX_SIDE:
            raise UserError(f"A frame is {width} x {height}; the limit is {MAX_SIDE:,} pixels a side.")
        self.size, self.age, self.tracks = (width, height), 0, list[_Track]()
        self.scene = _scaled(pixels, SCENE_SIDE)
        self.small = small = _reduced(self.scene)
        self.flow = np.zeros((*small.shape[:2], 2), np.float32)
        # For each place: how worn its strokes are, and whether it has none.
        self.wear = np.zeros((*small.shape[:2], 4), np.float32)
        self.bare: np.ndarray = np.zeros(small.shape[:2], np.float32)
        # Each place lasts for a different time, so that strokes are renewed a patch at a time.
        patches = np.random.default_rng(0).uniform(0.5, 1.5, [side // (2 * STROKE) + 2 for side in small.shape[:2]])
        self.endurance = MAX_WEAR * cv2.resize(patches, small.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        # Broad tones follow the frames' own paintings: slowly, as those flicker, but at once when the light changes.
        self.tones, self.tone_rate = np.zeros((len(brushworks), *small.shape), np.float32), TONE_RATE
        # The scene is stored beside its brushwork, to show later whether that still fits it.
        self.slots = min(STORED_PICTURES, MAX_COORDINATE // (height + 2 * RIM))
        self.stores = [_Store(picture, self.slots) for picture in (self.scene, *brushworks)]
        # For each pixel of the scene: the step across and down to its place in a stored picture, and that one's slot.
        self.origins: np.ndarray = np.full(self.scene.shape, (0, 0, self.slots - 1), np.float32)

    def follows(self, pixels: np.ndarray) -> bool:
        """Measures the motion from the last frame to this one. False at a cut."""
        if pixels.shape[1::-1] != self.size:
            return False
        self.scene, self.age = _scaled(pixels, SCENE_SIDE), self.age + 1
        before, self.small = self.small, _reduced(self.scene)
        self.flow = _motion(self.small, before)
        places = _grid(self.small.shape[1::-1]) + self.flow
        self.wear = _sampled(self.wear, places) + _wear_of(self.flow)
        self.bare = cv2.remap(self.bare, places, NO_MAP, cv2.INTER_LINEAR, borderValue=1)  # all beyond is new
        before = _sampled(before, places)
        self.tone_rate = min(1.0, TONE_RATE + float(np.abs(cv2.mean(self.small - before)).max()) / 2)
        return bool(np.mean(_changed(self.small, before)) < CUT_SHARE)

    def steadied(self, brushworks: list[np.ndarray]) -> list[np.ndarray]:
        size = self.stores[0].size
        flow = cv2.resize(self.flow * np.divide(size, self.flow.shape[1::-1], dtype=np.float32), size)
        places = self.stores[0].grid + flow
        nearest, between = _sampled(self.origins, places, cv2.INTER_NEAREST), _sampled(self.origins, places)
        # Neighbours in different pictures have no place between them. Elsewhere the nearest alone would tear a zoom.
        self.origins = cv2.copyTo(between, (nearest[..., 2] == between[..., 2]).astype(np.uint8), nearest)
        self.origins[..., :2] += flow.astype(np.float32, copy=False)
        carried = [store.sampled(self.origins) for store in self.stores]

        # Slivers from many frames would add up to streaks. So what comes in at the frame's edge shows each frame's own
        # painting until it is as wide as a stroke, and only then keeps one.
        entered = cv2.erode((self.bare > 0.5).astype(np.uint8), np.ones((STROKE, STROKE), np.uint8), borderValue=0)
        repainted = _grown(np.maximum(entered, _strongest(self.wear) > self.endurance), STROKE)
        repainted |= _grown(_changed(self.small, _reduced(carried[0])), 5)
        share = cv2.blur(_grown(repainted | (self.bare > 0.1), 3).astype(np.float32), (3, 3))
        self.wear[repainted > 0], self.bare[_grown(repainted, 3) > 0] = 0, 0
        scene, *pictures = (
            _mixed(old, new, share) for old, new in zip(carried, [self.scene, *brushworks], strict=True)
        )

        # Slot n is written every 2 ** n frames and takes over from those below, so a stroke is seldom resampled.
        slot = min((self.age & -self.age).bit_length(), self.slots) - 1
        for store, picture in zip(self.stores, [scene, *pictures], strict=True):
            store.put(slot, picture)
        is_new = cv2.resize(_grown(repainted, 5), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0
        self.origins[is_new | (self.origins[..., 2] <= slot)] = 0, 0, slot

        # The next flow starts from the carried scene, in this frame's light, so that its errors do not add up.
        small = _reduced(scene)
        self.small = small + blurred(self.small - small, 3)
        for tones, picture, fresh in zip(self.tones, pictures, brushworks, strict=True):
            difference = cv2.resize(cv2.subtract(fresh, picture, dtype=cv2.CV_16S), small.shape[1::-1]).astype(
                np.float32
            )
            tones += self.tone_rate * (cv2.blur(cv2.blur(difference, TONE_WINDOW), TONE_WINDOW) - tones)
        return list(map(_matched, pictures, brushworks, self.tones))

    def faces(self, pixels: np.ndarray) -> list[_Track]:
        """The finder is slow and sometimes misses, so faces ride on the flow between searches, and fade in and out."""
        scale = np.divide(self.size, self.flow.shape[1::-1])
        for track in self.tracks:
            face = track.face
            patch = [max(1, round(side)) for side in face.size / 2 / scale]
            centre = (face.x / scale[0], face.y / scale[1])
            x, y = scale * [np.median(cv2.getRectSubPix(part, patch, centre)) for part in cv2.split(self.flow)]
            track.face = replace(face, x=face.x - x, y=face.y - y)
        if self.age % SEARCH_EVERY == 0:
            for track in self.tracks:
                track.misses += 1
            for found in find_faces(pixels):
                if known := next((track for track in self.tracks if track.face.overlaps(found)), None):
                    old, known.misses = known.face, 0
                    known.face = Face(
                        *((2 * getattr(old, name) + getattr(found, name)) / 3 for name in ("x", "y", "size"))
                    )
                else:
                    self.tracks.append(_Track(found, 0 if self.age else FACE_FADE))
        for track in self.tracks:
            track.presence = min(FACE_FADE, track.presence + (1 if track.misses < MISSED_SEARCHES else -1))
        self.tracks = [track for track in self.tracks if track.presence > 0]
        return self.tracks


def _motion(frame: np.ndarray, before: np.ndarray) -> np.ndarray:
    """For each pixel of `frame`, the step [h, w, 2] to where it was.

    Where there is little texture, as in a sky, optical flow is noise that would make the strokes swim. So the camera's
    motion is taken wherever it explains the frame about as well.
    """
    ours, theirs = (cv2.cvtColor(each, cv2.COLOR_RGB2GRAY).astype(np.uint8) for each in (frame, before))
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    finder.setFinestScale(1)
    flow, grid = finder.calc(ours, theirs, NO_MAP), _grid(ours.shape[::-1])

    def misfit(steps: np.ndarray) -> np.ndarray:
        return blurred(_strongest(blurred(frame - _sampled(before, grid + steps, cv2.INTER_CUBIC), 0.7)), 3)

    camera, still = _camera_motion(ours, theirs, flow), np.zeros_like(flow)
    whole, unmoved = misfit(camera), misfit(still)
    # A passing car may outvote a plain street, so the camera's motion must fit clearly better than none.
    if np.mean(whole < 0.9 * unmoved) - np.mean(unmoved < 0.9 * whole) < LEAST_LEAD:
        camera, whole = still, unmoved
    moves_by_itself = blurred(np.clip(2 * (whole - 1.25 * misfit(flow) - 0.2), 0, 1), 1.5)[..., None]
    return camera + moves_by_itself * (flow - camera)


def _camera_motion(frame: np.ndarray, before: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """The shift, turn and zoom that most of the frame agrees on. Lucas and Kanade's method is the more exact."""
    grid = _grid(frame.shape[::-1])
    points, guesses = (each[6:-6:10, 6:-6:10].reshape(-1, 1, 2) for each in (grid, grid + flow))
    options: dict[str, Any] = {"winSize": (13, 13), "maxLevel": 0, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
    places, is_found, _ = cv2.calcOpticalFlowPyrLK(frame, before, points, guesses, **options)
    if np.count_nonzero(is_found) < 3:
        return np.zeros_like(flow)
    matrix, _ = cv2.estimateAffinePartial2D(points[is_found > 0], places[is_found > 0], ransacReprojThreshold=0.25)
    return np.zeros_like(flow) if matrix is None else cv2.transform(grid, matrix) - grid


def _changed(frame: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    return (blurred(_strongest(blurred(frame - earlier, 1)), 1) > CHANGED).astype(np.uint8)


def _wear_of(flow: np.ndarray) -> np.ndarray:
    """The stretch across and down, the shear, and the wear of motion itself. With signs, the flow's noise cancels."""
    across, down = (cv2.Sobel(flow, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    motion = (_strongest(flow) > STILL) * np.float32(WEAR_IN_MOTION)
    return cv2.merge([across[..., 0], down[..., 1], (across[..., 1] + down[..., 0]) / 2, motion])


def _matched(picture: np.ndarray, fresh: np.ndarray, tones: np.ndarray) -> np.ndarray:
    """With `tones` added, and with as much fine detail as the frame's own painting has."""
    ours, wanted = (cv2.Laplacian(cv2.cvtColor(each, cv2.COLOR_RGB2GRAY), cv2.CV_16S) for each in (picture, fresh))
    trial = cv2.addWeighted(ours, 1, cv2.Laplacian(ours, -1), -MAX_SHARPENING, 0)
    gain = np.interp(cv2.norm(wanted), [cv2.norm(ours), cv2.norm(trial)], [0, MAX_SHARPENING])
    tones = cv2.resize(tones.round().astype(np.int16), picture.shape[1::-1])
    # Only lightness is sharpened.
    fine = cv2.merge([cv2.addWeighted(ours, -float(gain), ours, 0, 0)] * 3)
    return cv2.add(picture, cv2.add(tones, fine), dtype=cv2.CV_8U)


def _mixed(old: np.ndarray, new: np.ndarray, share: np.ndarray) -> np.ndarray:
    shares = [cv2.resize(each, old.shape[1::-1]) for each in (1 - share, share)]
    return cv2.blendLinear(old, new, *shares)


def _scaled(pixels: np.ndarray, long_side: int) -> np.ndarray:
    scale = min(1, long_side / max(pixels.shape[:2]))
    size = [max(LEAST_SIDE, round(side * scale)) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def _reduced(scene: np.ndarray) -> np.ndarray:
    return _scaled(scene, MOTION_SIDE).astype(np.float32)


def _grid(size: Sequence[int]) -> np.ndarray:
    return cv2.merge(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size)))


def _sampled(values: np.ndarray, places: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    return cv2.remap(values, places, NO_MAP, interpolation, borderMode=cv2.BORDER_REPLICATE)


def _strongest(values: np.ndarray) -> np.ndarray:
    """The largest size among the channels."""
    return np.maximum.reduce(cv2.split(np.abs(values)))


def _grown(mask: np.ndarray, side: int) -> np.ndarray:
    return cv2.dilate(mask, np.ones((side, side), np.uint8))
