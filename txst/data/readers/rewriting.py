"""Writing an archive again without some of its members."""

import shutil
import tarfile
import zipfile
from collections.abc import Set
from copy import copy
from pathlib import Path

from txst.data.readers.containers import without_rows
from txst.data.readers.sources import open_source

COMPRESSIONS = {".gz": "gz", ".tgz": "gz", ".bz2": "bz2", ".xz": "xz"}


def without_members(source: Path, out: Path, names: Set[str], *, leave_empty: bool) -> None:
    """`names` are as `open_source` gives them. With `leave_empty`, each stays as an empty file.

    The AppleDouble file (._NAME) that macOS adds beside a file may hold its thumbnail, so that is removed too.
    """
    if source.suffix.lower() == ".parquet":
        return without_rows(source, out, names)
    with open_source(source) as entries:
        listed = [entry.name for entry in entries]
    apple_doubles = {f"{folder}{slash}._{name}" for folder, slash, name in (path.rpartition("/") for path in names)}
    is_erased = iter([name in names or name.removeprefix("__MACOSX/") in apple_doubles for name in listed])
    if source.suffix.lower() == ".zip":
        with zipfile.ZipFile(source) as old, zipfile.ZipFile(out, "w") as new:
            for info in (info for info in old.infolist() if not info.filename.endswith(("/", "\\"))):
                if not next(is_erased):
                    with old.open(info) as content, new.open(copy(info), "w") as member:
                        shutil.copyfileobj(content, member)
                elif leave_empty:
                    new.writestr(zipfile.ZipInfo(info.filename), b"")
        return
    mode = f"w:{COMPRESSIONS.get(source.suffix.lower(), '')}"
    with tarfile.open(source) as old_tar, tarfile.open(out, mode) as new_tar:  # type: ignore[call-overload]
        for header in (header for header in old_tar if not header.isdir()):
            if not next(is_erased):
                new_tar.addfile(header, old_tar.extractfile(header) if header.isreg() else None)
            elif leave_empty:
                new_tar.addfile(tarfile.TarInfo(header.name))
