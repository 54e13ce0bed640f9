"""Writing the log and the record. A request only appends to a bounded buffer; threads do all that can block or fail."""

import gzip
import json
import logging
import sys
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

from txst.errors import without_credentials
from txst.serving.metrics import Metrics
from txst.serving.record.layout import Entry, RecordStore, hour_of, kept_prompts, new_file
from txst.serving.record.recent import RecentRequests

LOG_SECONDS, BATCH_SECONDS, EXPIRY_SECONDS, CLOSING_SECONDS = 0.2, 2, 3600, 4
BUFFER_BYTES = 16 * 2**20
FILE_BYTES = 2**20  # before compression; about 5,000 requests

log = logging.getLogger("txst.serve")


class Batches:
    """Hands lines to `write` from a thread of its own. Lines are lost if that fails, or falls too far behind."""

    def __init__(self, write: Callable[[list[bytes]], None], every: float, name: str, metrics: Metrics) -> None:
        self._write, self._every, self._name, self._lost = write, every, name, metrics.records_lost
        self._lines: list[bytes] = []
        self._bytes, self._lock, self._closed, self._is_failing = 0, threading.Lock(), threading.Event(), False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def add(self, line: bytes) -> None:
        with self._lock:
            if self._bytes + len(line) > BUFFER_BYTES:
                self._lost.inc()
            else:
                self._lines.append(line)
                self._bytes += len(line)

    def close(self) -> None:
        """Writes the last batch, unless that hangs."""
        self._closed.set()
        self._thread.join(CLOSING_SECONDS)

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._closed.wait(self._every)
            with self._lock:
                lines, self._lines, self._bytes = self._lines, [], 0
            if lines:
                self._try_to_write(lines)

    def _try_to_write(self, lines: list[bytes]) -> None:
        try:
            self._write(lines)
        except Exception as error:  # the storage libraries share no base class
            self._lost.inc(len(lines))
            if not self._is_failing:
                log.warning("Lines of %s are being lost: %s", self._name, cause_of(error))
            self._is_failing = True
        else:
            if self._is_failing:
                log.info("Lines of %s are being written again.", self._name)
            self._is_failing = False


class Recorder:
    def __init__(self, metrics: Metrics, record: RecordStore | None = None, keep_days: float = 0) -> None:
        """Without a `record` there is only the log, and no prompt is kept, not even in memory."""
        self.record, self.keep_days, self._metrics = record, keep_days, metrics
        self.recent = RecentRequests(record, patience=BATCH_SECONDS + 2)
        self._log = Batches(_print, LOG_SECONDS, "the log", metrics)
        self._stored = Batches(self._store, BATCH_SECONDS, "the record", metrics) if record else None
        self._file, self._text = "", b""
        if record:
            threading.Thread(target=self._expire, args=(record,), daemon=True).start()

    def add_request(self, entry: Entry, prompts: list[str], *, is_work: bool) -> None:
        """Every request is logged. Only `work` for the model is stored and can be rated."""
        self._log.add(line := _line(entry))
        if not is_work:
            return
        if self._stored:
            self._stored.add(line := _line({**entry, "prompts": kept_prompts(prompts)}) if prompts else line)
        if entry["status"] == 200:
            self.recent.add(entry["id"], line)

    def add_rating(self, entry: Entry) -> None:
        self._metrics.ratings.labels(entry["version"], entry["rating"]).inc()
        self.recent.add(entry["id"], line := _line(entry))
        if self._stored:
            self._stored.add(line)

    def close(self) -> None:
        for batches in filter(None, (self._stored, self._log)):
            batches.close()

    def _store(self, lines: list[bytes]) -> None:
        assert self.record
        now = datetime.now(UTC)
        if len(self._text) >= FILE_BYTES or not self._file.startswith(hour_of(now)):
            self._file, self._text = new_file(now), b""
        text = b"".join((self._text, *lines))
        self.record.store.write(self._file, gzip.compress(text, compresslevel=1))
        self._text = text
        self._metrics.records_written.inc(len(lines))

    def _expire(self, record: RecordStore) -> None:
        while True:
            try:
                record.expire(self.keep_days)
            except Exception as error:
                log.warning("Cannot delete the record's old files, and will try again in an hour: %s", cause_of(error))
            time.sleep(EXPIRY_SECONDS)


def cause_of(error: Exception) -> str:
    """Without the storage's advice to run the pipeline again."""
    return without_credentials(str(error.__cause__ or error))


def _line(entry: Entry) -> bytes:
    """In ASCII, with every control character escaped."""
    return json.dumps(entry, separators=(",", ":")).encode() + b"\n"


def _print(lines: list[bytes]) -> None:
    # Not through sys.stdout, whose lock a thread that is stuck on a full pipe would hold while Python exits.
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        output.write(b"".join(lines))
