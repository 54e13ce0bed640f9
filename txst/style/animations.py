"""Picture files that hold several pictures: animations, and the pages of a TIFF."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from txst.errors import TooLarge, UserError
from txst.style.images import DECODER_FAULTS, ImageError
from txst.style.provenance import save_options

ANIMATED = (
    "GIF",
    "PNG",
    "WEBP",
    "AVIF",
)  # the further images of an MPO or a HEIC are previews, depth maps and the like
MAX_FRAMES = 10_000
MAX_PIXELS = 200_000_000  # of all frames. Pillow holds them while it writes, at up to 8 bytes a pixel.
PREVIEW_OR_MASK = 0b101  # bits of a TIFF's NewSubfileType
GIF_TICK, HURRIED, UNHURRIED = 10, 10, 100  # in milliseconds. Browsers slow a frame that is as short as `HURRIED`.
TRANSPARENT = 255  # in a GIF's palette
PALETTE_SAMPLE = 500_000
SAVING: dict[str, dict[str, Any]] = {
    "PNG": {"compress_level": 3},
    "WEBP": {"quality": 90},
    "AVIF": {"quality": 85, "speed": 8},
}


def has_frames(image: Image.Image) -> bool:
    """Whether an opened file has more than one frame or page to paint. It decodes nothing."""
    with _reading():
        if image.format == "TIFF":
            return getattr(image, "is_animated", False) and len(Frames(image).sizes) > 1
        return image.format in ANIMATED and getattr(image, "is_animated", False)


class Frames:
    """The frames or pages of an opened file. Making it decodes nothing, so `sizes` can be checked first."""

    def __init__(self, image: Image.Image) -> None:
        self.image, self.are_pages = image, image.format == "TIFF"
        self.durations: list[float] = []  # in milliseconds, of the frames that have been read
        # A GIF counts its repeats, and the others count all plays. 0 is for ever.
        loop = image.info.get("loop")
        self.plays = (loop or 0) if image.format != "GIF" else 1 if loop is None else loop and loop + 1
        with _reading():
            if self.are_pages:
                self._sizes = dict(_pages(image))
            elif (count := getattr(image, "n_frames", 1)) <= MAX_FRAMES:
                # An animated PNG may start with a still for programs that cannot animate.
                self._sizes = dict.fromkeys(range(bool(image.info.get("default_image")), count), image.size)
            else:
                raise ImageError(f"too large: the limit is {MAX_FRAMES:,} frames")
        self.sizes = list(self._sizes.values())

    def __iter__(self) -> Iterator[Image.Image]:
        """The file's own image each time, moved on to the next frame."""
        for place, size in self._sizes.items():
            with _reading():
                self.image.seek(place)
                if not self.are_pages:
                    if self.image.size != size:  # Pillow would enlarge a GIF, past the size that was checked
                        raise ValueError("a frame lies outside the picture")
                    self.image.load()  # a WebP's frame tells its duration only then
            self.durations.append(self.image.info.get("duration", 0))
            yield self.image

    def check_format(self, image_format: str | None) -> None:
        """Raises `UserError` unless `write` can put all of them in that format."""
        count = len(self.sizes)
        if self.are_pages and image_format != "TIFF":
            raise UserError(f"It has {count} pages, which only a TIFF can hold. Write it as .tif.")
        if not self.are_pages and image_format not in ANIMATED:
            raise UserError(f"It has {count} frames, which that format cannot hold. Write it as .gif, .webp or .png.")
        if not self.are_pages and (pixels := count * self.image.width * self.image.height) > MAX_PIXELS:
            raise TooLarge(
                f"Its {count} frames have {pixels / 1e6:.0f} megapixels, and the limit is {MAX_PIXELS / 1e6:g}. "
                "Paint it as a video, which has no limit; for a GIF, end -o in .mp4."
            )

    def write(
        self, pictures: Iterable[Image.Image], file: IO[bytes], image_format: str, software: str | None = None
    ) -> None:
        """Writes a `marked` picture for each frame, with its timing. The file must be open for reading too."""
        self.check_format(image_format)
        if self.are_pages:
            with TiffImagePlugin.AppendingTiffWriter(file) as pages:  # `save_all` would hold every page
                for picture in pictures:
                    picture.save(pages, "TIFF", **save_options(picture.info, {}, software))
                    pages.newFrame()
            return
        frames, durations = list(pictures), self.durations
        options = save_options(frames[0].info, {}, software) | SAVING.get(image_format, {}) | {"loop": self.plays}
        if image_format == "GIF":
            if self.image.format != "GIF":
                durations = _in_ticks(durations)
            options = {"comment": frames[0].info["xmp"]} | _to_palette(frames)
            options |= {} if self.plays == 1 else {"loop": min(max(0, self.plays - 1), 65_535)}
        else:
            if self.image.format == "GIF":
                durations = [UNHURRIED if duration <= HURRIED else duration for duration in durations]
            if image_format != "PNG":
                durations = _in_ticks(durations, 1)
            if len({frame.mode for frame in frames}) > 1:
                for frame in frames:
                    frame.putalpha(frame.getchannel("A") if frame.mode == "RGBA" else 255)
        try:
            frames[0].save(file, image_format, save_all=True, append_images=frames[1:], duration=durations, **options)
        except (ValueError, RuntimeError, struct.error) as error:
            raise UserError(f"The animation cannot be saved as {image_format}: {error}. Try another format.") from error


