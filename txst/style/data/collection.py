"""A collection of images: its folder, its description and its labels."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from txst.errors import naming_damage
from txst.ingest.index import Index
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
            _read_labels(labelled) if labelled.exists() else Labels(),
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
    """In the order they were added."""
    return list(map(Collection.read, Index.read(kind_folder).folders(kind_folder)))


def _read_labels(path: Path) -> Labels:
    with naming_damage(
        path, "Restore it with `dvc checkout --force data.dvc`, or remove the collection and add it again."
    ):
        return Labels.model_validate_json(path.read_bytes())
