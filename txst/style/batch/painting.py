"""Painting one file, or a manifest's pending rows. Threads decode and encode while the engine paints."""

import os
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from txst.errors import UserError, without_credentials
from txst.ops.processes import release_large_blocks_when_freed, usable_cores
from txst.style.animations import has_frames
from txst.style.batch import places
from txst.style.batch.job import LoadedJob
from txst.style.batch.manifest import Journal, Manifest, Row
from txst.style.batch.moving import VIDEO_SUFFIXES, paint_moving
from txst.style.images import open_image, write_image
from txst.style.inference.stylizer import MAX_PIXELS
from txst.support.cancelling import Cancelled, cancelled_when, stop_if_cancelled
from txst.support.console import print_remarks, printable
from txst.support.progress import Progress, no_progress

LEAST_THREADS, MOST_THREADS = 3, 6  # one decodes, one paints and one encodes. Each holds a photo.
LARGE_PIXELS = 40_000_000

_one_large_file = threading.Lock()  # for memory's sake: a large photo, an animation or a video


def paint_one(loaded: LoadedJob, target: str, progress: Progress = no_progress) -> None:
    """`progress` counts the frames, if there are several."""
    (source,) = loaded.job.inputs
    try:
        with _painted(loaded, source, target, progress) as file:
            places.publish(file, target)
    except (UserError, OSError, ValueError) as error:
        raise UserError(f"{places.shown(source)}: {_reason(error)}") from error


def paint_pending(loaded: LoadedJob, shard: int = 0, shards: int = 1, progress: Progress = no_progress) -> int:
    """Paints a shard's rows into a journal, and returns how many became pictures. `progress` counts the whole job's."""
    release_large_blocks_when_freed()
    out, columns = loaded.job.out, loaded.columns()
    rows = [row for row in Manifest(out).rows.values() if loaded.job.covers(row) and row.status != "skipped"]
    pending = [row for row in rows if row.status == "pending"]
    # By a hash, so that a shard that is retried has the same rows, whatever the others have painted since.
    own = [row for row in pending if zlib.crc32(os.fsencode(row.input)) % shards == shard]
    journal, painted = Journal(out), 0

    def paint(row: Row) -> bool:
        target = places.joined(out, row.output)
        try:
            with _painted(loaded, row.input, target, lambda *_: stop_if_cancelled()) as file:
                # In this order a kill leaves the picture that its row describes, or none, which the next run paints.
                if replaces := bool(row.output_bytes):
                    places.delete(target)
                facts = {"output_bytes": str(file.stat().st_size), "config_hash": loaded.hash_for(row)}
                journal.add(replace(row, status="painted", **columns, **facts), at_once=replaces)
                places.publish(file, target)
        except Cancelled:
            raise
        except Exception as error:  # whatever one file does to a decoder, the others are still painted
            output = row.output if row.output_bytes else ""
            journal.add(replace(row, status="failed", reason=_reason(error), output=output))
            return False
        return True

    progress(len(rows) - len(pending), len(rows))
    try:
        with _on_threads(paint, own) as results:
            for done, is_painted in enumerate(results, start=len(rows) - len(pending) + 1):
                painted += is_painted
                progress(done, len(rows))
    finally:
        journal.flush()
    return painted


@contextmanager
def _painted(loaded: LoadedJob, source: str, target: str, progress: Progress) -> Iterator[Path]:
    """The finished file, ready to be published."""
    with places.fetched(source) as path, places.staged(target) as file:
        if not (is_moving := bool(VIDEO_SUFFIXES & {path.suffix.lower(), file.suffix.lower()})):
            with open_image(path, max_pixels=MAX_PIXELS) as photo:
                if not (is_moving := has_frames(photo)):
                    if photo.format == "HEIF" and (count := getattr(photo, "n_frames", 1)) > 1:
                        remark = f"{places.shown(source)} holds {count} pictures, and only the main one is painted."
                        print_remarks([printable(remark)])
                    with _one_large_file if photo.width * photo.height > LARGE_PIXELS else nullcontext():
                        write_image(loaded.stylizer.render(photo, loaded.controls), file)
        if is_moving:
            with _one_large_file:
                paint_moving(path, file, loaded.stylizer, loaded.controls, progress)
        yield file


@contextmanager
def _on_threads(work: Callable[[Row], bool], rows: Sequence[Row]) -> Iterator[Iterator[bool]]:
    """The results as they come. Few rows are queued, and leaving the block cancels those that are being painted."""
    threads, waiting, stopped = max(LEAST_THREADS, min(MOST_THREADS, usable_cores())), iter(rows), threading.Event()

    def cancellable(row: Row) -> bool:
        with cancelled_when(stopped.is_set), suppress(Cancelled):
            stop_if_cancelled()
            return work(row)
        return False

    def results() -> Iterator[bool]:
        running = {pool.submit(cancellable, row) for row in islice(waiting, 2 * threads)}
        while running:
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            running |= {pool.submit(cancellable, row) for row in islice(waiting, len(finished))}
            yield from (future.result() for future in finished)

    with ThreadPoolExecutor(threads) as pool:
        try:
            yield results()
        finally:
            stopped.set()


def _reason(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "too large for the memory at hand"
    is_explained = isinstance(error, UserError | OSError | ValueError)
    return without_credentials(str(error) if is_explained else f"{type(error).__name__}: {error}")
