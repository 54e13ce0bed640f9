"""Copying or downloading what a user points at into a collection's folder. The source is only ever read."""

import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from txst.data.readers.sources import ARCHIVE_SUFFIX, is_archive, is_clutter, is_hidden, open_source, printable
from txst.errors import UserError
from txst.support.console import some

_ADDRESS = re.compile(r"(s3|https?)://", re.IGNORECASE)
_TOOL_FILES = frozenset({".git", ".hg", ".dvc", ".dvcignore"})  # DVC would skip or obey them


@dataclass(frozen=True)
class ImportRequest:
    """The arguments of `txst data add`, under the names of its flags."""

    kind: str
    source: str
    style: str | None = None  # the class of every file
    labels: Path | None = None  # a table of each file's class
    license: str | None = None
    file_column: str | None = None
    style_column: str | None = None
    style_level: int | None = None  # of the folder that names the class, counted from 1
    encoding: str | None = None
    column: tuple[str, ...] = ()  # of a dialogue list, each as ROLE=HEADING
    fallback_style: str | None = None  # from the inbox: the class of every file, if nothing else names any
    delivery: str | None = None  # from the inbox: see `IndexEntry`


def default_name(source: str) -> str:
    name = _remote_name(source) if _ADDRESS.match(source) else Path(source).expanduser().resolve().name
    return ARCHIVE_SUFFIX.sub("", printable(name))


def copy_source(
    source: str, folder: Path, encoding: str | None = None, *, folders_matter: bool = False
) -> tuple[str | None, list[str]]:
    """Copy or download. Returns the archive's name, if it is one, and remarks. The options are for `standardise`."""
    from txst.data.readers.zips import standardise  # it needs chardet, which the serving image lacks

    archive, remarks = _download(source, folder) if _ADDRESS.match(source) else _copy(source, folder)
    zips = (path for path in sorted(folder.rglob("*.[zZ][iI][pP]")) if path.is_file())
    zips = (path for path in zips if archive or not is_clutter(path.relative_to(folder).as_posix()))
    on_zips = [remark for path in zips for remark in standardise(path, encoding, folders_matter=folders_matter)]
    return archive, remarks + on_zips[:3]


def bins_in(names: Iterable[str]) -> list[str]:
    """The recycle bins, snapshots and caches in these paths, which a stored collection would not pass over."""
    folders = {name.rpartition("/")[0] for name in names}
    parts = {part for folder in folders if not is_hidden(folder) for part in folder.split("/")}
    return sorted(filter(is_clutter, parts))


def _copy(source: str, folder: Path) -> tuple[str | None, list[str]]:
    path = Path(source).expanduser()
    if not path.exists():
        raise UserError(f"There is no {source}. Give a folder, a zip, a tar, or an s3:// or https:// address.")
    if folder.resolve().is_relative_to(path.resolve()):
        raise UserError(f"{source} holds the workspace itself. Give the folder with the data.")
    with open_source(path) as entries:  # refuses a damaged or oversized archive before any copying
        if is_archive(path):
            shutil.copyfile(path, folder / printable(path.name))
            return printable(path.name), []
        skipped = bins_in(entry.name for entry in entries)
        left_out = _TOOL_FILES.union(skipped)
        for entry in entries:
            if left_out.intersection(entry.name.split("/")):
                continue
            if entry.refusal:
                skipped.append(f"{entry.name} ({entry.refusal})")
                continue
            (folder / entry.name).parent.mkdir(parents=True, exist_ok=True)
            with entry.open() as original, (folder / entry.name).open("wb") as copy:
                shutil.copyfileobj(original, copy)
    return None, [f"Not copied: {some(skipped, 3)}"] if skipped else []


def _remote_name(address: str) -> str:
    parts = urlsplit(address)
    return PurePosixPath(unquote(parts.path)).name or parts.hostname or ""


def _download(address: str, folder: Path) -> tuple[str | None, list[str]]:
    import fsspec

    name, shown = _remote_name(address), urlsplit(address)._replace(query="").geturl()
    over_http = not address.lower().startswith("s3:")
    try:
        remote, path = fsspec.url_to_fs(address, **({"client_kwargs": {"trust_env": True}} if over_http else {}))
        if ARCHIVE_SUFFIX.search(name):
            remote.get_file(path, str(folder / name))
            return name, []
        if over_http:
            raise UserError(f"{shown} must name a zip or a tar.")
        prefix = path.rstrip("/") + "/"
        keys = [key for key in remote.find(prefix) if not key.endswith("/")]
        if not keys:
            raise UserError(f"There is nothing under {shown}.")
        bins = bins_in(key.removeprefix(prefix) for key in keys)
        for key in keys:
            parts = key.removeprefix(prefix).split("/")
            if ".." in parts:
                raise UserError(f"{key} points outside {shown}. Remove or rename it.")
            if not _TOOL_FILES.union(bins).intersection(parts):
                folder.joinpath(*parts).parent.mkdir(parents=True, exist_ok=True)
                remote.get_file(key, str(folder.joinpath(*parts)))
    except UserError:
        raise
    except Exception as error:  # aiohttp and botocore share no base class
        cause = "not found" if isinstance(error, FileNotFoundError) else getattr(error, "message", None) or str(error)
        raise UserError(f"Cannot download {shown}: {cause}. Check the address and your credentials.") from error
    return None, [f"Not copied: {some(bins, 3)}"] if bins else []
