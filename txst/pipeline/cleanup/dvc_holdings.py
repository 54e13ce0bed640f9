"""What DVC's cache and remotes hold, and the records that say whose it is.

Only an object that one of this workspace's records names is ever deleted. Any other may be a colleague's unpushed work.
"""

import re
from collections.abc import Iterable, Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from txst.ops.dvc.objects import MissingObject, Objects
from txst.ops.dvc.storage import PARALLEL_REQUESTS, Store, StoredFile
from txst.ops.workspace import Workspace, git
from txst.pipeline.cleanup.deletions import Deletion, in_store

OBJECTS = "files/md5"
STAGE_RECORDS = ("runs", "txst/stages")  # DVC's run cache, and that of tasks on a cluster


def hashes_in(text: str) -> set[str]:
    return set(re.findall(r"\b[0-9a-f]{32}\b(?:\.dir)?", text))


@dataclass
class ObjectStore:
    title: str
    store: Store

    @cached_property
    def objects(self) -> dict[str, StoredFile]:
        return {file.name.removeprefix(OBJECTS).replace("/", ""): file for file in self.store.files(OBJECTS)}

    @cached_property
    def records(self) -> dict[StoredFile, set[str]]:
        """The hashes that each finished stage read and wrote."""
        files = [file for folder in STAGE_RECORDS for file in self.store.files(folder)]
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            contents = pool.map(self.store.read, [file.name for file in files])
        return {
            file: hashes_in((text or b"").decode(errors="replace")) for file, text in zip(files, contents, strict=True)
        }

    def upload(self, md5: str, source: Path) -> None:
        self.store.upload(source, f"{OBJECTS}/{md5[:2]}/{md5[2:]}")

    def deletions(self, what: str, hashes: Set[str]) -> Iterator[Deletion]:
        """DVC takes a record or a listing as proof that its files are there, so those go first."""
        records = [file for file, named in self.records.items() if not named.isdisjoint(hashes)]
        files = [self.objects[md5] for md5 in sorted(hashes & self.objects.keys())]
        phases = records, *([file for file in files if file.name.endswith(".dir") == first] for first in (True, False))
        steps = [step for phase in phases for step in in_store(self.title, what, self.store, phase)]
        if steps:
            sizes = {name: size for step in steps for name, size in step.sizes.items()}
            yield Deletion(self.title, what, sizes, partial(_run_all, steps))


class DvcHoldings:
    def __init__(self, workspace: Workspace, repo: Any, *, all_remotes: bool = False) -> None:
        self.workspace, self.objects, default = workspace, Objects(repo), repo.config["core"].get("remote")
        self.cache = ObjectStore("DVC's cache", Store.at(str(Path(repo.cache.local_cache_dir).resolve())))
        self.remotes: list[ObjectStore] = []  # the default one first
        for name in dict.fromkeys(filter(None, (default, *(repo.config["remote"] if all_remotes else ())))):
            self.remotes.append(ObjectStore(f"DVC's remote {name}", Store.of_remote(repo.cloud.get_remote(name))))
        self.beside_data = Store.beside_data(workspace) if default else None
        self._listings: dict[str, frozenset[str]] = {}

    @property
    def stores(self) -> list[ObjectStore]:
        return [self.cache, *self.remotes]

    def forget_contents(self) -> None:
        """Of the cache, after a change of the data."""
        self.cache = ObjectStore(self.cache.title, self.cache.store)

    def holds(self, md5: str) -> bool:
        return any(md5 in store.objects for store in self.stores)

    def expanded(self, hashes: Iterable[str]) -> set[str]:
        """With the files of each folder among them."""
        found = set(hashes)
        for md5 in [md5 for md5 in found if md5.endswith(".dir") and self.holds(md5)]:
            if md5 not in self._listings:
                with suppress(MissingObject):
                    self._listings[md5] = frozenset(self.objects.listing(md5).values())
            found |= self._listings.get(md5, set())
        return found

    def in_history(self, name: str) -> set[str]:
        """The hashes that the workspace's file of that name has, or had in any commit."""
        log = git.git(self.workspace.root, "log", "--all", "--reflog", "-m", "-p", "--format=", "--text", "--", name)
        return hashes_in(log) | self.in_file(name)

    def in_file(self, name: str) -> set[str]:
        return hashes_in(path.read_text(errors="replace")) if (path := self.workspace.root / name).exists() else set()

    def in_stage_records(self) -> set[str]:
        return {md5 for store in self.stores for named in store.records.values() for md5 in named}

    def at_heads(self, *paths: str) -> dict[str, set[str]]:
        """The hashes in those files at each branch, tag and stash."""
        root, found = self.workspace.root, {}
        for ref in git.git(root, "for-each-ref", "--format=%(refname)").splitlines():
            if not ref.endswith("/HEAD"):
                text = git.git(root, "grep", "-h", "md5:", ref, "--", *paths, check=False)
                found[ref.split("/", 2)[-1]] = hashes_in(text)
        return found

    def of_other_files(self) -> set[str]:
        """What the repository's other DVC files name. Another workspace in it may share the remote."""
        heads = self.at_heads(":(top)*.dvc", ":(top)*dvc.lock", ":!data.dvc", ":!dvc.lock")
        return {md5 for named in heads.values() for md5 in named}


def _run_all(steps: Iterable[Deletion]) -> None:
    for step in steps:
        step.run()
