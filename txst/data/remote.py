"""Curating on a cluster. Decoded images are kept beside DVC's remote, so that originals are fetched only once."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import IO

from txst.data.collection import DESCRIPTION_FILE, INDEX_FILE, LABELS_FILE, Collection
from txst.data.curation import Opener, open_in_place
from txst.data.decoding import CACHE_FILE
from txst.data.sources import Entry, open_source
from txst.ops.lineage import RunRequest
from txst.ops.remote_data import RemoteData
from txst.ops.storage import Store
from txst.ops.workspace import Workspace


def collection_opener(workspace: Workspace, kind: str, patience: float) -> Opener:
    """On a cluster, this first fetches the few files that describe the kind's collections."""
    if not RunRequest.current().repository:
        return open_in_place
    data, folder = RemoteData(workspace, patience), workspace.data / kind
    files = {file: file.relative_to(folder).parts for file in data.files(folder)}
    for name in {parts[0] for parts in files.values() if len(parts) > 1}:
        (folder / name).mkdir(parents=True, exist_ok=True)
    described = ((DESCRIPTION_FILE,), (LABELS_FILE,))
    data.fetch([file for file, parts in files.items() if parts == (INDEX_FILE,) or parts[1:] in described])
    return partial(_open, data, Store.beside_data(workspace, patience))


@contextmanager
def _open(data: RemoteData, store: Store, collection: Collection, cache_folder: Path) -> Iterator[list[Entry]]:
    # The folder above the cache is named for the settings and the code that decode.
    name = f"decoded/{cache_folder.parent.name}/{data.hash(collection.folder).removesuffix('.dir')}"
    with ExitStack() as stack:

        @cache
        def originals() -> dict[str, Entry]:
            print(f"Fetching the originals of {collection.name}", flush=True)
            data.fetch(data.files(collection.folder))
            return {entry.name: entry for entry in stack.enter_context(open_source(collection.source))}

        def open_original(file: str) -> IO[bytes]:  # for one that an earlier run's settings left out
            return originals()[file].open()

        if stored := store.read(f"{name}.json"):
            cache_folder.mkdir(parents=True, exist_ok=True)
            store.download(f"{name}.sqlite", cache_folder / CACHE_FILE)
            listing = json.loads(stored)
        else:
            listing = [(entry.name, entry.size, entry.stamp, entry.refusal) for entry in originals().values()]
        yield [Entry(file, size, stamp, partial(open_original, file), why) for file, size, stamp, why in listing]
        if originals.cache_info().currsize:
            store.upload(cache_folder / CACHE_FILE, f"{name}.sqlite")
            store.write(f"{name}.json", json.dumps(listing).encode())
