"""Where each picture goes, and which are stale. No input is ever overwritten, and others' files only on request."""

import os
import posixpath
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate, chain, count

from txst.errors import UserError
from txst.ops.dvc.storage import PARALLEL_REQUESTS
from txst.style.batch import places
from txst.style.batch.job import Job, LoadedJob
from txst.style.batch.listing import Input, examined, inputs_at, is_inside
from txst.style.batch.manifest import Manifest, Row
from txst.style.batch.moving import VIDEO_SUFFIXES
from txst.style.images import SUFFIXES, allow_large_images, was_written_by_txst
from txst.support.console import some

EDITED = "its picture has been edited since it was painted. Move that away, or add --overwrite to replace it"


def names_a_file(address: str) -> bool:
    return posixpath.splitext(address)[1].lower() in SUFFIXES | VIDEO_SUFFIXES and not os.path.isdir(address)


def lone_target(job: Job, *, into_folder: bool = False) -> str | None:
    """Where the picture goes, if the job is one file. `into_folder` says that `out` is one, though it may not exist."""
    allow_large_images()
    if len(job.inputs) > 1 or places.size(source := job.inputs[0]) is None:
        return None
    target = job.out
    if into_folder or os.path.isdir(target) or (places.is_bucket(target) and not names_a_file(target)):
        row = examined(inputs_at(source, job.out)[0])
        if row.status != "pending":
            raise UserError(f"{places.shown(source)}: {row.reason}")
        target = places.joined(job.out, row.output)
    elif not names_a_file(target):
        raise UserError(f"For one photo, -o names a file such as {places.shown(target)}.jpg, or a folder that exists.")
    if (size := places.size(target)) is not None:
        _protect_inputs(job, [source], [target])
        _refuse_foreign([target] if size and not job.overwrite else [])
    return target


class Plan:
    """Making one checks the job and changes nothing. It needs no model, so that a mistake is refused quickly."""

    def __init__(self, job: Job) -> None:
        allow_large_images()
        if os.path.isfile(job.out) or names_a_file(job.out):
            raise UserError(f"{places.shown(job.out)} is a file; for several photos, -o names a folder.")
        self.job, self.manifest, inputs = job, Manifest(job.out), dict[str, Input]()
        for address in job.inputs:
            for found in inputs_at(address, job.out):
                inputs.setdefault(found.row.input, found)
        earlier = {row.input: row for row in self.manifest.rows.values() if is_inside(row.output)}
        self._rows = _named(inputs, _examined(inputs.values(), earlier), earlier)
        if all(row.status == "skipped" for row in self._rows):
            raise UserError(f"There are no photos in {some(list(map(places.shown, job.inputs)))}.")

        names = {row.output for row in self._rows if row.output}
        self._sizes = places.sizes(job.out, names | {row.output for row in earlier.values()})
        # A picture that has been edited or replaced since it was painted is no longer the one that its row describes.
        self._pictures = {
            row.output: row for row in earlier.values() if row.output_bytes == str(self._sizes.get(row.output))
        }
        existing = {name: places.joined(job.out, name) for name in names if name in self._sizes}
        _protect_inputs(job, inputs, existing.values())
        unknown = {name for name in existing if self._sizes[name] and name not in self._pictures and not job.overwrite}
        # Many editors keep txst's mark in the file, so the manifest's word comes first.
        self._edited = {row.output: row for row in earlier.values() if row.output in unknown and row.output_bytes}
        _refuse_foreign([existing[name] for name in sorted(unknown - self._edited.keys())])

    def save(self, loaded: LoadedJob) -> None:
        """Writes the manifest, in which what is missing or stale is `pending`."""
        rows, names = {}, {_folded(row.output) for row in self._rows}
        for row in self.manifest.rows.values():
            if is_inside(row.output):
                places.remove_staged(places.joined(self.job.out, row.output))
            if row.output and _folded(row.output) in names:
                continue
            if not self.job.covers(row):
                rows[row.input] = row
            elif row.output in self._pictures:
                rows[row.input] = replace(row, status="skipped", reason="it is gone, and its picture is kept")
        for row in self._rows:
            # A file that can no longer be read keeps the picture that it once got.
            if picture := self._pictures.get(row.output or rows.get(row.input, row).output):
                is_fresh = row.output and picture.config_hash == loaded.hash_for(row)
                facts = {name: getattr(row, name) for name in ("input", "reason", "input_bytes", "input_modified")}
                row = replace(picture, status="painted" if is_fresh else row.status, **facts)
            elif picture := self._edited.get(row.output):
                row = replace(picture, input=row.input, status="failed", reason=EDITED)
            elif row.output in self._sizes:
                row = replace(row, output_bytes=str(self._sizes[row.output]))  # so that it counts as a stale picture
            rows[row.input] = row
        self.manifest.rows = rows
        self.manifest.save()


