"""The requests that can be rated. A rating may reach any replica, so each finds the others' requests in the record."""

import asyncio
import gzip
import json
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from cachetools import FIFOCache

from txst.serving.record.layout import FORMAT, Entry, RecordStore

RATING_WINDOW = timedelta(hours=1)
MEMORY_BYTES = 20 * 2**20  # of lines; about 100,000 requests
NEWEST_FILES = 20  # as much as fits in that memory
READ_SECONDS = 0.5  # between readings of the record, however many ratings wait


class RecordUnreadable(Exception):
    pass


class RecentRequests:
    def __init__(self, record: RecordStore | None, patience: float) -> None:
        """`patience` is the seconds in which another replica's request must have reached the record."""
        self._record, self._patience = record, patience
        self._lines: FIFOCache[str, bytes] = FIFOCache(MEMORY_BYTES, getsizeof=len)
        self._lock, self._wanted, self._last_read = threading.Lock(), threading.Event(), 0.0
        self._read: dict[str, tuple[int, int]] = {}  # of each file: its stored size, and how much of its text was read
        if record:
            threading.Thread(target=self._follow, args=(record,), daemon=True).start()

    def add(self, identifier: str, line: bytes) -> None:
        with self._lock:
            self._lines[identifier] = line

    async def find(self, identifier: str) -> Entry | None:
        """The last request with this id, with its rating if it has one. Waits for another replica's next batch."""
        started = time.monotonic()
        while not (entry := self._known(identifier)) and self._record:
            if time.monotonic() > started + self._patience:
                if self._last_read < started:
                    raise RecordUnreadable
                break
            self._wanted.set()
            await asyncio.sleep(0.1)
        return entry

    def _known(self, identifier: str) -> Entry | None:
        with self._lock:
            line = self._lines.get(identifier)
        entry: Entry | None = json.loads(line) if line else None
        return entry if entry and datetime.now(UTC) - datetime.fromisoformat(entry["time"]) < RATING_WINDOW else None

    def _follow(self, record: RecordStore) -> None:
        while self._wanted.wait():
            self._wanted.clear()
            with suppress(Exception):  # whatever it is, `find` reports it to those who wait
                self._catch_up(record)
                self._last_read = time.monotonic()
            time.sleep(READ_SECONDS)

    def _catch_up(self, record: RecordStore) -> None:
        now = datetime.now(UTC)
        files = [file for hour in (now - RATING_WINDOW, now) for file in record.files(hour, only_that_hour=True)]
        self._read = {file.name: self._read.get(file.name, (0, 0)) for file in files}
        for file in sorted(files, key=lambda file: file.modified)[-NEWEST_FILES:]:
            size, done = self._read[file.name]
            if file.size != size and (content := record.store.read(file.name)):
                self._read[file.name] = len(content), done
                with suppress(Exception):  # one damaged file must not hide the others
                    text = gzip.decompress(content)
                    self._read[file.name] = len(content), len(text)
                    for line in text[done:].splitlines():
                        self._learn(line)

    def _learn(self, line: bytes) -> None:
        """Files come in any order, so a line replaces only an earlier request's, or its own unrated one."""
        entry = json.loads(line)
        if entry["format"] == FORMAT and entry["status"] == 200:
            with self._lock:
                known = self._lines.get(entry["id"])
                if not known or _order(json.loads(known)) < _order(entry):
                    self._lines[entry["id"]] = line


def _order(entry: Entry) -> tuple[str, bool]:
    return entry["time"], "rating" in entry
