"""Painting a file of many pictures: a video, an animation, or a TIFF's pages."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from txst.errors import UserError
from txst.media import encoding, video
from txst.style.animations import Frames
from txst.style.images import SOFTWARE, open_image
from txst.style.inference.controls import Controls
from txst.style.inference.stylizer import MAX_PIXELS, Stylizer
from txst.style.provenance import xmp_of
from txst.support.console import counted, print_remarks
from txst.support.files import replacing
from txst.support.progress import Progress, no_progress

VIDEO_SUFFIXES = video.SUFFIXES
WRITTEN_VIDEO_SUFFIXES = frozenset(encoding.CONTAINERS)

Item = TypeVar("Item")


def paint_moving(
    source: Path, target: Path, stylizer: Stylizer, controls: Controls, progress: Progress = no_progress
) -> None:
    """In the format that the target's suffix names. A GIF may also become a video. A failure leaves no partial file."""
    if VIDEO_SUFFIXES & {source.suffix.lower(), target.suffix.lower()}:
        if source.suffix.lower() not in VIDEO_SUFFIXES | {".gif"}:
            raise UserError(f"Only a video or a GIF can become a video. End the name in {source.suffix}.")
        clip, comment = video.Video(source), xmp_of(stylizer.provenance)
        if left_out := encoding.write_video(_painted(clip, stylizer, controls, progress), clip, target, comment):
            tracks = f"{counted(left_out, 'track')} of subtitles, or of sound that FFmpeg cannot read"
            print_remarks([f"{source.name} is painted without {tracks}."])
        return
    with open_image(source, max_pixels=MAX_PIXELS) as image:
        frames, image_format = Frames(image), Image.registered_extensions().get(target.suffix.lower(), "")
        if frames.are_pages:
            pictures: Iterable[Image.Image] = (stylizer.render(page, controls) for page in frames)
        else:
            pictures = stylizer.render_frames(frames, controls)
        with replacing(target) as partial, partial.open("w+b") as file:
            frames.write(_reporting(pictures, len(frames.sizes), progress), file, image_format, SOFTWARE)


def _painted(clip: video.Video, stylizer: Stylizer, controls: Controls, progress: Progress) -> Iterator[video.Frame]:
    frame: video.Frame

    def photos() -> Iterator[Image.Image]:
        nonlocal frame  # itertools.tee would hold dozens of frames
        for frame in clip.frames():
            yield Image.fromarray(frame.pixels)

    for picture in _reporting(stylizer.render_frames(photos(), controls), clip.frame_count, progress):
        yield replace(frame, pixels=np.asarray(picture))


def _reporting(items: Iterable[Item], total: int, progress: Progress) -> Iterator[Item]:
    for done, item in enumerate(items, start=1):
        yield item
        progress(done, max(done, total))
