"""Turning what a user points at into a collection folder. The source is only ever read."""

import re
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from txst.data.coco import licenses_from
from txst.data.collection import DESCRIPTION_FILE, LABELS_FILE, Collection, Delivery, Labels
from txst.data.labels import read_labels
from txst.data.layouts import is_named_as_image, recognise
from txst.data.roster import Roster
from txst.data.sources import ARCHIVE_SUFFIX, READ_FAULTS, Entry, is_archive, open_source, printable
from txst.data.tables import MAX_TABLE_BYTES, TABLE_SUFFIXES
from txst.errors import UserError
from txst.images import looks_like_image

_ADDRESS = re.compile(r"(s3|https?)://", re.IGNORECASE)
_TOOL_FILES = frozenset({".git", ".hg", ".dvc", ".dvcignore"})  # DVC would skip or obey them


@dataclass(frozen=True)
class Request:
    kind: str
    source: str
    style: str | None = None
    labels: Path | None = None
    license: str | None = None


def default_name(source: str) -> str:
    name = _remote_name(source) if _ADDRESS.match(source) else Path(source).expanduser().resolve().name
    return ARCHIVE_SUFFIX.sub("", printable(name))


def bring(source: str, folder: Path) -> tuple[str | None, list[str]]:
    """Copy or download. Returns the archive's name, if it is one, and remarks."""
    return _download(source, folder) if _ADDRESS.match(source) else _copy(source, folder)


def take_in(request: Request, folder: Path) -> tuple[Delivery, list[str]]:
    """Fill the empty `folder`. Returns what was found, and remarks for the user."""
    if request.kind == "photos" and (request.style or request.labels):
        raise UserError("Photos have no style; leave out --style and --labels.")
    if request.style is not None and (request.labels or not request.style.strip()):
        raise UserError("Give either --style with a name, or --labels.")
    if request.labels and not request.labels.is_file():
        raise UserError(f"There is no label file {request.labels}.")
    archive, remarks = bring(request.source, folder)
    delivered = Collection.read(folder)
    given = {"style": request.style, "license": request.license, "archive": archive}
    description = delivered.description.model_copy(update={key: value for key, value in given.items() if value})
    collection = Collection(folder, description, delivered.labels)

    with open_source(collection.source) as entries:
        entries = [entry for entry in entries if archive or entry.name not in (DESCRIPTION_FILE, LABELS_FILE)]
        readable = [entry for entry in entries if not entry.is_clutter and not entry.refusal]
        images = [entry.name for entry in readable if is_named_as_image(entry) or _holds_an_image(entry)]
        if not images:
            raise UserError(f"{request.source} holds no images. It should be a folder, a zip or a tar of them.")
        collection = Collection(folder, description, _labels(request, collection, readable, images))
        layout = recognise(request.kind, collection, entries)
    roster = Roster(request.kind, [(collection, set(layout.styles.values()))], ())
    styles = Counter(roster.style(layout.styles[name]).name for name in images if name in layout.styles)
    if request.kind != "photos" and not styles:
        raise UserError(
            f"The images in {request.source} lie in no style's folder. "
            'If they are all one style, add --style "NAME"; if a table names each file\'s style, add --labels FILE.'
        )
    if request.kind != "photos" and (unlabelled := [name for name in images if name not in layout.styles]):
        remarks.append(f"Images with no style, which will be rejected: {_some(unlabelled)}")
    if collection.labels.rows_without_file:
        remarks.append(f"Label rows with no file: {_some(collection.labels.rows_without_file)}")
    collection.write()
    return Delivery(
        name=folder.name, layout=layout.name, files=len(images), styles=dict(sorted(styles.items()))
    ), remarks


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def _copy(source: str, folder: Path) -> tuple[str | None, list[str]]:
    path = Path(source).expanduser()
    if not path.exists():
        raise UserError(f"There is no {source}. Give a folder, a zip, a tar, or an s3:// or https:// address.")
    if folder.resolve().is_relative_to(path.resolve()):
        raise UserError(f"{source} holds the workspace itself. Give the folder with the images.")
    with open_source(path) as entries:  # refuses a damaged or oversized archive before any copying
        if is_archive(path):
            shutil.copyfile(path, folder / printable(path.name))
            return printable(path.name), []
        skipped = []
        for entry in entries:
            if _TOOL_FILES.intersection(entry.name.split("/")):
                continue
            if entry.refusal:
                skipped.append(f"{entry.name} ({entry.refusal})")
                continue
            (folder / entry.name).parent.mkdir(parents=True, exist_ok=True)
            with entry.open() as original, (folder / entry.name).open("wb") as copy:
                shutil.copyfileobj(original, copy)
    return None, [f"Not copied: {_some(skipped)}"] if skipped else []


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
        for key in keys:
            parts = key.removeprefix(prefix).split("/")
            if ".." in parts:
                raise UserError(f"{key} points outside {shown}. Remove or rename it.")
            if not _TOOL_FILES.intersection(parts):
                folder.joinpath(*parts).parent.mkdir(parents=True, exist_ok=True)
                remote.get_file(key, str(folder.joinpath(*parts)))
    except UserError:
        raise
    except Exception as error:  # aiohttp and botocore share no base class
        cause = "not found" if isinstance(error, FileNotFoundError) else getattr(error, "message", None) or str(error)
        raise UserError(f"Cannot download {shown}: {cause}. Check the address and your credentials.") from error
    return None, []


def _holds_an_image(entry: Entry) -> bool:
    try:
        with entry.open() as file:
            return looks_like_image(file.read(32))
    except READ_FAULTS:
        return False


def _labels(request: Request, collection: Collection, entries: Sequence[Entry], images: Sequence[str]) -> Labels:
    if request.kind == "photos":
        licenses = licenses_from([entry for entry in entries if entry.name.lower().endswith(".json")], images)
        return Labels(licenses=licenses) if licenses else collection.labels
    if request.labels:
        with open_source(request.labels) as (table,):
            return read_labels(table.name, _table_bytes(table), images, lambda name: _beside(request.labels, name))
    tables = [entry for entry in entries if PurePosixPath(entry.name).suffix.lower() in TABLE_SUFFIXES]
    if not tables or recognise(request.kind, collection, entries).styles.keys() & images:
        return collection.labels
    if len(tables) > 1:
        tables = [entry for entry in tables if entry.name.endswith("all_data_info.csv")] or tables  # Painter by Numbers
    if len(tables) > 1:
        raise UserError(
            f"Several tables could hold the labels: {_some([t.name for t in tables])}. Name one with --labels."
        )
    return read_labels(tables[0].name, _table_bytes(tables[0]), images, lambda name: None)


def _beside(path: Path | None, name: str) -> bytes | None:
    return path.with_name(name).read_bytes() if path and path.with_name(name).is_file() else None


def _table_bytes(entry: Entry) -> bytes:
    if entry.size > MAX_TABLE_BYTES:
        raise UserError(f"{entry.name} is over the limit of {MAX_TABLE_BYTES // 2**20} MiB for a label file. Split it.")
    with entry.open() as file:
        return file.read()
