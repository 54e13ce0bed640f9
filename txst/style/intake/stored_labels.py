"""The style of each file in data/ at a given DVC hash, for `txst data erase`. No image is decoded."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from pathlib import Path

from ruamel.yaml import YAML

from txst.data.corrections import CORRECTIONS_FILE, Corrections
from txst.data.index import INDEX_FILE, Exclusion, Index
from txst.data.readers.containers import is_container, open_container
from txst.data.readers.sources import SourceFile
from txst.ops.dvc.objects import EMPTY
from txst.ops.dvc.snapshots import Snapshot
from txst.ops.workspace.yaml_files import check
from txst.product import DataItem, Label
from txst.style.config import STYLE_KINDS
from txst.style.images import SUFFIXES
from txst.style.intake.aliases import StyleResolver
from txst.style.intake.collection import DESCRIPTION_FILE, LABELS_FILE, Collection, Description, Labels
from txst.style.intake.layouts import recognise

_listed_archives: dict[str, list[SourceFile]] = {}  # by MD5; many versions of the data share one large archive


@dataclass(frozen=True)
class StoredCollection:
    snapshot: Snapshot
    path: str  # KIND/NAME

    @cached_property
    def collection(self) -> Collection:
        yaml, labels = (self.snapshot.read(f"{self.path}/{name}") for name in (DESCRIPTION_FILE, LABELS_FILE))
        description = check(Description, YAML(typ="safe").load(yaml.decode()) if yaml else {}, f"data/{self.path}")
        return Collection(Path(self.path), description, Labels.model_validate_json(labels) if labels else Labels())

    def spellings(self, without: Set[DataItem] = frozenset()) -> dict[DataItem, str]:
        """Each file's style, as curation would read it if those in `without` were gone. Empty files are left out."""
        collection = self.collection
        files, archive = self.snapshot.under(self.path), collection.description.archive
        items: dict[DataItem, SourceFile] = {}
        for name in [archive] if archive else files.keys() - {DESCRIPTION_FILE, LABELS_FILE}:
            is_opened = archive or (collection.description.containers and is_container(name) and files[name] != EMPTY)
            path, prefix = f"{self.path}/{name}", "" if archive else f"{name}/"
            if is_opened and (members := self._members(name)):
                items |= {DataItem(path, member.name): replace(member, name=prefix + member.name) for member in members}
            else:
                items[DataItem(path)] = SourceFile(name, int(files[name] != EMPTY), 0, BytesIO)
        items = {item: entry for item, entry in items.items() if item not in without}
        entries = collection.content_files(list(items.values()))
        styles = recognise(self.path.partition("/")[0], collection, entries).styles
        return {item: styles[entry.name] for item, entry in items.items() if entry.name in styles and entry.size}

    def _members(self, archive: str) -> list[SourceFile]:
        if (md5 := self.snapshot.files[f"{self.path}/{archive}"]) not in _listed_archives:
            with self.snapshot.local_copy(f"{self.path}/{archive}") as copy, open_container(copy) as entries:
                _listed_archives[md5] = entries
        return _listed_archives[md5]


def labels_in(snapshot: Snapshot, sought: Exclusion) -> dict[DataItem, Label]:
    return {item: label for kind in STYLE_KINDS for item, label in _labels_of(snapshot, kind, sought).items()}


def layout_depends_on(snapshot: Snapshot, path: str, erased: Set[DataItem]) -> bool:
    """Whether erasing would relabel other files. A lone artist's folder can pass for a wrapper of styles' folders."""
    stored = StoredCollection(snapshot, path)
    return stored.spellings(erased) != {item: style for item, style in stored.spellings().items() if item not in erased}


def _labels_of(snapshot: Snapshot, kind: str, sought: Exclusion) -> dict[DataItem, Label]:
    index = Index.parse(content) if (content := snapshot.read(f"{kind}/{INDEX_FILE}")) else Index()
    corrected = Corrections.parse(text).files if (text := snapshot.read(f"{kind}/{CORRECTIONS_FILE}")) else {}
    stored = {path: StoredCollection(snapshot, path) for path in snapshot.collections if path.startswith(f"{kind}/")}
    listed = {f"{kind}/{entry.name}": list(entry.classes) for entry in index.collections}
    corrected_labels = [correction.label for correction in corrected.values() if correction.label]

    def resolver_of(spellings: dict[str, Sequence[str]]) -> StyleResolver:
        pairs = [(stored[path].collection, spellings.get(path, ())) for path in stored]
        return StyleResolver(kind, [*pairs, (Collection(Path(kind)), corrected_labels)], index.excluded)

    def may_hold_style(path: str) -> bool:
        """Only an archive that may hold the style is worth fetching."""
        description = stored[path].collection.description
        if not (description.archive or description.containers) or path not in listed:
            return True
        styles = map(by_index.style, listed[path])
        names = (name for style in styles for name in (style.name, *style.aliases))
        return sought.matches(names) or any(source.startswith(f"{path}/") for source in corrected)

    by_index = resolver_of(dict(listed))
    by_collection = {path: stored[path].spellings() for path in stored if may_hold_style(path)}
    resolver, labels = resolver_of({path: list(set(files.values())) for path, files in by_collection.items()}), {}
    for item, spelling in (pair for files in by_collection.values() for pair in files.items()):
        correction = corrected.get(item.source)
        style = resolver.style((correction and correction.label) or spelling)
        in_use = not resolver.is_excluded(style) and not (correction and not correction.label)
        is_image = Path(item.member or item.path).suffix.lower() in ("", *SUFFIXES)
        labels[item] = Label((style.name, *style.aliases), in_use, is_image, bool(correction and correction.label))
    return labels
