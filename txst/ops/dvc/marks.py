"""Marks: files in DVC's cache and remote that list the hashes which a registered version needs.

They keep `txst gc` from deleting those objects in a clone or a workspace that cannot see the version's registry.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from txst.errors import report_corruption
from txst.ops.dvc.storage import PARALLEL_REQUESTS, Store, StoredFile

FOLDER = "txst/versions"


class Mark(BaseModel):
    format: Literal[1] = 1
    registry: str  # the id of the model's history run, which stays the same at any address
    run_id: str
    title: str  # the version and its registry, for people
    hashes: list[str]  # of its data and its results

    @property
    def name(self) -> str:
        return f"{FOLDER}/{self.registry}/{self.run_id}.json"

    def write(self, store: Store) -> None:
        store.write(self.name, self.model_dump_json().encode())


def cache_of(repo: Any) -> Store:
    return Store.at(str(Path(repo.cache.local_cache_dir).resolve()))


def stores_of(repo: Any) -> Iterator[Store]:
    """DVC's cache, and its default remote if it has one."""
    yield cache_of(repo)
    if repo.config["core"].get("remote"):
        yield Store.of_remote(repo.cloud.get_remote())


def read(store: Store) -> dict[StoredFile, Mark]:
    def parsed(file: StoredFile) -> Mark | None:
        with report_corruption(Path(store.path(file.name)), "Upgrade txst, or delete that file."):
            return None if (content := store.read(file.name)) is None else Mark.model_validate_json(content)

    files = [file for file in store.files(FOLDER) if file.name.endswith(".json")]
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        return {file: mark for file, mark in zip(files, pool.map(parsed, files), strict=True) if mark}
