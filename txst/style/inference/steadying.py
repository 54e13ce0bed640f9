"""Making a video's strokes move with the scene.

Painted alone, each frame gets new strokes, which boil. So the earlier ones are carried along the optical flow, and the
frame's own painting shows only where the scene is new or has changed, or where the carried strokes are stretched.

Blending frames, or resampling a picture at every frame, would blur the strokes. Instead each pixel remembers its place
in one of a few stored pictures, and is sampled from there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from PIL import Image

from txst.errors import UserError
from txst.media.faces import Face, find_faces
from txst.style.inference.controls import Controls, composed

MOTION_SIDE = 320  # the long side at which motion is measured. Lengths below are in its pixels.
LEAST_MOTION_SIDE = 32
STILL, LEAST_LEAD = 0.02, 0.1  # a step that counts as none, and a share of the frame
CHANGED = 18  # in levels of 255, between the scene and what it was when it was painted
CUT_SHARE = 0.4  # of a frame's pixels, which have changed since the frame before
STROKE = 7
MAX_WEAR = 0.5  # about how far strokes may be stretched, as a share of their size
WEAR_IN_MOTION = 1 / 400  # for each frame, since a moving stroke is resampled every 64 frames
TONE_WINDOW, TONE_RATE = (31, 31), 0.1
STORED_PICTURES, RIM = 7, 4
MAX_COORDINATE = 32_766  # of OpenCV's remap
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
            fresh = self._shot.steadied(pixels, fresh)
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


class _Shot:
    """The frames between two cuts."""

    def __init__(self, pixels: np.ndarray, brushworks: list[np.ndarray]) -> None:
        height, width = pixels.shape[:2]
        if max(width, 2 * (height + 2 * RIM)) > MAX_COORDINATE:
            raise UserError(f"A frame is {width} x {height}; the limit is 16,000 pixels a side.")
        self.size, self.age, self.tracks = (width, height), 0, list[_Track]()
        self.small = small = _reduced(pixels)
        self.flow = np.zeros((*small.shape[:2], 2), np.float32)
        self.scale = np.divide(self.size, small.shape[1::-1], dtype=np.float32)
        # For each place: how worn its strokes are, and whether it has none.
        self.wear, self.bare = np.zeros((*small.shape[:2], 4), np.float32), np.zeros(small.shape[:2], np.float32)
        # Broad tones follow the frames' own paintings: slowly, as those flicker, but at once when the light changes.
        self.tones, self.relit = np.zeros((len(brushworks), *small.shape), np.float32), TONE_RATE
        # Each place lasts for a different time, so that strokes are renewed a patch at a time.
        patches = np.random.default_rng(0).uniform(0.5, 1.5, [side // (2 * STROKE) + 2 for side in small.shape[:2]])
        self.endurance = MAX_WEAR * cv2.resize(patches, small.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        self.pitch = height + 2 * RIM
        self.slots = min(STORED_PICTURES, MAX_COORDINATE // self.pitch)
        # The scene is stored beside its brushwork, to show later whether that still fits it.
        self.stores = np.zeros((1 + len(brushworks), self.slots * self.pitch, width, 3), np.uint8)
        self.grid, self.offsets = _grid(self.size), np.empty((height, width, 2), np.float32)
        self._store([pixels, *brushworks], self.slots - 1, np.ones((height, width), np.uint8))

    def follows(self, pixels: np.ndarray) -> bool:
        """Measures the motion from the last frame to this one. False at a cut."""
        if pixels.shape[1::-1] != self.size:
            return False
        before, self.small = self.small, _reduced(pixels)
        self.flow = _motion(self.small, before)
        places = _grid(self.small.shape[1::-1]) + self.flow
        self.wear = _sampled(self.wear, places) + _wear_of(self.flow)
        self.bare = cv2.remap(self.bare, places, None, cv2.INTER_LINEAR, borderValue=1)  # beyond the frame all is new
        self.age += 1
        before = _sampled(before, places)
        self.relit = min(1.0, TONE_RATE + float(np.abs(cv2.mean(self.small - before)).max()) / 2)
        return bool(np.mean(_changed(self.small, before)) < CUT_SHARE)

    def steadied(self, pixels: np.ndarray, brushworks: list[np.ndarray]) -> list[np.ndarray]:
        if self.flow.any():
            flow = cv2.resize(self.flow * self.scale, self.size)
            # The nearest pixel's offset, because two neighbours may lie in different pictures.
            self.offsets = cv2.add(flow, _sampled(self.offsets, cv2.add(self.grid, flow), cv2.INTER_NEAREST))
        places = cv2.add(self.grid, self.offsets)
        scene = _sampled(self.stores[0], places)

        # Slivers from many frames would add up to streaks. So what comes in at the frame's edge shows each frame's own
        # painting until it is as wide as a stroke, and only then keeps one.
        entered = (self.bare > 0.5).astype(np.uint8)
        entered = cv2.erode(entered, np.ones((STROKE, STROKE), np.uint8), borderValue=0)
        kept = _grown(entered | (_strongest(self.wear) > self.endurance), STROKE) | _grown(
            _changed(self.small, _reduced(scene)), 5
        )
        share = cv2.resize(cv2.blur(_grown(kept | (self.bare > 0.1), 3).astype(np.float32), (3, 3)), self.size)
        self.wear[kept > 0], self.bare[_grown(kept, 3) > 0] = 0, 0
        carried, rest = [scene, *(_sampled(store, places, cv2.INTER_CUBIC) for store in self.stores[1:])], 1 - share
        pictures = [cv2.blendLinear(*pair, share, rest) for pair in zip([pixels, *brushworks], carried, strict=True)]

        # Slot n is written every 2 ** n frames and takes over from those below, so a stroke is seldom resampled.
        slot = min((self.age & -self.age).bit_length(), self.slots) - 1
        repainted = cv2.resize(_grown(kept, 5), self.size, interpolation=cv2.INTER_NEAREST_EXACT)
        self._store(pictures, slot, repainted | (places[..., 1] < (slot + 1) * self.pitch))
        # The next flow starts from the carried scene, in this frame's light, so that its errors do not add up.
        carried_scene = _reduced(pictures[0])
        self.small = carried_scene + _blurred(self.small - carried_scene, 3)
        for tones, picture, fresh in zip(self.tones, pictures[1:], brushworks, strict=True):
            difference = _reduced(fresh) - _reduced(picture)
            tones += self.relit * (cv2.blur(cv2.blur(difference, TONE_WINDOW), TONE_WINDOW) - tones)
        return list(map(_matched, pictures[1:], brushworks, self.tones))

    def faces(self, pixels: np.ndarray) -> list[_Track]:
        """The finder is slow and sometimes misses, so faces ride on the flow between searches, and fade in and out."""
        for track in self.tracks:
            face = track.face
            patch = [max(1, round(face.size / 2 / scale)) for scale in self.scale]
            centre = (face.x / self.scale[0], face.y / self.scale[1])
            x, y = self.scale * [np.median(cv2.getRectSubPix(part, patch, centre)) for part in cv2.split(self.flow)]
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

    def _store(self, pictures: list[np.ndarray], slot: int, where: np.ndarray) -> None:
        top = slot * self.pitch
        for store, picture in zip(self.stores, pictures, strict=True):
            store[top : top + self.pitch] = cv2.copyMakeBorder(picture, RIM, RIM, 0, 0, cv2.BORDER_REPLICATE)
        self.offsets.view(np.complex64)[where > 0] = complex(0, top + RIM)  # both coordinates in one pass


def _motion(frame: np.ndarray, before: np.ndarray) -> np.ndarray:
    """For each pixel of `frame`, the step [h, w, 2] to where it was.

    Where there is little texture, as in a sky, optical flow is noise that would make the strokes swim. So the camera's
    motion is taken wherever it explains the frame about as well.
    """
    ours, theirs = (cv2.cvtColor(each, cv2.COLOR_RGB2GRAY).astype(np.uint8) for each in (frame, before))
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    finder.setFinestScale(1)
    flow, grid = finder.calc(ours, theirs, None), _grid(ours.shape[::-1])

    def misfit(steps: np.ndarray) -> np.ndarray:
        return _blurred(_strongest(_blurred(frame - _sampled(before, grid + steps, cv2.INTER_CUBIC), 0.7)), 3)

    camera, still = _camera_motion(ours, theirs, flow), np.zeros_like(flow)
    whole, unmoved = misfit(camera), misfit(still)
    # A passing car may outvote a plain street, so the camera's motion must fit clearly better than none.
    if np.mean(whole < 0.9 * unmoved) - np.mean(unmoved < 0.9 * whole) < LEAST_LEAD:
        camera, whole = still, unmoved
    moves_by_itself = _blurred(np.clip(2 * (whole - 1.25 * misfit(flow) - 0.2), 0, 1), 1.5)[..., None]
    return camera + moves_by_itself * (flow - camera)


def _camera_motion(frame: np.ndarray, before: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """The shift, turn and zoom that most of the frame agrees on. Lucas and Kanade's method is the more exact."""
    grid = _grid(frame.shape[::-1])
    points, guesses = (each[6:-6:10, 6:-6:10].reshape(-1, 1, 2) for each in (grid, grid + flow))
    options = {"winSize": (13, 13), "maxLevel": 0, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
    places, is_found, _ = cv2.calcOpticalFlowPyrLK(frame, before, points, guesses, **options)
    if np.count_nonzero(is_found) < 3:
        return np.zeros_like(flow)
    matrix, _ = cv2.estimateAffinePartial2D(points[is_found > 0], places[is_found > 0], ransacReprojThreshold=0.25)
    return np.zeros_like(flow) if matrix is None else cv2.transform(grid, matrix) - grid


def _changed(frame: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    return (_blurred(_strongest(_blurred(frame - earlier, 1)), 1) > CHANGED).astype(np.uint8)


def _wear_of(flow: np.ndarray) -> np.ndarray:
    """The stretch across and down, the shear, and the wear of motion itself. With signs, the flow's noise cancels."""
    across, down = (cv2.Sobel(flow, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    motion = (_strongest(flow) > STILL) * np.float32(WEAR_IN_MOTION)
    return cv2.merge([across[..., 0], down[..., 1], (across[..., 1] + down[..., 0]) / 2, motion])


def _matched(picture: np.ndarray, fresh: np.ndarray, tones: np.ndarray) -> np.ndarray:
    """With `tones` added, and with as much fine detail as the frame's own painting has."""
    fine, tones = cv2.Laplacian(picture, cv2.CV_16S), cv2.resize(tones.round().astype(np.int16), picture.shape[1::-1])
    # Sharpening by a gain g multiplies the finest detail by about 1 + 4g.
    gain = (cv2.norm(cv2.Laplacian(fresh, cv2.CV_16S)) / max(1.0, cv2.norm(fine)) - 1) / 4
    return cv2.add(picture, cv2.addWeighted(tones, 1, fine, -min(max(gain, 0), 0.25), 0), dtype=cv2.CV_8U)


def _reduced(pixels: np.ndarray) -> np.ndarray:
    scale = min(1, MOTION_SIDE / max(pixels.shape[:2]))
    size = [max(LEAST_MOTION_SIDE, round(side * scale)) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA).astype(np.float32)


def _grid(size: Sequence[int]) -> np.ndarray:
    return cv2.merge(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size)))


def _sampled(values: np.ndarray, places: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    return cv2.remap(values, places, None, interpolation, borderMode=cv2.BORDER_REPLICATE)


def _blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma)


def _strongest(values: np.ndarray) -> np.ndarray:
    """The largest size among the channels."""
    return np.maximum.reduce(cv2.split(np.abs(values)))


def _grown(mask: np.ndarray, side: int) -> np.ndarray:
    return cv2.dilate(mask, np.ones((side, side), np.uint8))
