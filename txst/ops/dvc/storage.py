"""Files in a folder or a bucket, which DVC does not version: checkpoints, and what tasks leave for later ones."""

import logging
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TypeVar

from txst.errors import UserError, without_credentials
from txst.ops.dvc.versioning import dvc
from txst.ops.workspace import Workspace

PARALLEL_REQUESTS = 16

Result = TypeVar("Result")


def with_retries(action: Callable[[], Result], what: str, seconds: float) -> Result:
    """Retries for `seconds`, so that a short outage does not fail a task that has trained for hours."""
    from tenacity import Retrying, stop_after_delay, wait_exponential

    def warn(attempt: Any) -> None:
        cause = without_credentials(str(attempt.outcome.exception()))
        logging.getLogger(__name__).warning("Cannot %s, and will try again: %s", what, cause)

    try:
        waits = wait_exponential(max=30)
        return Retrying(stop=stop_after_delay(seconds), wait=waits, before_sleep=warn, reraise=True)(action)
    except Exception as error:  # the storage libraries share no base class
        raise UserError(
            f"Cannot {what}: {error}\nCheck that the storage is up and the credentials are right (`txst doctor`), "
            "and run again. Finished stages are kept."
        ) from error


@dataclass(frozen=True)
class StoredFile:
    name: str  # its path in the store
    size: int
    modified: float  # in seconds since 1970


@dataclass(frozen=True)
class Store:
    fs: Any  # an fsspec file system
    root: str
    patience: float = 0  # the seconds for which a failed request is retried

    @classmethod
    def at(cls, url: str) -> Self:
        import fsspec

        try:
            return cls(*fsspec.url_to_fs(url))
        except (ValueError, ImportError) as error:
            raise UserError(f"Cannot use {url} for storage: {error}") from error

    @classmethod
    def beside_data(cls, workspace: Workspace, patience: float = 0) -> Self:
        """The folder txst/ in DVC's remote, which needs no address or credentials of its own."""
        with dvc(workspace) as repo:
            if not repo.config["core"].get("remote"):
                raise UserError("There is no DVC remote. Set one with `dvc remote add -d storage URL`, and commit.")
            top = cls.of_remote(repo.cloud.get_remote())
            return cls(top.fs, top.path("txst"), patience)

    @classmethod
    def of_remote(cls, remote: Any) -> Self:
        """A local remote is opened with fsspec, because DVC's file system lists folders differently."""
        return cls.at(remote.path) if remote.fs.protocol == "local" else cls(remote.fs.fs, remote.path)

    def path(self, name: str) -> str:
        return f"{self.root.rstrip('/')}/{name}"

    def read(self, name: str, length: int | None = None) -> bytes | None:
        return self._unless_missing(lambda: self.fs.cat_file(self.path(name), end=length), f"read {self.path(name)}")

    def files(self, folder: str = "") -> list[StoredFile]:
        """The files under `folder`, or that one file. Links are left out."""
        self.fs.invalidate_cache()
        top, prefix = self.path(folder).rstrip("/"), self.root.rstrip("/") + "/"
        infos = self._unless_missing(lambda: self.fs.find(top, detail=True), f"list {top}") or {}
        infos = {path: info or self.fs.info(path) for path, info in infos.items()}  # a lone file comes without
        return [
            StoredFile(path.removeprefix(prefix), info["size"], _modified(info))
            for path, info in sorted(infos.items())
            if info["type"] == "file" and not info.get("islink") and not path.endswith("/")
        ]

    def delete_files(self, names: Sequence[str]) -> None:
        """Each name is one file's, and never a pattern."""

        def delete(name: str) -> None:
            self._unless_missing(lambda: self.fs.rm_file(self.path(name)), f"delete {self.path(name)}")

        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            list(pool.map(delete, names))

    def download(self, name: str, target: Path) -> None:
        with_retries(lambda: self.fs.get_file(self.path(name), str(target)), f"read {self.path(name)}", self.patience)

    def write(self, name: str, content: bytes) -> None:
        self._atomically(name, lambda path: self.fs.pipe_file(path, content))

    def upload(self, source: Path, name: str) -> None:
        self._atomically(name, lambda path: self.fs.put_file(str(source), path))

    def delete(self, name: str) -> None:
        self._unless_missing(lambda: self.fs.rm(self.path(name), recursive=True), f"delete {self.path(name)}")

    def _unless_missing(self, action: Callable[[], Result], what: str) -> Result | None:
        def attempt() -> Result | None:
            with suppress(FileNotFoundError):
                return action()
            return None

        return with_retries(attempt, what, self.patience)

    def _atomically(self, name: str, put: Callable[[str], None]) -> None:
        """A reader sees the old file or the new one, never a part."""
        path = self.path(name)

        def through_a_rename() -> None:
            self.fs.makedirs(path.rpartition("/")[0], exist_ok=True)
            put(partial := f"{path}.{uuid.uuid4().hex}.partial")
            self.fs.mv(partial, path)

        is_bucket = self.fs.async_impl  # where an upload is atomic by itself
        with_retries((lambda: put(path)) if is_bucket else through_a_rename, f"write {path}", self.patience)


def _modified(info: dict[str, Any]) -> float:
    """Each storage library has its own key. A copy may keep its source's mtime, so a folder's ctime counts too."""
    times = (info[key] for key in ("mtime", "created", "LastModified", "last_modified") if info.get(key))
    return max(time.timestamp() if isinstance(time, datetime) else float(time) for time in times)
