"""Files in DVC's cache and remote, by hash. DVC trusts what it has stored, so everything here is hashed again."""

import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from txst.errors import UserError, is_shortage

Hashes = dict[Path, str]  # the MD5 of each file, or of a folder's listing


class MissingObject(UserError):
    """Neither the cache nor the remote has an intact copy."""


def md5_of(source: Path | bytes) -> str:
    if isinstance(source, bytes):
        return hashlib.md5(source, usedforsecurity=False).hexdigest()
    with source.open("rb") as file:
        return md5_of_open(file)


def md5_of_open(file: Any) -> str:
    return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


EMPTY = md5_of(b"")


def hashes_in(text: str) -> set[str]:
    return set(re.findall(r"\b[0-9a-f]{32}\b(?:\.dir)?", text))


def matches(path: Path, md5: str) -> bool:
    return path.is_file() and md5_of(path) == md5.removesuffix(".dir")


def overlaps(path: Path, others: Iterable[Path]) -> bool:
    """Whether `path` is one of `others`, is inside one, or holds one."""
    return any(path.is_relative_to(other) or other.is_relative_to(path) for other in others)


def listing_of(files: Mapping[str, str]) -> tuple[str, bytes]:
    """The hash and the content of the listing that DVC would make of these MD5s, by relative path."""
    from dvc_data.hashfile.hash_info import HashInfo
    from dvc_data.hashfile.tree import Tree

    tree = Tree()
    for path, md5 in files.items():
        tree.add(tuple(path.split("/")), None, HashInfo("md5", md5))
    tree.digest()
    return tree.hash_info.value, tree.as_bytes()


def parse_listing(content: bytes) -> dict[str, str]:
    return {entry["relpath"]: entry["md5"] for entry in json.loads(content)}


class Objects:
    def __init__(self, repo: Any) -> None:
        self._repo, self._cache = repo, repo.cache.local

    def cached(self, md5: str) -> Path:
        """Where the cache has the object, if it does."""
        return Path(self._cache.oid_to_path(md5))

    def in_remote(self, md5: str) -> str:
        return self._repo.cloud.get_remote_odb().oid_to_path(md5)

    def copy(self, md5: str, target: Path, name: str) -> None:
        """From the cache, or else from the remote. Neither is changed. `name` is for the error."""
        target.parent.mkdir(parents=True, exist_ok=True)
        if matches(self.cached(md5), md5):
            shutil.copyfile(self.cached(md5), target)
        elif not (self._download(md5, target) and matches(target, md5)):
            target.unlink(missing_ok=True)
            raise MissingObject(f"DVC's cache and remote have no intact copy of {name} ({md5}).")

    def read(self, md5: str, name: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            self.copy(md5, path := Path(folder) / "object", name)
            return path.read_bytes()

    def listing(self, md5: str, name: str = "data") -> dict[str, str]:
        return parse_listing(self.read(md5, name))

    def files(self, outputs: Hashes, wanted: Iterable[Path]) -> Hashes:
        """The files at or under the `wanted` paths, from among the tracked files and folders in `outputs`."""
        paths = set(wanted)
        pairs = chain(*(self._expanded(output, md5) for output, md5 in outputs.items() if overlaps(output, paths)))
        return {file: md5 for file, md5 in pairs if file in paths or not paths.isdisjoint(file.parents)}

    def fetch(self, hashes: Iterable[str]) -> None:
        """Caches those that the remote has. `dvc fetch` would skip a folder whose listing is cached."""
        from dvc_data.hashfile.hash_info import HashInfo

        if not (wanted := set(hashes)) or not self._repo.config["core"].get("remote"):
            return
        if files := [HashInfo("md5", md5) for md5 in wanted if not md5.endswith(".dir")]:
            self._repo.cloud.pull(files)
        for md5 in (md5 for md5 in wanted if md5.endswith(".dir")):
            self.store(md5, self.read(md5, "a folder's listing"))

    def store(self, md5: str, content: bytes) -> str:
        """Caches the content under that hash, which it returns."""
        if not matches(self.cached(md5), md5):
            self.cached(md5).unlink(missing_ok=True)
            self._cache.add_bytes(md5, content)
        return md5

    def drop_damaged(self, hashes: Hashes) -> list[Path]:
        """Deletes the cached objects that differ from their hash, and returns their paths in the workspace."""
        damaged = [
            path for path, md5 in hashes.items() if self.cached(md5).exists() and not matches(self.cached(md5), md5)
        ]
        for path in damaged:
            self.cached(hashes[path]).unlink(missing_ok=True)
        return damaged

    def _expanded(self, output: Path, md5: str) -> Iterator[tuple[Path, str]]:
        if not md5.endswith(".dir"):
            yield output, md5
            return
        for name, file_md5 in self.listing(md5, f"the folder {output.name}/").items():
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise UserError(f"DVC's listing of {output.name} ({md5}) points outside that folder.")
            yield output / name, file_md5

    def _download(self, md5: str, target: Path) -> bool:
        if not self._repo.config["core"].get("remote"):
            return False
        remote = self._repo.cloud.get_remote_odb()
        try:
            remote.fs.get_file(remote.oid_to_path(md5), str(target))
        except FileNotFoundError:
            return False
        except Exception as error:  # the storage libraries share no base class
            if is_shortage(error):
                raise
            raise UserError(f"Cannot read from DVC's remote: {error}") from error
        return True
