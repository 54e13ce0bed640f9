"""Files that Pillow refuses or misreads: naming their format, and decoding those that can be recovered."""

import io
import re
import struct
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, TiffImagePlugin

BITS, COMPRESSION, PHOTOMETRIC, SAMPLES, PLANAR, EXTRA_SAMPLES, SAMPLE_FORMAT = 258, 259, 262, 277, 284, 338, 339
_COLOURS = {0: "grey", 1: "grey", 2: "RGB", 3: "palette", 5: "CMYK", 6: "YCbCr", 8: "Lab", 9: "Lab", 10: "Lab"}
_RAW = (32803, 34892)  # a camera's sensor data
_REMEDY = "Save it as an 8-bit RGB TIFF or as a JPEG"
_OTHER_FORMATS = {
    "Photoshop (PSD)": rb"8BPS",
    "JPEG XL": rb"\xff\x0a|\x00\x00\x00\x0cJXL ",
    "PDF": rb"%PDF",
    "PostScript": rb"%!PS|\xc5\xd0\xd3\xc6",
    "SVG": rb"\s*<svg",
    "OpenEXR": rb"v/1\x01",
    "GIMP (XCF)": rb"gimp xcf",
    "Netpbm": rb"P[1-7]\s[\d#W]",
    "camera raw": rb"FUJIFILMCCD|IIRO|IIU\x00|....ftypcrx ",
}
_SCAN_END = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_MID_GREY = 128  # what libjpeg paints where data is missing


def other_format(head: bytes) -> str | None:
    """The reason for rejecting a file with these first bytes, if they are those of an unsupported image format."""
    formats = (name for name, start in _OTHER_FORMATS.items() if re.match(start, head, re.DOTALL))
    return next((f"unsupported format: {name}. {_REMEDY}" for name in formats), None)


def why_unidentified(source: Path | IO[bytes]) -> str:
    if isinstance(source, Path | str):
        with open(source, "rb") as file:
            return why_unidentified(file)
    source.seek(0)
    if (head := source.read(32)).startswith(b"MM\x00+"):
        return f"unsupported format: a big-endian BigTIFF. {_REMEDY}"
    if head.startswith(tuple(TiffImagePlugin.PREFIXES)) and BITS in (tags := _tiff_tags(source, head)):
        return f"unsupported format: {_kind_of_tiff(tags)}. {_REMEDY}"
    return other_format(head) or "not an image, or its header is damaged"


def misread_tiff(image: Image.Image) -> str | None:
    """The reason for rejecting a TIFF that Pillow would open and then decode to wrong pixels."""
    if not (tags := getattr(image, "tag_v2", None)):
        return None
    bits, is_signed = _first(tags, BITS, 1), _first(tags, SAMPLE_FORMAT, 1) == 2
    in_planes = tags.get(PLANAR) == 2 and tags.get(SAMPLES, 1) > 1 and bits > 8
    return f"unsupported format: {_kind_of_tiff(tags)}. {_REMEDY}" if in_planes or is_signed else None


def with_true_greys(image: Image.Image) -> Image.Image:
    """Pillow does not rescale a grey TIFF of 12 or 32 bits, nor invert one of over 8 bits in which 0 is white."""
    tags = getattr(image, "tag_v2", None)
    if not tags or image.mode[0] not in "IF":
        return image
    bits, is_negative = _first(tags, BITS, 16), tags.get(PHOTOMETRIC) == 0
    if not is_negative and (bits == 16 or image.mode == "F"):
        return image
    values = np.asarray(image)
    if image.mode == "F":
        return Image.fromarray(1 - values)
    levels = (values.view(np.uint32) if bits == 32 else values) >> bits - 8
    return Image.fromarray((255 - levels if is_negative else levels).astype(np.uint8))


def unended_jpeg(file: IO[bytes], size: tuple[int, int] | None) -> Image.Image | None:
    """The picture, if the file lacks only its end marker, as some phones' panoramas do.

    It is decoded twice, with different filling after its last scan. If that shows in the pixels, lines are missing.
    """
    file.seek(0)
    content = file.read()
    if (start := content.rfind(b"\xff\xda")) < 0:
        return None
    scans = content[: marker.start() if (marker := _SCAN_END.search(content, start + 2)) else len(content)]
    pictures = []
    for filling in (b"\x00", b"\x5a"):
        picture = Image.open(io.BytesIO(scans.rstrip(b"\xff") + filling * 64 + b"\xff\xd9"), formats=["JPEG"])
        if size:
            picture.draft(None, size)
        pictures.append(picture.copy())
    corner = np.asarray(pictures[0].crop((0, pictures[0].height - 1, pictures[0].width, pictures[0].height)))
    is_whole = pictures[0].tobytes() == pictures[1].tobytes() and (corner != _MID_GREY).any()
    return pictures[0] if is_whole else None


def _tiff_tags(file: IO[bytes], head: bytes) -> dict[int, Any]:
    try:
        tags = TiffImagePlugin.ImageFileDirectory_v2(head[: 16 if head[2] == 43 else 8])
        file.seek(tags.next or 0)
        tags.load(file)
        return dict(tags)
    except (OSError, ValueError, SyntaxError, OverflowError, struct.error):
        return {}


def _kind_of_tiff(tags: Any) -> str:
    if (photometric := tags.get(PHOTOMETRIC)) in _RAW:
        return "camera raw"
    number = {2: " signed", 3: " floating-point"}.get(_first(tags, SAMPLE_FORMAT, 1), "")
    description = f"a TIFF of {_first(tags, BITS, 1)}-bit{number} {_COLOURS.get(photometric, 'colour')}"
    if EXTRA_SAMPLES in tags:
        description += " with alpha"
    if tags.get(PLANAR) == 2:
        description += " in separate planes"
    if tags.get(COMPRESSION, 1) not in TiffImagePlugin.COMPRESSION_INFO:
        description += f" with compression {tags[COMPRESSION]}"
    return description


def _first(tags: Any, tag: int, default: int) -> int:
    value = tags.get(tag, default)
    return value[0] if isinstance(value, tuple) else value
