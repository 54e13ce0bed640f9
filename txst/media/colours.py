"""Colours that a picture's file states without an ICC profile, and their conversion to sRGB.

HEIC, AVIF and PNG state them as code points of ITU-T H.273, and cameras mark Adobe RGB in EXIF. Pillow ignores both,
and its Little CMS cannot make a profile from them.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Literal, NamedTuple

import numpy as np
import pi_heif
from PIL import ExifTags, Image, PngImagePlugin

Chromaticities = tuple[float, ...]  # x and y of white, red, green and blue
Transfer = Literal["sRGB", "PQ", "HLG"] | float  # a number is a gamma

D65, P3 = (0.3127, 0.329), (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
SRGB, ADOBE_RGB = (*D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06), (*D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
# By H.273's code points. Viewers show the other primaries and transfers, which are those of television, as sRGB.
PRIMARIES = {9: (*D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046), 11: (0.314, 0.351, *P3), 12: (*D65, *P3)}
TRANSFERS: dict[int, Transfer] = {4: 2.2, 5: 2.8, 8: 1.0, 16: "PQ", 17: 2.6, 18: "HLG"}
HDR_WHITE = 203  # cd/m², of a white sheet of paper (ITU-R BT.2408)
KNEE = 0.75  # of that white. HDR is kept as it is up to here, and all that is brighter is pressed into the rest.
STEPS = 2**14  # of linear light, in the table that encodes it
STRIP_PIXELS = 100_000
BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])

_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, LookupError, TypeError, struct.error)


class ColourSpace(NamedTuple):
    chromaticities: Chromaticities = SRGB
    transfer: Transfer = "sRGB"


def note_code_points(image: Image.Image) -> None:
    """Puts an AVIF's or a PNG's in `info`, as the HEIF plug-in does. Loading the pixels may close the file."""
    if image.format in ("AVIF", "PNG") and "nclx_profile" not in image.info:
        with suppress(*_DAMAGE), _file_of(image) as file:
            points = _cicp_chunk(file) if image.format == "PNG" else pi_heif.open_heif(file).info.get("nclx_profile")
            if points:
                image.info["nclx_profile"] = points


def stated_space(image: Image.Image) -> ColourSpace:
    """sRGB if the file states nothing else, or if what it states is damaged."""
    with suppress(*_DAMAGE, ZeroDivisionError):
        if points := image.info.get("nclx_profile"):
            primaries, transfer = points["color_primaries"], points["transfer_characteristics"]
            return ColourSpace(PRIMARIES.get(primaries, SRGB), TRANSFERS.get(transfer, "sRGB"))
        if "chromaticity" in image.info and "gamma" in image.info and "srgb" not in image.info:
            chromaticities, gamma = tuple(image.info["chromaticity"]), 1 / image.info["gamma"]
            # Many programs describe sRGB in this way, as nearly as it can be.
            is_srgb = np.allclose(chromaticities, SRGB, atol=0.005) and abs(gamma - 2.2) < 0.05
            is_usable = min(chromaticities) > 0 and np.linalg.cond(_to_xyz(chromaticities)) < 100
            return ColourSpace(chromaticities, gamma) if is_usable and not is_srgb else ColourSpace()
        if _is_dcf_option_file(image.getexif()):
            return ColourSpace(ADOBE_RGB, 563 / 256)
    return ColourSpace()


def to_srgb(picture: Image.Image, space: ColourSpace) -> Image.Image:
    """Changes an RGB picture in place, and returns it. Colours outside sRGB are clipped."""
    if space == ColourSpace():
        return picture
    source, target = _to_xyz(space.chromaticities), _to_xyz(SRGB)
    whites = (BRADFORD @ target.sum(axis=1)) / (BRADFORD @ source.sum(axis=1))
    matrix = (np.linalg.inv(BRADFORD @ target) @ np.diag(whites) @ BRADFORD @ source).astype(np.float32)
    decoding, rows = _light(np.arange(256) / 255, space.transfer).astype(np.float32), STRIP_PIXELS // picture.width + 1
    encoding = np.searchsorted(_light(np.arange(0.5, 255) / 255, "sRGB"), np.linspace(0, 1, STEPS + 1)).astype(np.uint8)
    for top in range(0, picture.height, rows):
        box = (0, top, picture.width, min(picture.height, top + rows))
        light = decoding[np.asarray(picture.crop(box))]
        if space.transfer == "HLG":  # it holds the scene's light, which a display of 1,000 cd/m² shows with a gamma
            light *= 1000 / HDR_WHITE * (light @ source[1])[..., None] ** 0.2
        light = light @ matrix.T
        if space.transfer in ("PQ", "HLG"):
            brightest = light.max(axis=2, keepdims=True).clip(KNEE)  # one factor for all channels keeps the hue
            excess = (brightest - KNEE) / (1 - KNEE)
            light *= (KNEE + (1 - KNEE) * excess / (1 + excess)) / brightest
        picture.paste(Image.fromarray(encoding[(STEPS * light.clip(0, 1) + 0.5).astype(np.uint16)]), box)
    return picture


@contextmanager
def _file_of(image: Image.Image) -> Iterator[IO[bytes]]:
    file = getattr(image, "fp", None)
    if file and getattr(image, "tile", None):
        position = file.tell()
        try:
            yield file
        finally:
            file.seek(position)
    else:
        with open(getattr(image, "filename", ""), "rb") as reopened:
            yield reopened


def _cicp_chunk(file: IO[bytes]) -> dict[str, int] | None:
    file.seek(8)
    chunks = PngImagePlugin.ChunkStream(file)
    while True:
        name, start, length = chunks.read()
        if name == b"cICP":
            return dict(zip(("color_primaries", "transfer_characteristics"), file.read(2), strict=True))
        if name == b"IDAT":
            return None
        file.seek(start + length + 4)


def _is_dcf_option_file(exif: Image.Exif) -> bool:
    """DCF calls Adobe RGB uncalibrated, and names it by an index and by its primaries. Some cameras write a 2."""
    tags = exif.get_ifd(ExifTags.IFD.Exif)
    if (space := tags.get(ExifTags.Base.ColorSpace)) in (1, 2):
        return space == 2
    if ExifTags.IFD.Interop in tags and exif.get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex) == "R03":
        return True
    primaries = exif.get(ExifTags.Base.PrimaryChromaticities)
    return primaries is not None and np.allclose([float(value) for value in primaries], ADOBE_RGB[2:], atol=0.005)


def _to_xyz(chromaticities: Chromaticities) -> np.ndarray:
    """The matrix from linear RGB to CIE XYZ."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    points = np.stack([x, y, 1 - x - y])
    return points[:, 1:] * np.linalg.solve(points[:, 1:], points[:, 0] / y[0])


def _light(signal: np.ndarray, transfer: Transfer) -> np.ndarray:
    """From signals of 0 to 1 to linear light. PQ and HLG are those of ITU-R BT.2100."""
    if transfer == "sRGB":
        return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    if transfer == "PQ":
        root = signal ** (1 / 78.84375)
        return 10_000 / HDR_WHITE * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
    if transfer == "HLG":
        return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return signal**transfer
