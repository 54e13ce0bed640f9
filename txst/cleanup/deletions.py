"""One step of a cleanup's plan, and the steps that delete plain files."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from txst.ops.dvc.storage import Store, StoredFile
from txst.support.console import counted, size


@dataclass(frozen=True)
class Deletion:
    place: str
    what: str
    sizes: dict[str, int]  # of each file, by name
    run: Callable[[], None]

    @property
    def total(self) -> int:
        return sum(self.sizes.values())

    def __str__(self) -> str:
        return f"{self.place}: {self.what} ({counted(len(self.sizes), 'file')}, {size(self.total)})"


def in_store(place: str, what: str, store: Store, *phases: Sequence[StoredFile]) -> Iterator[Deletion]:
    """Yields no step if there are no files. Each phase's files are deleted before the next phase begins."""

    def delete() -> None:
        for files in phases:
            store.delete_files([file.name for file in files])

    if sizes := {file.name: file.size for files in phases for file in files}:
        yield Deletion(place, what, sizes, delete)


def on_disk(what: str, root: Path, paths: Iterable[Path]) -> Iterator[Deletion]:
    """`paths` are files and folders in the workspace at `root`."""
    chosen = [path for path in paths if path.exists()]

    def delete() -> None:
        for path in chosen:
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)

    files = (file for path in chosen for file in (path, *path.rglob("*")) if file.is_file())
    if sizes := {str(file.relative_to(root)): file.stat().st_size for file in files}:
        yield Deletion("this workspace", what, sizes, delete)
