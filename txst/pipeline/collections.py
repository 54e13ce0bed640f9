"""A workspace's collections: listing, adding and removing them."""

import os
import re
import shutil

from txst.errors import UserError
from txst.ingest.index import INDEX_FILE, Index, IndexEntry
from txst.ingest.names import fold
from txst.ingest.transfer import ImportRequest, default_name
from txst.ops.dvc import versioning
from txst.pipeline.product import Product, Removal


def indexes(product: Product) -> dict[str, Index]:
    """Each kind's index. A fresh clone fetches these files, and none of the data."""
    workspace = product.workspace
    versioning.recover(workspace)
    if missing := [path for kind in product.kinds if not (path := workspace.data / kind / INDEX_FILE).exists()]:
        # A workspace with no collections yet can be cloned before it has a DVC remote.
        blank = {f"{kind}/{INDEX_FILE}": Index().as_bytes() for kind in product.kinds}
        if versioning.data_hash(workspace) == versioning.folder_hash(blank):
            write_blank_indexes(product)
        else:
            versioning.pull(workspace, *missing)
    return {kind: Index.read(workspace.data / kind) for kind in product.kinds}


def write_blank_indexes(product: Product) -> None:
    for kind in product.kinds:
        Index().write(product.workspace.data / kind)
    versioning.track(product.workspace, product.workspace.data)


def add(product: Product, request: ImportRequest, name: str | None) -> tuple[IndexEntry, list[str]]:
    """Returns what the collection holds, and remarks for the user."""
    workspace, name = product.workspace, default_name(request.source) if name is None else name
    if (
        not re.fullmatch(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*", name)
        or name == INDEX_FILE
        or len(os.fsencode(name)) > 200
    ):
        raise UserError(f'"{name}" cannot name a collection. Give a plain folder name with --name.')
    if request.kind not in (known := indexes(product)):
        raise UserError(f"A workspace of the {product.name} pipeline takes {', '.join(known)}; not {request.kind}.")
    index, folder = known[request.kind], workspace.data / request.kind
    if (folder / name).exists() or name.casefold() in {entry.name.casefold() for entry in index.collections}:
        raise UserError(
            f'data/{request.kind} has "{name}" already. Choose another name with --name, or remove that first.'
        )
    incoming = workspace.scratch / "incoming"
    shutil.rmtree(incoming, ignore_errors=True)  # a killed command may have left files here
    (incoming / name).mkdir(parents=True)
    try:
        entry, remarks = product.import_collection(request, incoming / name)
        with versioning.changing_data(workspace, f"Add {request.kind}: {name}", [folder / name, folder / INDEX_FILE]):
            (incoming / name).rename(folder / name)
            index.model_copy(update={"collections": (*index.collections, entry)}).write(folder)
    finally:
        shutil.rmtree(incoming, ignore_errors=True)
    if removed := [held for held in entry.classes if any(gone.matches([held]) for gone in index.excluded)]:
        remarks.append(
            f"Removed earlier, and so left out: {', '.join(removed)}. "
            f"To allow one again, delete it from `excluded` in data/{request.kind}/{INDEX_FILE}."
        )
    return entry, remarks


def remove(product: Product, name: str) -> Removal:
    """`name` is a collection, as NAME or KIND/NAME, or else a class."""
    workspace, known = product.workspace, indexes(product)
    found = [
        (kind, entry)
        for kind, index in known.items()
        for entry in index.collections
        if name in (entry.name, f"{kind}/{entry.name}")
    ]
    if len(found) > 1:
        raise UserError(f'"{name}" is ambiguous. Say {" or ".join(f"{kind}/{name}" for kind, _ in found)}.')
    if not found:
        return product.remove_class(name, known)
    kind, entry = found[0]
    index, folder = known[kind], workspace.data / kind
    if "/" not in name and any(fold(held) == fold(name) for other in index.collections for held in other.classes):
        # The name is a class's too. Removing only the files would leave models that learnt it in service.
        return product.remove_class(name, known)
    with versioning.changing_data(
        workspace, f"Remove {kind}: {entry.name}", [folder / entry.name, folder / INDEX_FILE]
    ):
        remaining = tuple(other for other in index.collections if other.name != entry.name)
        index.model_copy(update={"collections": remaining}).write(folder)
    return Removal(collection=f"{kind}/{entry.name}", held=tuple(entry.classes))
