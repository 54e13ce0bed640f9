"""Reading and writing images. Whatever the file, it is read as upright 8-bit sRGB, as a viewer shows it."""

import io
import struct
import warnings
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin, UnidentifiedImageError

from txst.errors import UserError
from txst.media import colours, video
from txst.style import image_faults
from txst.style.provenance import Picture, Provenance, provenance_in, save_options
from txst.support.files import replacing

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000")  # Pillow opens MPO as JPEG
SUFFIXES = frozenset(".jpg .jpeg .jfif .mpo .png .webp .tif .tiff .bmp .gif .avif .heic .heif .jp2".split())
MAX_PIXELS = 300_000_000
MAX_PIXELS_OF = dict.fromkeys(("WEBP", "AVIF", "HEIF", "JPEG2000"), 80_000_000)  # their decoders hold several copies
STRIP_PIXELS = 16_000_000
JPEG_QUALITY = 92
SOFTWARE = "txst"

DECODER_FAULTS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, LookupError, TypeError, struct.error)

Resize = Callable[[Image.Image, tuple[int, int]], Image.Image]

# Photoshop's history or a printer's profile easily passes Pillow's 1 MB. Its limit on all chunks together stays.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)
if "HEIF" not in Image.OPEN:  # the program that imports txst may have registered another HEIF plug-in
    pi_heif.register_heif_opener()


class ImageError(UserError):
    """The message is the reason alone, such as "empty file"."""


def allow_large_images() -> None:
    """Raises Pillow's limit to txst's, and quietens it, for the whole process. Only commands and stages call this."""
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    warnings.filterwarnings("ignore", module=r"PIL\.")


def looks_like_image(head: bytes) -> bool:
    """Whether a file's first 32 bytes are those of a readable format."""
    Image.init()
    return any((accepts := Image.OPEN[name][1]) and accepts(head) for name in FORMATS)


