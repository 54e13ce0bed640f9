"""A collection of images: its folder, its description and its labels."""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from pydantic import PositiveInt

from txst.data.index import Index
from txst.data.readers.containers import open_nested
from txst.data.readers.sources import SourceFile, open_source
from txst.errors import report_corruption
from txst.ops.workspace.yaml_files import Section, check, read_yaml, write_yaml

DESCRIPTION_FILE = "collection.yaml"
LABELS_FILE = "collection.labels.json"


class Naming(Section):
    name: str | None = None
    aliases: tuple[str, ...] = ()


class Description(Section):
    """data/KIND/NAME/collection.yaml, which people may edit or deliver with the files."""

    format: Literal[1] = 1
    archive: str | None = None  # the file that holds the collection, if it is not a folder
    containers: bool = False  # whether archives and Parquet files in the folder are read as folders
    style: str | None = None  # of every file
    style_level: PositiveInt | None = None  # which folder of a file's path names its style
    ignored: tuple[str, ...] = ()  # the names of folders whose files are no part of it, such as an archive's #recycle
    wrappers: tuple[str, ...] = ()  # the names of folders that only hold others, and so name no style
    read_as: dict[str, str] = {}  # what a spelling means in this collection, such as two makers for "A B, C D"
    license: str | None = None  # the default for files with no licence in the labels
    styles: dict[str, Naming] = {}  # by the spelling in folders, file names or labels


class Labels(Section):
    """What label files and COCO annotations said of each file, by its path in the collection."""

    format: Literal[1] = 1
    styles: dict[str, str] | None = None
    licenses: dict[str, str] = {}
    rows_without_file: tuple[str, ...] = ()


@dataclass(frozen=True)
class Collection:
    folder: Path
    description: Description = field(default_factory=Description)
    labels: Labels = field(default_factory=Labels)

    @classmethod
    def read(cls, folder: Path) -> Self:
        yaml, labels = folder / DESCRIPTION_FILE, folder / LABELS_FILE
        description = check(Description, read_yaml(yaml), str(yaml)) if yaml.exists() else Description()
        return cls(folder, description, _read_labels(labels) if labels.exists() else Labels())

    def opened(self) -> AbstractContextManager[list[SourceFile]]:
        if self.description.containers:
            return open_nested(self.folder)
        return open_source(self.folder / (self.description.archive or ""))

    def write(self) -> None:
        optional = ("containers", "style_level", "ignored", "wrappers", "read_as")
        unused = {key for key in optional if not getattr(self.description, key)}
        write_yaml(self.folder / DESCRIPTION_FILE, self.description.model_dump(mode="json", exclude=unused))
        if self.labels != Labels():
            (self.folder / LABELS_FILE).write_text(json.dumps(self.labels.model_dump()), encoding="utf-8")

    def content_files(self, entries: list[SourceFile]) -> list[SourceFile]:
        """Without the two files that describe the collection, and without its ignored folders."""
        metadata = () if self.description.archive else (DESCRIPTION_FILE, LABELS_FILE)
        ignored = set(self.description.ignored)
        return [e for e in entries if e.name not in metadata and ignored.isdisjoint(e.name.split("/")[:-1])]

    def described(self, **fields: object) -> Self:
        """With those of the fields that have a value."""
        update = {key: value for key, value in fields.items() if value}
        return replace(self, description=self.description.model_copy(update=update))

    @property
    def name(self) -> str:
        return self.folder.name


def collections_in(kind_folder: Path) -> list[Collection]:
    """In the order they were added."""
    return list(map(Collection.read, Index.read(kind_folder).folders(kind_folder)))


def _read_labels(path: Path) -> Labels:
    remedy = "Restore it with `dvc checkout --force data.dvc`, or remove the collection and add it again."
    with report_corruption(path, remedy):
        return Labels.model_validate_json(path.read_bytes())
