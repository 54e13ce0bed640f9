"""The files of a folder, a zip or a tar, behind one interface. Archives are read in place, never extracted."""

import os
import re
import stat
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from lzma import LZMAError
from pathlib import Path
from typing import IO, Any

from txst.errors import UserError, is_machines_fault

ARCHIVE_SUFFIX = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
MAX_FILES = 1_000_000
MAX_FILE_BYTES = 2 * 2**30
MAX_EXPANSION = 100  # images barely compress, so an archive that grows more than this is not one of images
MIN_BOMB_BYTES = 2**30
MAX_TAR_HEADER_BYTES = 2**20
READ_FAULTS = (OSError, EOFError, RuntimeError, zlib.error, LZMAError, zipfile.BadZipFile, tarfile.TarError)

_CLUTTER_NAMES = frozenset({"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir", "$recycle.bin"})
# Recycle bins, snapshots and previews: of a NAS, of Windows, macOS and Linux, and of programs that manage photos.
_BINS_AND_CACHES = re.compile(
    r"[#@](recycle|recycler|recyclebin|snapshots?)|@(recently-snapshot|transcode|thumb|tmp|sharebin|syno\w+|GMT-[\d.-]+)"
    r"|~snapshots?|[_$]recycle[_. ]?bin|recycler|recycle bin|network (recycle bin( \d+)?|trash folder)|trashbox"
    r"|system volume information|found\.\d{3}|lost\+found|lost\.dir|temporary items|thevolumesettingsfolder"
    r"|__thumbs?|_vti_cnf|.+\.lrdata",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class SourceFile:
    name: str  # its path inside the source, with / between parts
    size: int
    stamp: int  # a modification time or a CRC, which changes with the content
    open: Callable[[], IO[bytes]]
    refusal: str | None = None  # why it must not be read

    @property
    def is_clutter(self) -> bool:
        return is_hidden(self.name)


def is_clutter(name: str) -> bool:
    """Whether a relative path, with / between its parts, is hidden, or in a recycle bin, a snapshot or a cache."""
    return is_hidden(name) or any(map(_BINS_AND_CACHES.fullmatch, name.split("/")))


def is_hidden(name: str) -> bool:
    """The clutter that stored collections pass over. A wider rule would change which files they have."""
    return any(part.lower() in _CLUTTER_NAMES or re.match(r"\.[^.]|~\$", part) for part in name.split("/"))


def is_archive(path: Path) -> bool:
    return path.is_file() and bool(ARCHIVE_SUFFIX.search(path.name))


@contextmanager
def open_source(path: Path) -> Iterator[list[SourceFile]]:
    """Every file under `path`, in the order that is quickest to read."""
    if path.is_dir():
        yield _within_limits(_folder_entries(path, "", frozenset()), path)
    elif not is_archive(path):
        yield [_file_entry(str(path), path.name)]
    else:
        archive: zipfile.ZipFile | tarfile.TarFile
        try:
            if path.suffix.lower() == ".zip":
                archive = zipfile.ZipFile(path)
                entries = _within_limits(_zip_entries(archive), path)
            else:
                archive = tarfile.open(path, tarinfo=_TarMember)  # noqa: SIM115
                entries = _within_limits(_tar_entries(archive, path.stat().st_mtime_ns), path)
        except READ_FAULTS as error:
            if is_machines_fault(error):
                raise
            cause = str(error).partition("\n")[0]
            raise UserError(f"{path.name} is damaged or incomplete ({cause}). Download or pack it again.") from error
        with archive:
            yield entries


def printable(name: str) -> str:
    """A file name whose bytes are not UTF-8 could not be stored in a manifest."""
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), name)


def _within_limits(entries: Iterator[SourceFile], path: Path) -> list[SourceFile]:
    limit = max(MIN_BOMB_BYTES, MAX_EXPANSION * path.stat().st_size) if path.is_file() else float("inf")
    listed: list[SourceFile] = []
    total, seen = 0, Counter[str]()
    for entry in entries:
        total += entry.size
        if total > limit:
            raise UserError(
                f"{path.name} would unpack to over {MAX_EXPANSION} times its size. Unpack it yourself if you trust it."
            )
        if len(listed) == MAX_FILES:
            raise UserError(f"{path.name} holds over {MAX_FILES:,} files. Add it as several collections.")
        seen[entry.name] += 1
        if seen[entry.name] > 1:  # an archive may hold one name twice
            entry = replace(entry, name=f"{entry.name} ({seen[entry.name]})")
        if entry.size > MAX_FILE_BYTES:
            entry = replace(entry, refusal=f"too large: the limit is {MAX_FILE_BYTES // 2**30} GiB a file")
        listed.append(entry)
    return listed


def _file_entry(path: str, name: str) -> SourceFile:
    opener: Callable[[], Any] = partial(open, path, "rb")
    try:
        status = os.stat(path)
    except OSError:
        return SourceFile(name, 0, 0, opener, "a link to nothing")
    return SourceFile(
        name, status.st_size, status.st_mtime_ns, opener, None if stat.S_ISREG(status.st_mode) else "not a file"
    )


def _folder_entries(folder: Path, prefix: str, ancestors: frozenset[Path]) -> Iterator[SourceFile]:
    if folder.resolve() in ancestors:  # a link back to a parent
        return
    for child in sorted(os.scandir(folder), key=lambda child: child.name):
        name = prefix + printable(child.name)
        if child.is_dir():
            yield from _folder_entries(Path(child.path), name + "/", ancestors | {folder.resolve()})
        else:
            yield _file_entry(child.path, name)


def _member(name: str, size: int, stamp: int, opener: Callable[[], IO[bytes]], is_link: bool) -> SourceFile:
    name = printable(name).replace("\\", "/")
    if re.match(r"/|[A-Za-z]:/", name) or ".." in name.split("/"):
        return SourceFile(name, size, stamp, opener, "refused: it points outside the archive")
    name = "/".join(part for part in name.split("/") if part not in ("", "."))
    return SourceFile(name, size, stamp, opener, "refused: a link or device, not a file" if is_link else None)


def _zip_entries(archive: zipfile.ZipFile) -> Iterator[SourceFile]:
    for info in archive.infolist():
        if not info.filename.endswith(("/", "\\")):
            is_link = stat.S_ISLNK(info.external_attr >> 16)
            yield _member(info.filename, info.file_size, info.CRC, partial(archive.open, info), is_link)


def _tar_entries(archive: tarfile.TarFile, stamp: int) -> Iterator[SourceFile]:
    for info in archive:
        if not info.isdir():
            yield _member(info.name, info.size, stamp, partial(archive.extractfile, info), not info.isreg())  # type: ignore[arg-type]


class _TarMember(tarfile.TarInfo):
    """tarfile reads a long-name or extended header whole, however large it claims to be."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if not self.isreg() and self.size > MAX_TAR_HEADER_BYTES:
            raise tarfile.TarError("a header is too large")
        return super()._proc_member(archive)  # type: ignore[misc]
