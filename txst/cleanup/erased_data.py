"""Finding the files to erase in every known state (DVC hash) of data/, and rewriting each state without them."""

import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Set
from pathlib import Path

from txst.data.index import INDEX_FILE, Exclusion, Index
from txst.data.readers.rewriting import without_members
from txst.ops.dvc.objects import EMPTY, MissingObject, Objects, listing_of, md5_of
from txst.ops.dvc.snapshots import Snapshot
from txst.product import DataItem, Label
from txst.project import Project

ANY_CLASS = ""

Content = tuple[str, str]  # a file's MD5, and the member's name if it is an archive


class ErasedData:
    def __init__(
        self, project: Project, objects: Objects, sought: Exclusion, collection: str | None, hashes: Set[str], now: str
    ) -> None:
        """Erases the KIND/NAME in `collection`, or else the class `sought`. `now` is the current one of `hashes`."""
        self.project, self.objects, self.sought, self.collection, self.now = project, objects, sought, collection, now
        self.classes = None if collection else project.product.classes
        self.unreadable: list[str] = []
        self.contents: set[Content] = set()
        self.items: dict[str, set[DataItem]] = {}  # by the hash of each state that has any
        self.exposure: dict[str, set[str]] = {}  # by state, the classes under which a run would have used them
        self.elsewhere: dict[str, str] = {}  # today's copies under another name, and that name
        self.spared: set[Content] = set()  # what others share, and what a curator has given to another class
        states = [md5 for md5 in sorted(hashes) if self._note(md5)]
        self.contents -= self.spared
        for md5 in states:
            self._locate(Snapshot(objects, md5))

    @property
    def files(self) -> list[str]:
        return sorted({item.source for items in self.items.values() for item in items})

    @property
    def erased_objects(self) -> set[str]:
        return {md5 for md5, _ in self.contents} | self.items.keys()

    def rewrite(self, done: Mapping[str, str]) -> dict[str, str]:
        """Caches each archive and each state without the files. Returns their hashes, by the old ones."""
        replaced = dict(done)
        self.objects.store(EMPTY, b"")
        for md5 in self.items.keys() - replaced.keys():
            # An empty file keeps an old state's folders as they were, so that its versions reproduce.
            files = self._without(Snapshot(self.objects, md5), replaced, placeholders=not self.collection)
            replaced[md5] = self.objects.store(*listing_of(files))
        return replaced

    def current_state(self, replaced: dict[str, str]) -> str:
        """The hash of the current data/ without the files, and with its indexes' counts updated."""
        snapshot = Snapshot(self.objects, self.now)
        files, labels = self._without(snapshot, replaced, placeholders=False), self._labels(snapshot)
        touched = {_collection_of(item) for item in self.items[self.now] if item in labels}
        remaining: dict[str, Counter[str]] = defaultdict(Counter)
        for item in labels.keys() - self.items[self.now]:
            if _collection_of(item) in touched and labels[item].is_sample:
                remaining[_collection_of(item)][labels[item].names[0]] += 1
        emptied = touched - remaining.keys()
        files = {path: md5 for path, md5 in files.items() if _collection_of(DataItem(path)) not in emptied}
        for kind in {path.partition("/")[0] for path in touched}:
            index, entries = Index.parse(snapshot.read(f"{kind}/{INDEX_FILE}")), []
            for entry in (entry for entry in index.collections if f"{kind}/{entry.name}" not in emptied):
                classes = remaining.get(f"{kind}/{entry.name}")
                counts = {"classes": dict(sorted(classes.items())), "files": classes.total()} if classes else {}
                entries.append(entry.model_copy(update=counts))
            content = index.model_copy(update={"collections": tuple(entries)}).as_bytes()
            files[f"{kind}/{INDEX_FILE}"] = self.objects.store(md5_of(content), content)
        return self.objects.store(*listing_of(files))

    def _labels(self, snapshot: Snapshot) -> Mapping[DataItem, Label]:
        if not self.collection:
            return self.classes.labels_in(snapshot, self.sought) if self.classes else {}
        label = Label((self.collection,), in_use=True, is_sample=False)
        return {DataItem(f"{self.collection}/{name}"): label for name in snapshot.under(self.collection)}

    def _note(self, md5: str) -> bool:
        """Adds the state's files of the class to `contents`. False if the state cannot be read."""
        try:
            labels = self._labels(snapshot := Snapshot(self.objects, md5))
        except MissingObject as error:
            if md5 == self.now:
                raise
            self.unreadable.append(str(error))
            return False
        not_samples = set()
        for item, label in labels.items():
            content = snapshot.files[item.path], item.member
            if self.sought.matches(label.names):
                self.contents.add(content)
                not_samples |= set() if label.is_sample else {content}
            elif label.corrected and md5 == self.now:
                self.spared.add(content)
        # A licence text, say, may be the same in every folder.
        for path, file_md5 in snapshot.files.items():
            is_others = not (DataItem(path) in labels and self.sought.matches(labels[DataItem(path)].names))
            if is_others and (self.collection or (file_md5, "") in not_samples or file_md5 == EMPTY):
                self.spared.add((file_md5, ""))
        return True

    def _locate(self, snapshot: Snapshot) -> None:
        labels, items, exposure = self._labels(snapshot), set(), set()
        labelled_kinds = {item.path.partition("/")[0] for item in labels}
        for item in {*labels, *map(DataItem, snapshot.files)}:
            label = labels.get(item)
            is_sought = bool(label and self.sought.matches(label.names))
            if (snapshot.files[item.path], item.member) not in self.contents and not (is_sought and self.collection):
                continue
            items.add(item)
            if self.collection or item.path.partition("/")[0] not in labelled_kinds:
                exposure.add(ANY_CLASS)
            elif label and label.in_use:
                exposure.update(label.names)
            if snapshot.md5 == self.now and not is_sought:
                self.elsewhere[item.source] = label.names[0] if label else "no class"
        if items:
            self.items[snapshot.md5], self.exposure[snapshot.md5] = items, exposure

    def _without(self, snapshot: Snapshot, replaced: dict[str, str], *, placeholders: bool) -> dict[str, str]:
        files, by_collection = dict(snapshot.files), defaultdict(set)
        for item in self.items[snapshot.md5]:
            by_collection[_collection_of(item)].add(item)
        for collection, items in by_collection.items():
            are_needed = bool(self.classes and self.classes.erasing_changes_labels(snapshot, collection, items))
            for path in {item.path for item in items if not item.member}:
                files.update({path: EMPTY}) if placeholders or are_needed else files.pop(path)
            for path in {item.path for item in items if item.member}:
                if files[path] not in replaced:
                    members = {member for md5, member in self.contents if md5 == files[path]}
                    replaced[files[path]] = self._rewritten(snapshot, path, members, are_needed)
                files[path] = replaced[files[path]]
        return files

    def _rewritten(self, snapshot: Snapshot, path: str, members: set[str], leave_empty: bool) -> str:
        with (
            snapshot.local_copy(path) as source,
            tempfile.TemporaryDirectory(dir=self.project.workspace.scratch) as name,
        ):
            without_members(source, out := Path(name) / "archive", members, leave_empty=leave_empty)
            (target := self.objects.cached(md5 := md5_of(out))).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(out, target)
        return md5


def _collection_of(item: DataItem) -> str:
    return "/".join(item.path.split("/")[:2])
