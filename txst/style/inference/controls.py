"""Laying brushwork over a photo: where, how strongly, in whose colours, and with what care for faces.

All of it happens around the network, so it works with every stored version.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from txst.errors import UserError
from txst.media.faces import Face
from txst.style.images import STRIP_PIXELS, as_viewed

BRUSHES = (0.5, 64)
MAX_REGIONS = 16
STROKE_REACH = 32  # in pixels of the canvas; a network hardly sees further
SHAPE_TOLERANCE = 0.02  # of a mask's proportions, which rounding changes when it is scaled
COLOURED = 40  # levels between a pixel's channels; JPEG and colour profiles leave less in a grey
FAINT = 64  # of 255; a mask that is nowhere lighter has class numbers, or was drawn in a dark ink
INKS = 3  # a drawing is mostly in this few colours, and a cut-out of a photo is not
# For a spared face, each in Lab's three channels.
GLAZE_LIMIT = np.array([18, 7, 7], np.float32)  # the most that a stroke changes it
GLAZE_KNEE = np.array([18, 9, 9], np.float32)  # strokes stronger than this come near that limit
TINT_SHARE = np.array([0.3, 0.15, 0.15], np.float32)  # what it takes of the painting's broad tone
SKIN_SPREAD = np.array([40, 9, 12], np.float32)  # how far skin strays from the colour of the face's centre


@dataclass(frozen=True)
class Layer:
    """One prompt, and where it paints: everywhere, or through a mask from `as_mask`."""

    embedding: np.ndarray
    mask: Image.Image | None = None


@dataclass(frozen=True)
class Controls:
    """All that decides a picture, apart from the photo and the model. A later layer covers an earlier one."""

    layers: Sequence[Layer]
    strength: float = 1.0
    seed: int = 0
    brush: float | None = None
    keep_colours: float = 0.0
    spare_faces: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.strength <= 1:
            raise UserError(f"The strength must be from 0 (the photo) to 1, not {self.strength}.")
        if self.seed < 0:
            raise UserError(f"The seed must be 0 or more, not {self.seed}.")
        if self.brush is not None and not BRUSHES[0] <= self.brush <= BRUSHES[1]:
            raise UserError(f"The brush must be from {BRUSHES[0]} to {BRUSHES[1]}, not {self.brush}.")
        if not 0 <= self.keep_colours <= 1:
            raise UserError(f"keep_colours must be from 0 (the style's) to 1 (the photo's), not {self.keep_colours}.")

    @property
    def remarks(self) -> list[str]:
        """An empty mask is not refused, because a segmenter that finds nothing writes one."""
        is_dark = any(layer.mask and not any(layer.mask.histogram()[FAINT:]) for layer in self.layers)
        return ["A mask is black or dark all over, so it paints little or nothing. White paints."] if is_dark else []


def composed(
    photo: Image.Image, brushworks: Iterable[Image.Image], controls: Controls, faces: Sequence[Face] = ()
) -> Image.Image:
    """The RGB photo under each layer's brushwork. That is RGB of the photo's size, and may be changed in place."""
    picture = photo
    for layer, painted in zip(controls.layers, brushworks, strict=True):
        if controls.keep_colours:
            _restore_colours(painted, photo, controls.keep_colours)
        for face in faces:
            _spare(face, painted, photo)
        picture = Image.composite(painted, picture, _fitted(layer.mask, photo.size)) if layer.mask else painted
    return picture if controls.strength == 1 else Image.blend(photo, picture, controls.strength)


def as_mask(image: Image.Image) -> Image.Image:
    """Mode L, where 255 is painted. A cut-out's subject is, and so is white or grey drawn on a transparent sheet."""
    if not isinstance(image, Image.Image):
        raise UserError(f"A mask is a PIL image, not {type(image).__name__}. Open a file with PIL.Image.open.")
    viewed = as_viewed(image, keep_alpha=True)
    grey, alpha = viewed.convert("L"), viewed.getchannel("A") if viewed.mode == "RGBA" else None
    sample = np.asarray(viewed.resize((256, 256), Image.Resampling.NEAREST).convert("RGBA"))
    drawn = sample[sample[..., 3] > 127][:, :3]
    has_colours = len(drawn) and np.mean(np.ptp(drawn, axis=1) > COLOURED) > 0.002
    if alpha and len(drawn) and np.asarray(alpha).min() < 128:
        _, counts = np.unique(drawn @ (2**16, 2**8, 1), return_counts=True)  # numbers sort much faster than rows
        is_drawing = np.sort(counts)[-INKS:].sum() >= len(drawn) / 2
        has_black = np.mean(drawn.max(axis=1) < COLOURED) > 0.02
        if not is_drawing or (has_colours and not has_black):
            return alpha
        if has_colours or (np.median(drawn) < COLOURED and np.mean(drawn > 255 - COLOURED) < 0.002):
            raise UserError(
                "The mask has black on a transparent sheet, which may mark what to paint or what to leave. "
                "Make it white where to paint."
            )
    if has_colours:
        raise UserError("The mask has colours. Make it white where to paint, black where not to, and grey between.")
    if np.asarray(grey).max() == 1:  # segmentation tools write 0 and 1
        grey = grey.point(lambda level: 255 * level)
    return Image.composite(grey, Image.new("L", grey.size), alpha) if alpha else grey


