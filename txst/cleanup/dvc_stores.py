"""What DVC's cache and remotes hold, and what this workspace's git history names of it."""

import json
from collections.abc import Iterable, Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from ruamel.yaml import YAML, YAMLError

from txst.cleanup.deletions import Deletion, in_store
from txst.ops.dvc import marks
from txst.ops.dvc.objects import Objects, hashes_in, md5_of
from txst.ops.dvc.storage import PARALLEL_REQUESTS, Store, StoredFile
from txst.ops.workspace import Workspace, git

OBJECTS = "files/md5"
STAGE_RECORDS = ("runs", "txst/stages")  # DVC's run cache, and that of tasks on a cluster


@dataclass(frozen=True)
class StageRecord:
    """The hashes that a finished stage read and wrote."""

    hashes: frozenset[str]
    data: frozenset[str] = frozenset()  # of its inputs under data/
    outputs: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            entry = YAML(typ="safe").load(text)
            data = frozenset(dep["md5"] for dep in entry.get("deps", ()) if dep["path"].partition("/")[0] == "data")
            return cls(frozenset(hashes_in(text)), data, frozenset(out["md5"] for out in entry.get("outs", ())))
        except (YAMLError, LookupError, AttributeError, TypeError):  # it is damaged, or of another kind of project
            return cls(frozenset(hashes_in(text)))


@dataclass
class ObjectStore:
    title: str
    store: Store
    is_private: bool = False  # a cache inside the workspace, which no other project writes to

    @cached_property
    def objects(self) -> dict[str, StoredFile]:
        return {file.name.removeprefix(OBJECTS).replace("/", ""): file for file in self.store.files(OBJECTS)}

    @cached_property
    def records(self) -> dict[StoredFile, StageRecord]:
        files = [file for folder in STAGE_RECORDS for file in self.store.files(folder)]
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            contents = pool.map(self.store.read, [file.name for file in files])
        texts = ((content or b"").decode(errors="replace") for content in contents)
        return dict(zip(files, map(StageRecord.parse, texts), strict=True))

    @cached_property
    def marks(self) -> dict[StoredFile, marks.Mark]:
        return marks.read(self.store)

    def upload(self, md5: str, source: Path) -> None:
        self.store.upload(source, f"{OBJECTS}/{md5[:2]}/{md5[2:]}")

    def deletions(self, what: str, hashes: Set[str]) -> Iterator[Deletion]:
        """DVC takes a record or a listing as proof that its files are there, so those go first."""
        records = [file for file, record in self.records.items() if not record.hashes.isdisjoint(hashes)]
        files = [self.objects[md5] for md5 in sorted(hashes & self.objects.keys())]
        phases = records, *([file for file in files if file.name.endswith(".dir") == first] for first in (True, False))
        steps = [step for phase in phases for step in in_store(self.title, what, self.store, phase)]
        if steps:
            sizes = {name: size for step in steps for name, size in step.sizes.items()}
            yield Deletion(self.title, what, sizes, partial(_run_all, steps))


class DvcHoldings:
    def __init__(self, workspace: Workspace, repo: Any, *, all_remotes: bool = False) -> None:
        self.workspace, self.objects, default = workspace, Objects(repo), repo.config["core"].get("remote")
        cache = marks.cache_of(repo)
        self.cache = ObjectStore("DVC's cache", cache, Path(cache.root).is_relative_to(workspace.root.resolve()))
        self.remotes: list[ObjectStore] = []  # the default one first
        for name in dict.fromkeys(filter(None, (default, *(repo.config["remote"] if all_remotes else ())))):
            self.remotes.append(ObjectStore(f"DVC's remote {name}", Store.of_remote(repo.cloud.get_remote(name))))
        self.beside_data = Store.beside_data(workspace) if default else None
        self._listings: dict[str, frozenset[str]] = {}

    @property
    def stores(self) -> list[ObjectStore]:
        return [self.cache, *self.remotes]

    def forget_contents(self) -> None:
        """The stores are listed again when they are next read."""
        self.cache, *self.remotes = map(replace, self.stores)

    def holds(self, md5: str) -> bool:
        return any(md5 in store.objects for store in self.stores)

    def expanded(self, hashes: Iterable[str]) -> set[str]:
        """With the files of each folder among them."""
        found = set(hashes)
        for md5 in [md5 for md5 in found if md5.endswith(".dir") and self.holds(md5)]:
            if md5 not in self._listings:
                self._listings[md5] = self._files_in(md5)
            found |= self._listings[md5]
        return found

    def _files_in(self, md5: str) -> frozenset[str]:
        for store in self.stores:
            content = store.store.read(store.objects[md5].name) if md5 in store.objects else None
            if content and md5_of(content) == md5.removesuffix(".dir"):
                return frozenset(entry["md5"] for entry in json.loads(content))
        return frozenset()

    def in_history(self, name: str) -> set[str]:
        """The hashes that the workspace's file of that name has, or had in any commit."""
        log = git.git(self.workspace.root, "log", "--all", "--reflog", "-m", "-p", "--format=", "--text", "--", name)
        return hashes_in(log) | self.in_file(name)

    def in_file(self, name: str) -> set[str]:
        return hashes_in(path.read_text(errors="replace")) if (path := self.workspace.root / name).exists() else set()

    def at_heads(self, *paths: str) -> dict[str, set[str]]:
        """The hashes in those files at each branch, tag and stash."""
        root, found = self.workspace.root, {}
        stashes = git.git(root, "stash", "list", "--format=%gd").splitlines()
        for ref in [*git.git(root, "for-each-ref", "--format=%(refname)").splitlines(), *stashes]:
            if not ref.endswith(("/HEAD", "refs/stash")):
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
