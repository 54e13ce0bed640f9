"""The SQLite file in which decoding's results are cached. Nothing is taken from it that fails its checksum."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from txst.errors import UserError

SCHEMA = """
PRAGMA page_size = 16384; PRAGMA cache_size = 64;
CREATE TABLE IF NOT EXISTS files
    (name PRIMARY KEY, size, stamp, fault, digest, width, height, flags, sketch, jpeg_size, crc);
CREATE TABLE IF NOT EXISTS jpegs (digest PRIMARY KEY, jpeg);
"""
DIGEST_COLUMN = 4  # of the table `files`


class DecodeStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._writing():
            if not _is_intact(path):
                path.unlink(missing_ok=True)
                path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
            self._db = sqlite3.connect(path)
            self._db.text_factory = lambda text: text.decode(errors="replace")  # damage then fails the checksum
            self._db.executescript(SCHEMA)

    def row(self, name: str, size: int, stamp: int) -> tuple[Any, ...] | None:
        query = "SELECT * FROM files WHERE name = ? AND size = ? AND stamp = ?"
        if (record := self._db.execute(query, (name, size, stamp)).fetchone()) is None:
            return None
        row, crc = record[:-1], record[-1]
        return row if crc == _crc(row, self.jpeg(row[DIGEST_COLUMN])) else None

    def jpeg(self, digest: str) -> bytes:
        record = self._db.execute("SELECT CAST(jpeg AS BLOB) FROM jpegs WHERE digest = ?", (digest,)).fetchone()
        return (record and record[0]) or b""

    def put(self, row: tuple[Any, ...], jpeg: bytes) -> None:
        with self._writing():
            if jpeg:
                self._db.execute("INSERT OR REPLACE INTO jpegs VALUES (?, ?)", (row[DIGEST_COLUMN], jpeg))
            self._db.execute(f"INSERT OR REPLACE INTO files VALUES (?{', ?' * len(row)})", (*row, _crc(row, jpeg)))

    def commit(self) -> None:
        with self._writing():
            self._db.commit()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"Cannot write the cache {self.path}: {error}. Free some disk space or delete that file, and run again."
            ) from error


def _crc(row: tuple[Any, ...], jpeg: bytes) -> int:
    return zlib.crc32(jpeg, zlib.crc32(repr(row).encode()))


def _is_intact(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(path)) as db:
            db.executescript(SCHEMA)
            db.execute("SELECT crc, jpeg FROM files, jpegs LIMIT 0")
            return db.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",)
    except (sqlite3.DatabaseError, UnicodeDecodeError):
        return False
