"""The objects in DVC's cache and remotes, and the hashes that this workspace's git history refers to."""

from collections.abc import Iterable, Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ruamel.yaml import YAML, YAMLError

from txst.cleanup.deletions import Deletion, in_store
from txst.ops.dvc import marks
from txst.ops.dvc.objects import Objects, hashes_in, md5_of, parse_listing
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
    storage: Store
    is_private: bool = False  # a cache inside the workspace, which no other project writes to

    @cached_property
    def objects(self) -> dict[str, StoredFile]:
        return {file.name.removeprefix(OBJECTS).replace("/", ""): file for file in self.storage.files(OBJECTS)}

    @cached_property
    def records(self) -> dict[StoredFile, StageRecord]:
        files = [file for folder in STAGE_RECORDS for file in self.storage.files(folder)]
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            contents = pool.map(self.storage.read, [file.name for file in files])
        texts = ((content or b"").decode(errors="replace") for content in contents)
        return dict(zip(files, map(StageRecord.parse, texts), strict=True))

    @cached_property
    def marks(self) -> dict[StoredFile, marks.Mark]:
        return marks.read(self.storage)

    def upload(self, md5: str, source: Path) -> None:
        self.storage.upload(source, f"{OBJECTS}/{md5[:2]}/{md5[2:]}")

    def deletions(self, what: str, hashes: Set[str]) -> Iterator[Deletion]:
        """DVC takes a record or a listing as proof that its files are there, so those go first."""
        records = [file for file, record in self.records.items() if not record.hashes.isdisjoint(hashes)]
        files = [self.objects[md5] for md5 in sorted(hashes & self.objects.keys())]
        listings = [file for file in files if file.name.endswith(".dir")]
        others = [file for file in files if not file.name.endswith(".dir")]
        return in_store(self.title, what, self.storage, records, listings, others)


class DvcStores:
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
    def all(self) -> list[ObjectStore]:
        return [self.cache, *self.remotes]

    def refresh(self) -> None:
        """Drops the cached listings, so that the stores are listed again when they are next read."""
        self.cache, *self.remotes = map(replace, self.all)

    def has(self, md5: str) -> bool:
        return any(md5 in store.objects for store in self.all)

    def expanded(self, hashes: Iterable[str]) -> set[str]:
        """The hashes, with those of the files in each folder among them."""
        expanded = set(hashes)
        for md5 in [md5 for md5 in expanded if md5.endswith(".dir") and self.has(md5)]:
            if md5 not in self._listings:
                self._listings[md5] = self._files_in(md5)
            expanded |= self._listings[md5]
        return expanded

    def _files_in(self, md5: str) -> frozenset[str]:
        """Unlike `Objects.listing`, this tries every remote, and finds no files in a damaged listing."""
        for store in self.all:
            content = store.storage.read(store.objects[md5].name) if md5 in store.objects else None
            if content and md5_of(content) == md5.removesuffix(".dir"):
                return frozenset(parse_listing(content).values())
        return frozenset()

    def in_history(self, name: str) -> set[str]:
        """The hashes that the workspace's file of that name has, or had in any commit."""
        log = git.git(self.workspace.root, "log", "--all", "--reflog", "-m", "-p", "--format=", "--text", "--", name)
        return hashes_in(log) | self.in_file(name)

    def in_file(self, name: str) -> set[str]:
        return hashes_in(path.read_text(errors="replace")) if (path := self.workspace.root / name).exists() else set()

    def at_heads(self, *paths: str) -> dict[str, set[str]]:
        """The hashes in those files at each branch, tag and stash."""
        root, by_ref = self.workspace.root, {}
        stashes = git.git(root, "stash", "list", "--format=%gd").splitlines()
        for ref in [*git.git(root, "for-each-ref", "--format=%(refname)").splitlines(), *stashes]:
            if not ref.endswith(("/HEAD", "refs/stash")):
                text = git.git(root, "grep", "-h", "md5:", ref, "--", *paths, check=False)
                by_ref[ref.split("/", 2)[-1]] = hashes_in(text)
        return by_ref

    def of_other_files(self) -> set[str]:
        """What the repository's other DVC files name. Another workspace in it may share the remote."""
        heads = self.at_heads(":(top)*.dvc", ":(top)*dvc.lock", ":!data.dvc", ":!dvc.lock")
        return {md5 for named in heads.values() for md5 in named}
