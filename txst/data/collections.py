"""A workspace's collections: listing and adding them."""

import os
import re
import shutil
from contextlib import suppress

from txst.data.corrections import CORRECTIONS_FILE, Corrections
from txst.data.index import INDEX_FILE, Index, IndexEntry
from txst.data.readers.transfer import ImportRequest, default_name
from txst.errors import UserError
from txst.ops.dvc import transaction, versioning, working_copy
from txst.ops.dvc.objects import MissingObject, Objects, listing_of, md5_of
from txst.ops.dvc.snapshots import Snapshot
from txst.project import Project


class BadCollection(UserError):
    """The fault is in the delivered files, and not in the workspace."""


def indexes(project: Project) -> dict[str, Index]:
    """Each kind's index. This changes nothing and takes no lock. An unfinished change is not shown."""
    workspace = project.workspace
    try:
        outdated = working_copy.outdated_files(workspace)
        files = {kind: workspace.data / kind / INDEX_FILE for kind in project.product.data.kinds}
        on_disk = {
            kind: Index.read(file.parent) for kind, file in files.items() if file.exists() and file not in outdated
        }
        current = on_disk
        if len(on_disk) < len(files):
            current = stored_indexes(project, versioning.data_hash(workspace)) | on_disk
    except (UserError, FileNotFoundError):  # a change may have been writing these files
        if not transaction.is_unfinished(workspace):
            raise
        current = {}
    is_settled = current and not transaction.is_unfinished(workspace)
    return current if is_settled else stored_indexes(project, versioning.data_hash(workspace, "HEAD"))


def corrections(project: Project) -> dict[str, Corrections]:
    """By kind, as last recorded. A fresh clone fetches only these files."""
    if (data_hash := versioning.data_hash(project.workspace)) == _blank_listing(project)[0]:
        return {}
    with versioning.dvc(project.workspace) as repo:
        snapshot = Snapshot(Objects(repo), data_hash)
        texts = {kind: snapshot.read(f"{kind}/{CORRECTIONS_FILE}") for kind in project.product.data.kinds}
    return {kind: Corrections.parse(text) for kind, text in texts.items() if text}


def check_out_indexes(project: Project) -> dict[str, Index]:
    """Puts each kind's index into data/, ready for a change. A fresh clone fetches none of the other files."""
    workspace = project.workspace
    with workspace.locked():
        working_copy.catch_up(workspace)
        _cache_listing(project)
        files = [workspace.data / kind / INDEX_FILE for kind in project.product.data.kinds]
        if missing := [file for file in files if not file.exists()]:
            versioning.pull(workspace, *missing)
        return {kind: Index.read(workspace.data / kind) for kind in project.product.data.kinds}


def write_blank_indexes(project: Project) -> None:
    for kind in project.product.data.kinds:
        Index().write(project.workspace.data / kind)
    versioning.track(project.workspace, project.workspace.data)


def add(project: Project, request: ImportRequest, name: str | None) -> tuple[IndexEntry, list[str]]:
    """Returns what the collection holds, and remarks for the user."""
    with project.workspace.locked():
        return _add(project, request, name)


def _add(project: Project, request: ImportRequest, name: str | None) -> tuple[IndexEntry, list[str]]:
    workspace, name = project.workspace, default_name(request.source) if name is None else name
    is_plain = re.fullmatch(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*", name) and len(os.fsencode(name)) <= 200
    if not is_plain or name in (INDEX_FILE, CORRECTIONS_FILE):
        raise BadCollection(f'"{name}" cannot name a collection. Give a plain folder name with --name.')
    if request.kind not in (known := check_out_indexes(project)):
        raise UserError(
            f"A workspace of the {project.product.name} pipeline takes {', '.join(known)}; not {request.kind}."
        )
    index, folder = known[request.kind], workspace.data / request.kind
    if (folder / name).exists() or name.casefold() in {entry.name.casefold() for entry in index.collections}:
        raise UserError(
            f'data/{request.kind} has "{name}" already. Choose another name with --name, or remove that first.'
        )
    incoming = workspace.scratch / "incoming"
    shutil.rmtree(incoming, ignore_errors=True)  # a killed command may have left files here
    (incoming / name).mkdir(parents=True)
    try:
        try:
            entry, remarks = project.product.data.import_collection(project, request, incoming / name)
        except UserError as error:
            raise BadCollection(str(error)) from error
        entry = entry.model_copy(update={"delivery": request.delivery})
        with transaction.changing_data(workspace, f"Add {request.kind}: {name}", [folder / name, folder / INDEX_FILE]):
            (incoming / name).rename(folder / name)
            index.model_copy(update={"collections": (*index.collections, entry)}).write(folder)
    finally:
        shutil.rmtree(incoming, ignore_errors=True)
    if removed := [held for held in entry.classes if any(gone.matches([held]) for gone in index.excluded)]:
        remarks.append(
            f"Removed earlier, and so left out: {', '.join(removed)}. Their files are stored until `txst data erase`. "
            f"To allow one again, delete it from `excluded` in data/{request.kind}/{INDEX_FILE}."
        )
    return entry, remarks


def _blank_listing(project: Project) -> tuple[str, bytes]:
    """The listing of data/ with no collections. It is computed, so that a new workspace's clone needs no DVC remote."""
    return listing_of({f"{kind}/{INDEX_FILE}": md5_of(Index().as_bytes()) for kind in project.product.data.kinds})


def _cache_listing(project: Project) -> None:
    """DVC needs the listing of data/ to record a change of it."""
    present, (blank, listing) = versioning.data_hash(project.workspace), _blank_listing(project)
    with versioning.dvc(project.workspace) as repo:
        objects = Objects(repo)
        if present == blank:
            objects.store(md5_of(index := Index().as_bytes()), index)
            objects.store(blank, listing)
        else:
            with suppress(MissingObject):  # a run needs no listing while all the files are at hand
                objects.store(present, objects.read(present, "data/"))


def stored_indexes(project: Project, data_hash: str) -> dict[str, Index]:
    """The indexes as DVC's cache or remote holds them."""
    if data_hash == _blank_listing(project)[0]:
        return {kind: Index() for kind in project.product.data.kinds}
    with versioning.dvc(project.workspace) as repo:
        try:
            snapshot, kinds = Snapshot(Objects(repo), data_hash), project.product.data.kinds
            return {kind: Index.parse(snapshot.read(f"{kind}/{INDEX_FILE}")) for kind in kinds}
        except MissingObject as error:
            raise UserError(f"{error} Where the data was added, run: dvc push data.dvc") from error
