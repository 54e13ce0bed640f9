"""data/KIND/index.yaml: the collections of one kind, and the classes that are excluded from them."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

from pydantic import Field
from ruamel.yaml import YAML

from txst.data.names import fold
from txst.ops.workspace.yaml_files import Section, check, read_yaml
from txst.support.records import Record

INDEX_FILE = "index.yaml"


def _is_absent(value: object) -> bool:
    return value is None


class IndexEntry(Section, Record):
    """A collection as `txst data add` found it, so that listing it needs none of its files."""

    name: str
    layout: str
    files: int
    classes: dict[str, int] = {}  # the number of files of each
    # These are omitted when unset, so that an index written without them keeps its bytes and its DVC hash.
    license: str | None = Field(default=None, exclude_if=_is_absent)  # if there is none for each file
    encoding: str | None = Field(default=None, exclude_if=_is_absent)  # of its text files that are not Unicode
    columns: dict[str, str] | None = Field(default=None, exclude_if=_is_absent)  # of its dialogue lists, by role
    script_format: int | None = Field(default=None, exclude_if=_is_absent)  # the rules that its scripts are read by
    delivery: str | None = Field(default=None, exclude_if=_is_absent)  # the hash of what the inbox held


class Exclusion(Section):
    """A class that was removed, and is left out of every present and future collection."""

    name: str
    kind: str = ""
    aliases: tuple[str, ...] = ()

    def matches(self, names: Iterable[str]) -> bool:
        return not set(map(fold, (self.name, *self.aliases))).isdisjoint(map(fold, names))


class Index(Section):
    format: Literal[1] = 1
    collections: tuple[IndexEntry, ...] = ()  # in the order they were added
    excluded: tuple[Exclusion, ...] = ()

    @classmethod
    def read(cls, kind_folder: Path) -> Self:
        path = kind_folder / INDEX_FILE
        return check(cls, read_yaml(path), str(path)) if path.exists() else cls()

    @classmethod
    def parse(cls, content: bytes | None) -> Self:
        """None stands for a file that does not exist."""
        return check(cls, YAML(typ="safe").load(content), INDEX_FILE) if content else cls()

    def as_bytes(self) -> bytes:
        YAML().dump(self.model_dump(mode="json"), buffer := io.BytesIO())
        return buffer.getvalue()

    def write(self, kind_folder: Path) -> None:
        kind_folder.mkdir(parents=True, exist_ok=True)
        (kind_folder / INDEX_FILE).write_bytes(self.as_bytes())

    def folders(self, kind_folder: Path) -> list[Path]:
        """The collections' folders in the order they were added. Folders put there by hand come last."""
        order = {entry.name: place for place, entry in enumerate(self.collections)}
        folders = [path for path in kind_folder.iterdir() if path.is_dir()]
        return sorted(folders, key=lambda path: (order.get(path.name, len(order)), path.name))
