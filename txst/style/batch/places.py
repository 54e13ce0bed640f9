"""Files by their address, which is a path on this machine or a URL in a bucket."""

import os
import posixpath
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from txst.errors import UserError
from txst.ops.dvc.storage import Store, StoredFile
from txst.support.files import replacing
from txst.support.records import digest

SCHEMES = ("s3://", "gs://", "gcs://", "az://", "abfs://", "abfss://")
WORK_PREFIX = ".txst-"  # of the hidden folders that a batch keeps among its pictures while it runs


def address_of(typed: str) -> str:
    """The one spelling that the manifest has, whichever folder the command is run from."""
    scheme, separator, rest = typed.partition("://")
    if scheme == "file":
        return os.path.abspath(url2pathname(urlsplit(typed).path))
    if not separator or os.path.exists(typed):
        return os.path.abspath(typed)
    if not is_bucket(address := f"{scheme.lower()}://{rest.rstrip('/')}") or not rest.strip("/"):
        raise UserError(f"{typed} is no path and no bucket. Give a path, or an address such as s3://BUCKET/photos.")
    return address


def is_bucket(address: str) -> bool:
    return address.startswith(SCHEMES)


def joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if is_bucket(folder) else os.path.join(folder, *name.split("/"))


def is_within(address: str, folder: str) -> bool:
    return address == folder or address.startswith(joined(folder, ""))


def shown(address: str) -> str:
    """Short, for a message."""
    return os.path.relpath(address) if is_within(address, os.getcwd()) else address


def stored_files(address: str) -> dict[str, StoredFile]:
    """The files under a bucket's folder, by their names in it. The address may be one file's, whose name is ""."""
    store, key = _in_store(address)
    prefix = f"{key}/" if key else ""
    return {"" if file.name == key else file.name.removeprefix(prefix): file for file in store.files(key)}


def files_in(folder: str) -> list[str]:
    """Their addresses, in order."""
    names = stored_files(folder) if is_bucket(folder) else os.listdir(folder) if os.path.isdir(folder) else ()
    return [joined(folder, name) for name in sorted(names)]


def sizes(folder: str, names: Collection[str]) -> dict[str, int]:
    """Of those that exist. A bucket is asked once for all."""
    if is_bucket(folder):
        return {name: file.size for name, file in stored_files(folder).items() if name in names}
    return {name: os.path.getsize(path) for name in names if os.path.exists(path := joined(folder, name))}


def size(address: str) -> int | None:
    """None unless it is a file."""
    if is_bucket(address):
        return file.size if (file := stored_files(address).get("")) else None
    return os.path.getsize(address) if os.path.isfile(address) else None


def identity(address: str) -> object:
    """The same under every name of a file, as where a file system ignores case."""
    if is_bucket(address):
        return address.partition("://")[2]
    with suppress(OSError):
        return (status := os.stat(address)).st_dev, status.st_ino
    return address


def read(address: str, length: int | None = None) -> bytes | None:
    """All of the file, or its first bytes. None if there is no such file."""
    if is_bucket(address):
        store, name = _in_store(address)
        return store.read(name, length)
    with suppress(FileNotFoundError), open(address, "rb") as file:
        return file.read(length)
    return None


def write(address: str, content: bytes) -> None:
    if is_bucket(address):
        store, name = _in_store(address)
        store.write(name, content)
    else:
        with replacing(Path(address)) as partial:
            partial.write_bytes(content)


def delete(address: str) -> None:
    if is_bucket(address):
        store, name = _in_store(address)
        store.delete_files([name])
    else:
        Path(address).unlink(missing_ok=True)


@contextmanager
def fetched(address: str) -> Iterator[Path]:
    """The file itself, or a download under the same name."""
    if not is_bucket(address):
        yield Path(address)
        return
    store, name = _in_store(address)
    with tempfile.TemporaryDirectory() as folder:
        store.download(name, copy := Path(folder, posixpath.basename(name)))
        yield copy


@contextmanager
def staged(address: str) -> Iterator[Path]:
    """Where to write a file that `publish` then moves to the address. Whatever a killed run left there is removed."""
    if is_bucket(address):
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, posixpath.basename(address))
        return
    try:
        yield _staging_folder(address) / os.path.basename(address)
    finally:
        remove_staged(address)


def publish(file: Path, address: str) -> None:
    """A reader sees all of the file or none of it."""
    if is_bucket(address):
        store, name = _in_store(address)
        store.upload(file, name)
    else:
        file.replace(address)


def remove_staged(address: str) -> None:
    if not is_bucket(address):
        shutil.rmtree(_staging_folder(address), ignore_errors=True)


def _staging_folder(address: str) -> Path:
    """Beside the file, and so on its disk. The name follows from the file's, so that a later run finds it."""
    return Path(address).with_name(WORK_PREFIX + digest(os.path.basename(address)))


def _in_store(address: str) -> tuple[Store, str]:
    """The bucket and the key. fsspec is not given the key, in which it would take :: or ? for syntax."""
    scheme, _, bucket, *key = address.split("/")
    return Store.at(f"{scheme}//{bucket}"), "/".join(key)