def _pages(image: Image.Image) -> list[tuple[int, tuple[int, int]]]:
    """Each page's place and size. A scan's smaller copies and its masks are stored like pages, and are none."""
    pages: list[tuple[int, tuple[int, int]]] = []
    for place in range(MAX_FRAMES + 1):
        try:
            image.seek(place)
        except EOFError:
            image.seek(0)
            return pages
        except SyntaxError:  # Pillow has no mode for a mask, but has read its tags
            if _is_page(image):
                raise
        if _is_page(image):
            pages.append((place, image.size))
    raise ImageError(f"too large: the limit is {MAX_FRAMES:,} pages")


def _is_page(image: Image.Image) -> bool:
    return not getattr(image, "tag_v2", {}).get(ExifTags.Base.NewSubfileType, 0) & PREVIEW_OR_MASK


def _in_ticks(durations: Sequence[float], tick: int = GIF_TICK) -> list[float]:
    """Rounds the frames' times and not their durations, so that the errors do not add up."""
    times = (tick * round(time / tick) for time in accumulate(durations, initial=0))
    return [max(end - start, HURRIED + tick if tick == GIF_TICK else tick) for start, end in pairwise(times)]


def _to_palette(frames: list[Image.Image]) -> dict[str, Any]:
    """Replaces the frames, and returns the options that save them. A palette for each, or dithering, would flicker."""
    count, choose = PALETTE_SAMPLE // len(frames), np.random.default_rng(0).integers
    sample = np.stack(
        [
            np.asarray(frame.convert("RGB")).reshape(-1, 3)[choose(frame.width * frame.height, size=count)]
            for frame in frames
        ]
    )
    palette, has_holes = Image.fromarray(sample).quantize(TRANSPARENT), False
    for place, frame in enumerate(frames):
        frames[place] = frame.convert("RGB").quantize(palette=palette, dither=Image.Dither.NONE)
        frames[place].putpalette((*(palette.getpalette() or ()), *bytes(768))[:768])
        if frame.mode == "RGBA" and (holes := frame.getchannel("A").point(lambda alpha: 255 * (alpha < 128))).getbbox():
            frames[place].paste(TRANSPARENT, mask=holes)
            has_holes = True
    return {"transparency": TRANSPARENT, "disposal": 2, "optimize": False} if has_holes else {}


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise ImageError("too large: a frame has more pixels than can be decoded") from error
    except DECODER_FAULTS as error:
        raise ImageError(f"truncated or damaged: {error}") from error
