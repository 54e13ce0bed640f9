"""What the workspace records beside the files: a kind's index, and each collection's own description."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from txst.names import Style
from txst.ops.settings import Section, check, read_yaml, write_yaml

INDEX_FILE = "index.yaml"
DESCRIPTION_FILE = "collection.yaml"
LABELS_FILE = "collection.labels.json"


class Delivery(Section):
    """A collection as `data add` found it, so that listing needs none of its files."""

    name: str
    layout: str
    files: int
    styles: dict[str, int]


class Index(Section):
    """data/KIND/index.yaml"""

    format: Literal[1] = 1
    collections: tuple[Delivery, ...] = ()  # in the order they were added
    excluded: tuple[Style, ...] = ()

    @classmethod
    def read(cls, kind_folder: Path) -> Self:
        path = kind_folder / INDEX_FILE
        return check(cls, read_yaml(path), str(path)) if path.exists() else cls()

    def write(self, kind_folder: Path) -> None:
        write_yaml(kind_folder / INDEX_FILE, self.model_dump(mode="json"))


class Naming(Section):
    name: str | None = None
    aliases: tuple[str, ...] = ()


class Description(Section):
    """data/KIND/NAME/collection.yaml, which people may edit or deliver with the files."""

    format: Literal[1] = 1
    archive: str | None = None  # the file that holds the collection, if it is not a folder
    style: str | None = None  # of every file
    license: str | None = None  # of every file that has none of its own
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
    description: Description
    labels: Labels

    @classmethod
    def read(cls, folder: Path) -> Self:
        described, labelled = folder / DESCRIPTION_FILE, folder / LABELS_FILE
        return cls(
            folder,
            check(Description, read_yaml(described), str(described)) if described.exists() else Description(),
            Labels.model_validate_json(labelled.read_bytes()) if labelled.exists() else Labels(),
        )

    def write(self) -> None:
        write_yaml(self.folder / DESCRIPTION_FILE, self.description.model_dump(mode="json"))
        if self.labels != Labels():
            (self.folder / LABELS_FILE).write_text(json.dumps(self.labels.model_dump()), encoding="utf-8")

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def source(self) -> Path:
        return self.folder / (self.description.archive or "")


def collections_in(kind_folder: Path) -> list[Collection]:
    """In the order they were added; folders put there by hand come last."""
    order = {delivery.name: place for place, delivery in enumerate(Index.read(kind_folder).collections)}
    folders = [path for path in kind_folder.iterdir() if path.is_dir()]
    return [Collection.read(path) for path in sorted(folders, key=lambda p: (order.get(p.name, len(order)), p.name))]