def open_image(source: Path | IO[bytes], *, max_pixels: int = MAX_PIXELS) -> Image.Image:
    """Read the header only, and refuse what would be too large to decode."""
    too_large = "too large: the limit is {:g} megapixels"
    try:
        image = Image.open(source, formats=FORMATS)
    except Image.DecompressionBombError as error:
        pillows_limit = 2 * int(Image.MAX_IMAGE_PIXELS or 0)  # up to twice its limit, Pillow only warns
        raise ImageError(too_large.format(min(max_pixels, pillows_limit // 10**6 * 10**6) / 10**6)) from error
    except UnidentifiedImageError as error:
        raise ImageError(image_faults.why_unidentified(source)) from error
    except DECODER_FAULTS as error:
        raise ImageError(f"unreadable: {error}") from error
    limit = min(max_pixels, MAX_PIXELS_OF.get(image.format or "", MAX_PIXELS))
    if image.width * image.height > limit:
        image.close()
        raise ImageError(too_large.format(limit / 10**6))
    colours.note_code_points(image)
    return image


def resized(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    return image.resize(size, Image.Resampling.HAMMING)


def as_viewed(
    image: Image.Image, *, short_side: int | None = None, keep_alpha: bool = False, resize: Resize = resized
) -> Image.Image:
    """RGB, with alpha over white; or RGBA, if there is alpha to keep. With `short_side`, no larger than that."""
    size = scaled_size(image.size, short_side) if short_side and min(image.size) > short_side else None
    colours.note_code_points(image)
    try:
        loaded = _loaded(image, size)
        picture = _shrunk(loaded, short_side, resize) if size and short_side else _eight_bit(loaded)
    except DECODER_FAULTS as error:
        raise ImageError(f"truncated or damaged: {error}") from error
    except MemoryError as error:
        raise ImageError("too large to decode in the memory at hand") from error
    alpha = picture.getchannel("A") if picture.mode in ("RGBA", "LA") else None
    picture = _srgb(picture.convert(picture.mode[:-1]) if alpha else picture, image)
    if alpha and keep_alpha:
        picture.putalpha(alpha)
    elif alpha:
        picture = Image.composite(picture, Image.new("RGB", picture.size, "white"), alpha)
    picture.info = {}
    picture.getexif()[ExifTags.Base.Orientation] = _orientation(image)
    ImageOps.exif_transpose(picture, in_place=True)
    return picture


def read_image(path: Path, *, short_side: int | None = None, keep_alpha: bool = False) -> Image.Image:
    try:
        with open_image(path) as image:
            return as_viewed(image, short_side=short_side, keep_alpha=keep_alpha)
    except ImageError as error:
        raise ImageError(f"{path}: {error}") from error


def whole_picture(image: Image.Image, side: int) -> np.ndarray:
    """CLIP's own view of an RGB picture, uint8 [side, side, 3]: the short side resized to `side`, then the centre."""
    width, height = (side * length // min(image.size) for length in image.size)
    left, top = round((width - side) / 2), round((height - side) / 2)
    return np.array(image.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + side, top + side)))


def crop_grid(image: Image.Image, short_side: int, size: int) -> np.ndarray:
    """Nine crops spread over a picture, uint8 [9, size, size, 3], which together represent the whole picture."""
    pixels = np.asarray(image.resize(scaled_size(image.size, short_side), Image.Resampling.BICUBIC))
    tops, lefts = (np.linspace(0, side - size, 3).astype(int) for side in pixels.shape[:2])
    return np.stack([pixels[top : top + size, left : left + size] for top in tops for left in lefts])


def jpeg_bytes(image: Image.Image, quality: int = JPEG_QUALITY) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def write_image(image: Image.Image, path: Path) -> None:
    """In the format that the suffix names, with a `marked` picture's metadata. A failure leaves no partial file."""
    image_format = Image.registered_extensions().get(path.suffix.lower())
    if path.suffix.lower() not in SUFFIXES or image_format == "HEIF":
        raise UserError(f"Cannot write a picture as {path.name}. End its name in .jpg, .png or .webp.")
    options = save_options(image.info if isinstance(image, Picture) else {}, {}, SOFTWARE)
    if image.mode == "RGBA" and image_format in ("JPEG", "MPO"):
        image = as_viewed(image)
    with replacing(path) as partial:
        image.save(partial, image_format, **options, **({} if image_format == "TIFF" else {"quality": 95}))


def was_written_by_txst(path: Path) -> bool:
    """False also for a format that has no place for the mark, such as BMP."""
    with suppress(UserError, *DECODER_FAULTS):
        if path.suffix.lower() in (*video.SUFFIXES, ".gif"):  # they have no EXIF
            return bool(read_provenance(path))
        with open_image(path) as image:
            return image.getexif().get(ExifTags.Base.Software) == SOFTWARE
    return False


def read_provenance(path: Path) -> Provenance:
    """Reads only the header, so a picture that was cut short still tells."""
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    comment = video.Video(path).comment if path.suffix.lower() in video.SUFFIXES else None
    try:
        provenance = _provenance_of_picture(path) if comment is None else provenance_in(comment)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    if provenance is None:
        raise UserError(
            f"{path} does not say what made it. Screenshots, chat apps and some editors drop that, so ask for the "
            "file as txst wrote it. A BMP, a still GIF, or a picture from an earlier release of txst never had it."
        )
    return provenance


def _provenance_of_picture(path: Path) -> Provenance | None:
    with open_image(path) as image:
        if image.format == "PNG" and "xmp" not in image.info:  # some editors put it after the pixels
            with suppress(*DECODER_FAULTS):
                image.load()
        return provenance_in(image)


def scaled_size(size: tuple[int, int], short_side: int) -> tuple[int, int]:
    return round(size[0] * short_side / min(size)), round(size[1] * short_side / min(size))


def _loaded(image: Image.Image, size: tuple[int, int] | None) -> Image.Image:
    if fault := image_faults.misread_tiff(image):
        raise ImageError(fault)
    if size:
        image.draft(None, size)  # a JPEG decodes several times faster at 1/2, 1/4 or 1/8 size
    file, name = getattr(image, "fp", None), getattr(image, "filename", "")
    if name:
        image.filename = ""  # type: ignore[attr-defined]  # with a name, Pillow would mmap and scramble a rotated TIFF
    try:
        image.load()
    except OSError:
        if image.format not in ("JPEG", "MPO") or not file:
            raise
        with open(name, "rb") if name else nullcontext(file) as source:  # Pillow has closed a file that it opened
            if not (recovered := image_faults.unended_jpeg(source, size)):
                raise
        return recovered
    finally:
        if name:
            image.filename = name  # type: ignore[attr-defined]
    return image_faults.with_true_greys(image)


def _shrunk(image: Image.Image, short_side: int, resize: Resize) -> Image.Image:
    size, factor = scaled_size(image.size, short_side), min(image.size) // (2 * short_side)
    if factor < 2:
        return resize(_eight_bit(image), size)
    # In strips, so that converting a museum scan never holds a second copy of it.
    rows = max(1, STRIP_PIXELS // (image.width * factor)) * factor
    strips = [
        _eight_bit(image.crop((0, top, image.width, min(top + rows, image.height)))).reduce(factor)
        for top in range(0, image.height, rows)
    ]
    reduced = Image.new(strips[0].mode, (strips[0].width, sum(strip.height for strip in strips)))
    for index, strip in enumerate(strips):
        reduced.paste(strip, (0, index * rows // factor))
    return resize(reduced, size)


def _eight_bit(image: Image.Image) -> Image.Image:
    """L, LA, RGB, RGBA or CMYK: the modes that can be resized and given a colour profile."""
    if image.mode[0] in "IF":
        # Pillow's own conversion clips at 255 and would turn these white.
        values = np.asarray(image)
        white = 1.0 if image.mode == "F" else 65535
        grey = Image.fromarray((np.nan_to_num(values / white).clip(0, 1) * 255).round().astype(np.uint8))
        if "transparency" in image.info:
            grey.putalpha(Image.fromarray(values != image.info["transparency"]).convert("L"))
        return grey
    mode = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if image.has_transparency_data and mode != "CMYK":
        mode += "A"
    return image if image.mode == mode else image.convert(mode)


def _srgb(picture: Image.Image, original: Image.Image) -> Image.Image:
    """A profile prevails over whatever else the file says of its colours, except over PNG's cICP."""
    has_cicp = original.format == "PNG" and "nclx_profile" in original.info
    profile = None if has_cicp else original.info.get("icc_profile")
    transform = _transform(profile, picture.mode) if isinstance(profile, bytes) else None
    if transform:
        return transform.apply(picture)
    return colours.to_srgb(picture.convert("RGB"), colours.stated_space(original))


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is damaged or does not fit the image, which a viewer ignores too."""
    try:
        source, srgb = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(source, srgb, mode, "RGB", flags=ImageCms.Flags.NOCACHE)  # shared by threads
    except (OSError, ImageCms.PyCMSError):
        return None


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except DECODER_FAULTS:
        return 1
