"""Reading data on a cluster, where a task fetches as little as it can."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

from txst.data.corrections import CORRECTIONS_FILE
from txst.data.index import INDEX_FILE
from txst.data.readers.sources import SourceFile
from txst.ops.dvc.remote_folder import RemoteFolder
from txst.ops.dvc.storage import Store
from txst.ops.workspace import Workspace
from txst.ops.workspace.request import RunRequest
from txst.style.curation.curating import Opener, open_in_place
from txst.style.curation.decoding import CACHE_FILE
from txst.style.curation.shards import ShardOpener, open_local
from txst.style.intake.collection import DESCRIPTION_FILE, LABELS_FILE, Collection
from txst.support.records import digest


def shard_opener(workspace: Workspace, patience: float) -> ShardOpener:
    """A shard that the task did not pull is streamed from DVC's remote."""
    if not RunRequest.current().repository:
        return open_local

    @cache
    def remote(folder: Path) -> RemoteFolder:
        print(f"Streaming {folder.relative_to(workspace.root)} from DVC's remote", flush=True)
        return RemoteFolder(workspace, patience, folder)

    return lambda shard: open_local(shard) if shard.exists() else remote(shard.parents[1]).open(shard)


def collection_opener(workspace: Workspace, kind: str, patience: float) -> Opener:
    """On a cluster, this first fetches the few files that describe the kind's collections.

    Decoded images are cached beside DVC's remote, so a collection's originals are fetched only once.
    """
    if not RunRequest.current().repository:
        return open_in_place
    data, folder = RemoteFolder(workspace, patience), workspace.data / kind
    files = {file: file.relative_to(folder).parts for file in data.files(folder)}
    for name in {parts[0] for parts in files.values() if len(parts) > 1}:
        (folder / name).mkdir(parents=True, exist_ok=True)
    collection_files = ((DESCRIPTION_FILE,), (LABELS_FILE,))
    kind_files = ((INDEX_FILE,), (CORRECTIONS_FILE,))
    data.fetch([file for file, parts in files.items() if parts in kind_files or parts[1:] in collection_files])
    return partial(_open, data, Store.beside_data(workspace, patience))


@contextmanager
def _open(data: RemoteFolder, store: Store, collection: Collection, cache_folder: Path) -> Iterator[list[SourceFile]]:
    # The folder above the cache is named for the settings and the code that decode.
    name = f"decoded/{cache_folder.parent.name}/{data.hash(collection.folder).removesuffix('.dir')}"
    with ExitStack() as stack:

        @cache
        def originals() -> dict[str, SourceFile]:
            print(f"Fetching the originals of {collection.name}", flush=True)
            data.fetch(data.files(collection.folder))
            return {entry.name: entry for entry in stack.enter_context(collection.opened())}

        def open_original(file: str) -> IO[bytes]:  # needed only for a file that an earlier run did not decode
            return originals()[file].open()

        if listing := _stored_listing(store, name):
            cache_folder.mkdir(parents=True, exist_ok=True)
            store.download(f"{name}.sqlite", cache_folder / CACHE_FILE)
        else:
            listing = [(entry.name, entry.size, entry.stamp, entry.refusal) for entry in originals().values()]
        yield [SourceFile(file, size, stamp, partial(open_original, file), why) for file, size, stamp, why in listing]
        if originals.cache_info().currsize:
            store.upload(cache_folder / CACHE_FILE, f"{name}.sqlite")
            store.write(f"{name}.json", json.dumps({"files": listing, "digest": digest(listing)}).encode())


def _stored_listing(store: Store, name: str) -> list[Any]:
    """Empty if it is missing or damaged."""
    with suppress(ValueError, LookupError, TypeError):
        stored = json.loads(store.read(f"{name}.json") or b"")
        if digest(stored["files"]) == stored["digest"]:
            return stored["files"]
    return []
