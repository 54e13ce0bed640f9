"""Finding a batch's inputs. Whatever is not to be painted gets a row with the reason."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath, PureWindowsPath

from txst.data.readers.sources import is_clutter
from txst.errors import UserError
from txst.style.animations import has_frames
from txst.style.batch import manifest, places
from txst.style.batch.manifest import Row
from txst.style.batch.moving import VIDEO_SUFFIXES, WRITTEN_VIDEO_SUFFIXES
from txst.style.image_faults import other_format
from txst.style.images import SUFFIXES, looks_like_image, open_image

CLUTTER, NO_PICTURE = "hidden, or a recycle bin or a cache", "not a picture or a video"
JPEG_SUFFIXES = frozenset({".jpg", ".jpeg"})
KEPT_SUFFIXES = JPEG_SUFFIXES | {".png", ".webp", ".tif", ".tiff"}
SUFFIX_FOR_FRAMES = {"GIF": ".gif", "WEBP": ".webp", "AVIF": ".avif", "TIFF": ".tif", "PNG": ".png"}
# Most of these are TIFFs whose first picture is a small preview, which would be painted in the photo's place.
RAW_SUFFIXES = frozenset(
    ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .gpr .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf .rw2 .rwl .sr2 "
    ".srf .srw .x3f".split()
)


@dataclass(frozen=True, slots=True)
class Input:
    name: str  # its path in the folder that was given, with / between the parts
    row: Row


def inputs_at(address: str, out: str) -> list[Input]:
    """A file, or all under a folder except for the batch's own results."""
    if places.is_bucket(address) and (found := list(_in_bucket(address, out))):
        return found
    if not os.path.lexists(address):
        raise UserError(f"There is no {places.shown(address)}.")
    if not os.path.isdir(address):
        return [_local_file(address, os.path.basename(address))]
    top, results = Path(address).resolve(), Path(out).resolve()
    return list(_in_folder(address, "", [top], None if top.is_relative_to(results) else results))


def examined(found: Input) -> Row:
    """Its row, with the output's name if it is to be painted. Pictures are known by their content."""
    row, name = found.row, PurePosixPath(found.name)
    if (suffix := name.suffix.lower()) in RAW_SUFFIXES:
        return replace(row, status="failed", reason="unsupported format: camera raw. Export it as a JPEG or a TIFF")
    if suffix in VIDEO_SUFFIXES:
        return replace(row, output=str(name if suffix in WRITTEN_VIDEO_SUFFIXES else name.with_suffix(".mp4")))
    try:
        head = (places.read(row.input, 32) or b"") if int(row.input_bytes) else b""
        if not looks_like_image(head):
            reason = other_format(head) or ("not an image, or its header is damaged" if head else "empty file")
            is_picture = suffix in (*SUFFIXES, ".hif") or (other_format(head) and suffix not in (".pdf", ".txt"))
            return replace(row, status="failed", reason=reason) if is_picture else _skipped(row, NO_PICTURE)
        wanted = _suffix_for(row.input, suffix, head)
    except (UserError, OSError) as error:
        return replace(row, status="failed", reason=str(error))
    if wanted == suffix:
        return replace(row, output=found.name)
    # In "scan 2024.01.05" the last dot begins no suffix.
    return replace(row, output=str(name.with_suffix(wanted)) if suffix[1:2].isalpha() else found.name + wanted)


def is_inside(name: str) -> bool:
    """Whether a relative path stays in its folder. A bucket's keys and a manifest's cells may be anything."""
    path = PureWindowsPath(name) if os.name == "nt" else PurePosixPath(name)
    return not path.anchor and not {"", ".", ".."} & {*name.split("/"), *path.parts}


def _suffix_for(address: str, suffix: str, head: bytes) -> str:
    """A still picture keeps a common format or becomes a PNG. An animation keeps its own."""
    still = suffix if suffix in KEPT_SUFFIXES else ".png"
    is_as_named = (suffix, head[:4]) in ((".png", b"\x89PNG"), (".webp", b"RIFF"))
    is_as_named |= suffix in (".tif", ".tiff") and head[:2] in (b"II", b"MM")
    if is_as_named or head.startswith(b"\xff\xd8") or head[4:12] in (b"ftypheic", b"ftypheix"):  # spares a download
        return still
    with places.fetched(address) as path, open_image(path) as image:
        return SUFFIX_FOR_FRAMES[image.format or ""] if has_frames(image) else still


def _in_folder(folder: str, prefix: str, trail: list[Path], results: Path | None) -> Iterator[Input]:
    """`trail` has the real path of each folder on the way here."""
    try:
        children = sorted(os.listdir(folder))
    except OSError as error:
        yield Input(prefix, Row(folder, "failed", f"cannot list this folder: {error.strerror}"))
        return
    for child in (child for child in children if not _is_txsts(child)):
        path, name = os.path.join(folder, child), prefix + child
        if is_clutter(child):
            yield Input(name, Row(path, "skipped", CLUTTER))
        elif not os.path.isdir(path):
            yield _local_file(path, name)
        elif any(above.is_relative_to(real := Path(path).resolve()) for above in trail):
            yield Input(name, Row(path, "skipped", "a link to a folder that holds it"))
        elif not (results and real.is_relative_to(results)):
            yield from _in_folder(path, f"{name}/", [*trail, real], results)


def _local_file(path: str, name: str) -> Input:
    try:
        status = os.stat(path)
    except OSError as error:
        is_broken = isinstance(error, FileNotFoundError)
        return Input(name, Row(path, "failed", "a link to nothing" if is_broken else str(error.strerror)))
    row = _row(path, status.st_size, status.st_mtime)
    return Input(name, row if stat.S_ISREG(status.st_mode) else _skipped(row, NO_PICTURE))


def _in_bucket(address: str, out: str) -> Iterator[Input]:
    for name, file in places.stored_files(address).items():
        row, parts = _row(places.joined(address, name) if name else address, file.size, file.modified), name.split("/")
        if not name:
            yield Input(address.rpartition("/")[2], row)
        elif any(map(_is_txsts, parts)) or (places.is_within(row.input, out) and not places.is_within(address, out)):
            continue
        elif not is_inside(name):
            yield Input(name, replace(row, status="failed", reason="its key points outside its folder. Rename it"))
        elif depth := next((depth for depth, part in enumerate(parts, start=1) if is_clutter(part)), 0):
            yield Input(name, Row(places.joined(address, "/".join(parts[:depth])), "skipped", CLUTTER))
        else:
            yield Input(name, row)


def _is_txsts(name: str) -> bool:
    return name == manifest.NAME or name.startswith(places.WORK_PREFIX)


def _row(address: str, size: int, modified: float) -> Row:
    time = datetime.fromtimestamp(modified, UTC).isoformat()
    return Row(address, "pending", input_bytes=str(size), input_modified=time)


def _skipped(row: Row, reason: str) -> Row:
    return replace(row, status="skipped", reason=reason)
