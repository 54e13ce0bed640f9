"""data/ at a given DVC hash, read from DVC's cache or remote."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from txst.ops.dvc.objects import Objects, listing_of, matches


class Snapshot:
    def __init__(self, objects: Objects, md5: str) -> None:
        self.objects, self.md5 = objects, md5
        self.files = objects.listing(md5)  # each file's MD5, by its path

    def under(self, folder: str) -> dict[str, str]:
        """The files of KIND/NAME, by their paths in it."""
        return self.collections.get(folder, {})

    @cached_property
    def collections(self) -> dict[str, dict[str, str]]:
        by_collection: dict[str, dict[str, str]] = defaultdict(dict)
        for path, md5 in self.files.items():
            if len(parts := path.split("/", 2)) == 3:
                by_collection[f"{parts[0]}/{parts[1]}"][parts[2]] = md5
        return dict(by_collection)

    def hash_of(self, path: str) -> str:
        """DVC's hash of a file or of KIND/NAME."""
        return self.files.get(path) or listing_of(self.under(path))[0]

    def kind_hashes(self) -> list[str]:
        """DVC's hash of each data/KIND."""
        kinds: dict[str, dict[str, str]] = defaultdict(dict)
        for path, md5 in self.files.items():
            kind, _, name = path.partition("/")
            kinds[kind][name] = md5
        return [listing_of(files)[0] for files in kinds.values()]

    def read(self, path: str) -> bytes | None:
        return self.objects.read(self.files[path], f"data/{path}") if path in self.files else None

    @contextmanager
    def local_copy(self, path: str) -> Iterator[Path]:
        """Yields a path with the file's name. It may link into DVC's cache, so do not write to it."""
        md5 = self.files[path]
        with TemporaryDirectory() as folder:
            copy = Path(folder) / path.rpartition("/")[2]
            if matches(self.objects.cached(md5), md5):
                copy.symlink_to(self.objects.cached(md5))
            else:
                self.objects.copy(md5, copy, f"data/{path}")
            yield copy