def _examined(inputs: Collection[Input], earlier: Mapping[str, Row]) -> list[Row]:
    def examine(found: Input) -> Row:
        row, before = found.row, earlier.get(found.row.input)
        if row.status != "pending":
            return row
        if not before or before.status not in ("painted", "pending") or not _is_in_place(before.output, found.name):
            return examined(found)
        is_same = (before.input_bytes, before.input_modified) == (row.input_bytes, row.input_modified)
        return replace(row, output=before.output) if is_same else examined(found)

    if not any(places.is_bucket(found.row.input) for found in inputs):
        return list(map(examine, inputs))
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        return list(pool.map(examine, inputs))


def _named(inputs: Mapping[str, Input], rows: list[Row], earlier: Mapping[str, Row]) -> list[Row]:
    """Gives each output a name that no other output or folder has, in any case. An input keeps the name that it had."""
    holders = {_folded(row.output): row for row in earlier.values() if row.input not in inputs and row.output_bytes}
    folders = {posixpath.dirname(row.output) for row in rows}
    taken = {_folded(name) for folder in folders for name in accumulate(folder.split("/"), posixpath.join)}
    names = dict[str, str]()

    def claim(row: Row, name: str) -> bool:
        # Another command's picture gives way only if its photo is gone, or is this one in a new place.
        holder = holders.get(key := _folded(name))
        if key in taken or (holder and holder.input_bytes != row.input_bytes and places.size(holder.input)):
            return False
        names[row.input] = name
        taken.add(key)
        return True

    wanting = sorted((row for row in rows if row.output), key=lambda row: row.output != inputs[row.input].name)
    for row in wanting:
        before = earlier.get(row.input, Row("", "pending")).output
        if _is_in_place(before, row.output) and posixpath.splitext(before)[1] == posixpath.splitext(row.output)[1]:
            claim(row, before)
    for row in wanting:
        if row.input not in names:
            claim(row, row.output)
    alternatives: dict[tuple[str, str], Iterator[str]] = {}  # shared by namesakes, so that none tries a name twice
    for row in (row for row in wanting if row.input not in names):
        key = inputs[row.input].name, row.output
        next(name for name in alternatives.setdefault(key, _other_names(*key)) if claim(row, name))
    return [replace(row, output=names.get(row.input, "")) for row in rows]


def _other_names(source: str, output: str) -> Iterator[str]:
    """IMG_1.HEIC.png if the format changes, and then IMG_1-2.png and so on."""
    stem, suffix = posixpath.splitext(output)
    return chain([source + suffix] if source != output else [], (f"{stem}-{number}{suffix}" for number in count(2)))


def _is_in_place(output: str, name: str) -> bool:
    """The same file has another path when a folder above or below is given."""
    return posixpath.dirname(output) == posixpath.dirname(name)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name.casefold())


def _protect_inputs(job: Job, inputs: Collection[str], targets: Collection[str]) -> None:
    protected = {places.identity(address) for address in (*inputs, *job.prompt_files)} if targets else set()
    for target in targets:
        if places.identity(target) in protected:
            raise UserError(f"{places.shown(target)} is an input and would be overwritten. Choose another -o.")


def _refuse_foreign(targets: list[str]) -> None:
    """Others' files in the way suggest that -o is a mistake, so not even the rest is painted."""
    if names := [places.shown(target) for target in targets if not _is_txsts(target)]:
        raise UserError(
            f"txst did not write {some(names, 3)}, or it has been edited since, so nothing was painted. "
            "Move it away, choose another -o, or add --overwrite to replace it."
        )


def _is_txsts(address: str) -> bool:
    with places.fetched(address) as path:
        return was_written_by_txst(path)
