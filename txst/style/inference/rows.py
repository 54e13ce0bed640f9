"""A request's rows, from their checks to their pictures. Every server uses this."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

from PIL import Image
from pydantic import AfterValidator, BaseModel

from txst.errors import TooLarge, UserError
from txst.media.video import looks_like_video
from txst.style.animations import Frames, has_frames
from txst.style.images import ImageError, as_viewed, open_image
from txst.style.inference.controls import BRUSHES
from txst.style.inference.stylizer import MAX_PIXELS, Stylizer
from txst.style.provenance import marked
from txst.support.base64_files import file_in
from txst.support.cancelling import stop_if_cancelled
from txst.support.request_ids import request_id
from txst.support.rows import Row, checked_rows, in_row

MAX_ROWS = 64
MAX_PROMPTS = 16
LEAST_FRAME = 256**2  # a smaller frame is enlarged to the canvas, and so costs as much
SAVING = {"PNG": {"compress_level": 1}, "JPEG": {"quality": 95}, "WEBP": {"quality": 95}}  # PNG's default is slow
FOR_VIDEO = "the server paints no video. Run `txst stylize clip.mp4 -o painted.mp4 --style STYLE`"


def _whole(number: float) -> float:
    if not number.is_integer():
        raise ValueError("must be a whole number")
    return number


class Columns(BaseModel):
    image: Any  # a file's bytes, or those in base64
    style: str | None = None
    style_image: Any = None
    strength: float = 1.0
    seed: Annotated[float, AfterValidator(_whole)] = 0
    brush: float | None = None
    keep_colours: float = 0.0
    mask: Any = None
    spare_faces: bool = False


@dataclass(frozen=True)
class Job:
    """One picture or animation to paint. Its images are open, but only their headers have been read."""

    photo: Image.Image
    styles: Sequence[str] | Mapping[str, float]
    paintings: Sequence[tuple[Image.Image, float]]
    options: Mapping[str, Any]  # the fields of `Controls`, apart from its layers
    mask: Image.Image | None = None
    regions: Sequence[tuple[Image.Image, str]] = ()

    @cached_property
    def frames(self) -> Frames | None:
        """Of an animation, or the pages of a TIFF."""
        with _naming("image"):
            return Frames(self.photo) if has_frames(self.photo) else None

    @property
    def other_images(self) -> list[Image.Image]:
        return [image for image, _ in (*self.paintings, *self.regions)] + ([self.mask] if self.mask else [])

    @property
    def pixels(self) -> float:
        """A brush under 1 paints more pixels than the photo has, and each region paints them all again."""
        sizes = self.frames.sizes if self.frames else ()
        own = sum(max(LEAST_FRAME, width * height) for width, height in sizes) or self.photo.width * self.photo.height
        enlarged = own / min(1, max(BRUSHES[0], self.options["brush"] or 1)) ** 2
        layers = max(1, len(self.regions) + bool(self.styles or self.paintings))
        return layers * enlarged + sum(image.width * image.height for image in self.other_images)

    def paint(self, stylizer: Stylizer, image_format: str) -> tuple[bytes, list[str]]:
        """The file, and remarks. The images are closed afterwards, so that a batch holds only one at a time."""
        texts = stylizer.weights_of(self.styles)
        all_texts = {**texts, **stylizer.weights_of([text for _, text in self.regions])}
        if len(all_texts) + len(self.paintings) > MAX_PROMPTS:
            raise UserError(f"At most {MAX_PROMPTS} prompts can be blended.")
        stop_if_cancelled()
        controls = stylizer.controls(texts, self.paintings, mask=self.mask, regions=self.regions, **self.options)
        # The stylizer does not add the id itself, because the server caches its thumbnails for every caller.
        provenance, buffer = replace(stylizer.provenance, request_id=request_id()), io.BytesIO()
        if self.frames:
            pages = (stylizer.render(page, controls) for page in self.frames)
            pictures = pages if self.frames.are_pages else stylizer.render_frames(self.frames, controls)
            self.frames.write((marked(each, provenance, self.photo) for each in pictures), buffer, image_format)
            self._close()
        else:
            picture = stylizer.render(self.photo, controls)
            picture = as_viewed(picture) if image_format == "JPEG" and picture.mode == "RGBA" else picture
            picture = marked(picture, provenance, self.photo)
            self._close()
            stop_if_cancelled()
            try:
                picture.save(buffer, image_format, **SAVING[image_format])
            except ValueError as error:  # WebP takes at most 16,383 pixels a side
                raise UserError(f"The picture cannot be saved as {image_format}: {error}") from error
        remarks = (stylizer.withdrawal, *stylizer.remarks(all_texts), *controls.remarks)
        return buffer.getvalue(), list(filter(None, remarks))

    def _close(self) -> None:
        for image in (self.photo, *self.other_images):
            image.close()


def opened(content: object, field: str, max_pixels: int = MAX_PIXELS) -> Image.Image:
    try:
        if not isinstance(content, str | bytes):
            raise ValueError("it is no file")
        with _naming(field):
            file = file_in(content)
            try:
                return open_image(io.BytesIO(file), max_pixels=max_pixels)
            except ImageError as error:
                if looks_like_video(file):
                    raise ImageError(FOR_VIDEO) from error
                raise
    except ValueError as error:
        raise UserError(f"{field}: {error}. Send the file's bytes, as base64 in JSON.") from error


@contextmanager
def _naming(field: str) -> Iterator[None]:
    try:
        yield
    except ImageError as error:
        raise (TooLarge if str(error).startswith("too large") else UserError)(f"{field}: {error}.") from error


def within_limit(jobs: Sequence[Job], max_pixels: float) -> Sequence[Job]:
    if (total := sum(job.pixels for job in jobs)) > max_pixels:
        raise TooLarge(
            f"The request has {total / 1e6:.0f} megapixels, and the limit is {max_pixels / 1e6:g}. "
            "Send smaller pictures, or fewer pictures or frames at a time."
        )
    return jobs


def jobs_of(rows: Sequence[Row], max_pixels: float) -> Sequence[Job]:
    """Checks the rows without decoding any image, so that a refusal is quick."""
    jobs = []
    for number, row in enumerate(checked_rows(Columns, rows, MAX_ROWS), start=1):
        with in_row(number):
            photo, styles = opened(row.image, "image"), [] if row.style is None else [row.style]
            paintings = [] if row.style_image is None else [opened(row.style_image, "style_image", 3 * MAX_PIXELS)]
            mask = None if row.mask is None else opened(row.mask, "mask")
        options = row.model_dump(include={"strength", "brush", "keep_colours", "spare_faces"}) | {"seed": int(row.seed)}
        jobs.append(Job(photo, styles, [(each, 1.0) for each in paintings], options, mask))
    return within_limit(jobs, max_pixels)


def painted_rows(stylizer: Stylizer, jobs: Sequence[Job]) -> list[Row]:
    """Each has `image` (a PNG, or a TIFF of pages) and `version`, and from an open or withdrawn model `remarks`."""
    rows: list[Row] = []
    has_remarks = stylizer.info.open or stylizer.withdrawal
    for number, job in enumerate(jobs, start=1):
        with in_row(number):
            picture, remarks = job.paint(stylizer, "TIFF" if job.frames and job.frames.are_pages else "PNG")
        row = {"image": picture, "version": stylizer.version or 0}
        rows.append(row | {"remarks": "\n".join(remarks)} if has_remarks else row)
    return rows