def check_fit(mask: Image.Image, size: tuple[int, int]) -> None:
    """A mask may have any size, but only the photo's proportions."""
    if abs(mask.width * size[1] - mask.height * size[0]) > SHAPE_TOLERANCE * mask.width * size[1] + max(size):
        raise UserError(
            f"The mask is {mask.width} x {mask.height}, and the photo {size[0]} x {size[1]}. "
            "Give a mask of the same proportions."
        )


def seen_through(mask: Image.Image, canvas: np.ndarray) -> np.ndarray:
    """The canvas, uint8 [H, W, 3], with the mask's own colours carried on past its sharp edges.

    Strokes would else drag in the colours of what is left unpainted, and draw its outline: a halo.
    """
    cover = np.asarray(mask.resize(canvas.shape[1::-1], Image.Resampling.BOX), np.float32) / 255
    reach = np.ones((2 * STROKE_REACH + 1,) * 2, np.uint8)
    edges = cv2.morphologyEx(cover, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) > 0.5
    beyond = (cv2.dilate(edges.astype(np.uint8), reach) > 0) & (cv2.dilate(cover, reach) - cover > 0.1)
    own = (~beyond & (cover > 0.25)).astype(np.float32)
    weights = blurred(own, STROKE_REACH / 3)[..., None]
    carried = blurred(canvas * own[..., None], STROKE_REACH / 3) / np.maximum(weights, 1e-6)
    return np.where(beyond[..., None] & (weights > 1e-6), carried + 0.5, canvas).clip(0, 255).astype(np.uint8)


def _fitted(mask: Image.Image, size: tuple[int, int]) -> Image.Image:
    return mask.resize(size, Image.Resampling.BILINEAR)  # a sharper filter would ring around an edge


def _restore_colours(painted: Image.Image, photo: Image.Image, share: float) -> None:
    """Keeps the brushwork's lightness and takes the photo's chroma, in Lab.

    A colour looks right only near its own lightness, so a tone curve first brings the mean to the photo's. Being a
    power, the curve clips no stroke.
    """
    means = [_lab(each.resize((64, 64), Image.Resampling.BOX))[..., 0].mean() / 100 for each in (photo, painted)]
    wanted, actual = np.log(np.clip(means, 0.05, 0.95))
    power, rows = float(np.clip(wanted / actual, 0.5, 2)), max(1, STRIP_PIXELS // 16 // photo.width)
    for top in range(0, photo.height, rows):
        box = (0, top, photo.width, min(photo.height, top + rows))
        ours, theirs = _lab(painted.crop(box)), _lab(photo.crop(box))
        theirs[..., 0] = 100 * (ours[..., 0] / 100) ** power
        painted.paste(_rgb(ours + share * (theirs - ours)), box)


def _spare(face: Face, painted: Image.Image, photo: Image.Image) -> None:
    """The face becomes a smoothed likeness under a glaze of the brushwork, which thins over eyes, nose and mouth."""
    reach = face.size
    left, top = max(0, math.floor(face.x - reach)), max(0, math.floor(face.y - reach))
    box = left, top, min(photo.width, math.ceil(face.x + reach)), min(photo.height, math.ceil(face.y + reach))
    if box[2] <= left or box[3] <= top:
        return
    size = box[2] - left, box[3] - top
    scale = min(1, 512 / face.size)  # bounds a close-up's time and memory
    small, unit = (max(1, round(size[0] * scale)), max(1, round(size[1] * scale))), face.size * scale
    ours, theirs = (_lab(each.resize(small, Image.Resampling.BICUBIC, box)) for each in (painted, photo))

    likeness = theirs
    for _ in range(3):
        likeness = cv2.bilateralFilter(likeness, min(9, 2 * round(unit / 50) + 1), 6, unit / 50)
    detail = likeness[..., 0] - blurred(likeness[..., 0], unit / 20)
    features = np.clip(blurred(np.abs(detail), unit / 50) / 10, 0, 1)
    change = ours - likeness
    strokes = change - blurred(change, unit / 15)
    glaze = (1 - 0.7 * features[..., None]) * GLAZE_LIMIT * np.tanh(strokes / GLAZE_KNEE)
    likeness = likeness + glaze + TINT_SHARE * (change - strokes)
    likeness[..., 0] += 0.2 * detail  # a painter draws the features more firmly than a camera does

    down, across = np.ogrid[: small[1], : small[0]]
    distance = np.hypot(across / scale + left - face.x, (down / scale + top - face.y) / 1.25) / face.size
    # Near the oval's rim only what has the skin's colour is spared, so that no ring of the photo surrounds the face.
    centre = distance <= max(0.2, distance.min())
    skin = np.exp(-np.square((theirs - np.median(theirs[centre], axis=0)) / SKIN_SPREAD).sum(axis=2) / 2)
    inner, outer = (np.clip((edge - distance) / 0.12, 0, 1) for edge in (0.42, 0.7))
    cover = blurred(np.maximum(inner, outer * np.clip(2.5 * skin - 0.75, 0, 1)).astype(np.float32), unit / 40)
    oval = Image.fromarray((255 * cover + 0.5).astype(np.uint8))
    painted.paste(_rgb(likeness).resize(size, Image.Resampling.BICUBIC), box, _fitted(oval, size))


def blurred(pixels: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), sigma)


def _lab(picture: Image.Image) -> np.ndarray:
    return cv2.cvtColor(np.asarray(picture, np.float32) / 255, cv2.COLOR_RGB2Lab)


def _rgb(lab: np.ndarray) -> Image.Image:
    return Image.fromarray((255 * cv2.cvtColor(lab.astype(np.float32), cv2.COLOR_Lab2RGB) + 0.5).astype(np.uint8))
