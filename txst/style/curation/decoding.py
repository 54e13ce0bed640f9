"""Decoding a collection's files once: on every core, into a cache that lets later runs skip or resume."""

import hashlib
import io
import os
import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pic_scale
from PIL import Image

from txst.data.readers.sources import READ_FAULTS, SourceFile
from txst.errors import UserError, is_machines_fault
from txst.ops.processes import keep_freed_memory, usable_cores
from txst.style.config import Curate
from txst.style.curation.decode_store import DecodeStore
from txst.style.curation.likeness import flags_of, sketch_of, thumbnail_of
from txst.style.image_faults import other_format
from txst.style.images import JPEG_QUALITY, ImageError, as_viewed, jpeg_bytes, looks_like_image, open_image, resized

IN_MEMORY_BYTES = 32 * 2**20  # a larger file is copied to a temporary file, and nothing is read ahead of it
LARGE_PIXELS = 40_000_000  # images above this are decoded one at a time
DECODER_BYTES = 64 * 2**20  # with DECODER_BYTES_PER_PIXEL, an upper bound on a decoder's memory
DECODER_BYTES_PER_PIXEL = 16
COMMIT_EVERY = 200
READ_AHEAD = 16  # files for each worker, so that none idles while the cache commits
CACHE_FILE = "decoded.sqlite"
NOT_AN_IMAGE = "not an image"

_one_large_image = threading.Lock()


@dataclass(frozen=True, slots=True)
class Decoded:
    fault: str | None = None
    digest: str = ""  # of the original file
    width: int = 0
    height: int = 0
    flags: str = ""
    sketch: bytes = b""
    jpeg_size: int = 0


class DecodeCache:
    """One collection's results, by file name, size and time stamp. Deleting it changes no result."""

    def __init__(self, path: Path, settings: Curate) -> None:
        self.settings, self._store = settings, DecodeStore(path)

    def decode(self, entries: Sequence[SourceFile], advance: Callable[[], None]) -> list[Decoded]:
        """A result for each entry. Calls `advance` once for each."""
        cached = (self._store.row(entry.name, entry.size, entry.stamp) for entry in entries)
        results = [Decoded(*row[3:]) if row else None for row in cached]
        missing = [index for index, result in enumerate(results) if result is None]
        for _ in range(len(entries) - len(missing)):
            advance()
        try:
            decoded = _decode_all([entries[index] for index in missing], self.settings)
            for count, (index, (result, jpeg)) in enumerate(zip(missing, decoded, strict=True), start=1):
                results[index], entry = result, entries[index]
                self._store.put((entry.name, entry.size, entry.stamp, *astuple(result)), jpeg)
                if count % COMMIT_EVERY == 0:
                    self._store.commit()
                advance()
        finally:
            self._store.commit()
        return [result for result in results if result]

    def jpeg(self, digest: str) -> bytes:
        return self._store.jpeg(digest)


def _decode_all(entries: Sequence[SourceFile], settings: Curate) -> Iterator[tuple[Decoded, bytes]]:
    """In order. Only this thread reads, because an archive is one stream; Pillow releases the GIL."""
    keep_freed_memory(2**26)
    workers, held_bytes = usable_cores(), 0
    pending: deque[tuple[Future[tuple[Decoded, bytes]], int]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for entry in entries:
            pending.append((pool.submit(_decode, entry.name, _read_content(entry), settings), entry.size))
            held_bytes += entry.size
            max_bytes = 0 if entry.size > IN_MEMORY_BYTES else workers * IN_MEMORY_BYTES
            while len(pending) > workers * READ_AHEAD or held_bytes > max_bytes:
                future, size = pending.popleft()
                held_bytes -= size
                yield future.result()
        while pending:
            yield pending.popleft()[0].result()


def _read_content(entry: SourceFile) -> IO[bytes] | str:
    """The content, or why there is none worth decoding."""
    if not entry.size:
        return "empty file"
    try:
        with entry.open() as file:
            head = file.read(32)
            if not looks_like_image(head):
                return other_format(head) or NOT_AN_IMAGE
            if entry.size <= IN_MEMORY_BYTES:
                return io.BytesIO(head + file.read(entry.size))
            copy = tempfile.TemporaryFile()  # noqa: SIM115 (closed by _decode)
            copy.write(head)
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            return copy
    except (*READ_FAULTS, MemoryError) as error:
        if is_machines_fault(error):
            raise _machine_error(entry.name, error) from error
        return f"unreadable: {error}"


def _decode(name: str, content: IO[bytes] | str, settings: Curate) -> tuple[Decoded, bytes]:
    if isinstance(content, str):
        return Decoded(content), b""
    with content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()[:32]  # type: ignore[call-overload]
        content.seek(0)
        width = height = 0
        try:
            image = open_image(content)
            width, height = image.size
            if min(width, height) < settings.min_side:
                raise ImageError(f"too small: {width} x {height}, and curate.min_side is {settings.min_side}")
            if max(width, height) > settings.max_aspect * min(width, height):
                raise ImageError(f"extreme shape: {width} x {height}, and curate.max_aspect is {settings.max_aspect:g}")
            with _one_large_image if width * height > LARGE_PIXELS else nullcontext():
                picture = as_viewed(image, short_side=settings.short_side, resize=_resized_quickly)
                image.close()
        except (ImageError, MemoryError) as error:
            cause = error if isinstance(error, MemoryError) else error.__cause__
            if cause and (is_machines_fault(cause) or not _has_memory_for(width * height)):
                raise _machine_error(name, cause if is_machines_fault(cause) else MemoryError()) from error
            return Decoded(str(error), digest), b""
    if (picture.width > picture.height) != (width > height):  # turned upright
        width, height = height, width
    jpeg, thumbnail = _encoded(name, picture), thumbnail_of(picture)
    return Decoded(None, digest, width, height, flags_of(thumbnail), sketch_of(thumbnail), len(jpeg)), jpeg


def _encoded(name: str, picture: Image.Image) -> bytes:
    """Pillow releases the GIL only while it encodes into a real file. Linux can keep such a file in memory."""
    if not hasattr(os, "memfd_create"):
        return jpeg_bytes(picture)
    try:
        with open(os.memfd_create("jpeg"), "w+b", buffering=0) as file:
            picture.save(file, "JPEG", quality=JPEG_QUALITY)
            file.seek(0)
            return file.read()
    except OSError as error:
        raise _machine_error(name, error) from error


def _has_memory_for(pixels: int) -> bool:
    """A decoder that runs out of memory often reports a broken file. This only reserves the memory, and uses none."""
    try:
        np.empty(DECODER_BYTES + DECODER_BYTES_PER_PIXEL * pixels, np.uint8)
    except MemoryError:
        return False
    return True


def _machine_error(name: str, error: BaseException) -> UserError:
    """The stage must fail. If it rejected the file, DVC would keep that result after the machine had recovered."""
    cause = "out of memory" if isinstance(error, MemoryError) else error
    return UserError(
        f"Cannot decode {name} on this machine: {cause}. The file may be good, so it was not rejected. "
        "Free some disk space or memory, or fix the file's permissions, and run again."
    )


def _resized_quickly(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Pillow's resizing has no SIMD, and would be a third of a JPEG's whole cost."""
    if image.mode != "RGB":
        return resized(image, size)
    return pic_scale.resize(image, size, pic_scale.Resampling.CATMULL_ROM)
