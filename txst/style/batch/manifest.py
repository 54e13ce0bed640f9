"""A batch's manifest: a CSV file beside its pictures, with a row for each input.

While pictures are painted, each process adds their rows to a journal of its own. The journals are merged into the CSV
when the batch ends or, after a kill, when the next one begins.
"""

import csv
import io
import json
import os
import re
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any, Literal, Self, get_args

from txst.errors import UserError
from txst.ops.dvc.storage import PARALLEL_REQUESTS
from txst.style.batch import places

NAME, FORMAT = "txst-manifest.csv", "1"
JOURNALS = f"{places.WORK_PREFIX}journals"
SECONDS_BETWEEN_UPLOADS = 2  # of a journal to a bucket, which cannot append. A kill loses at most this much work.
MAX_CELL_CHARACTERS = 2**24

# A spreadsheet runs a cell that starts like a formula. Some locales also start a cell after a semicolon.
_BEFORE_A_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[ "]*[=+@-]|')""")
_QUOTE_BEFORE_IT = re.compile(r"(^|[;\t\r\n])'")
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")  # of a file's name that is not UTF-8

Status = Literal["painted", "failed", "skipped", "pending"]


@dataclass(frozen=True, slots=True)
class Row:
    """From `output` to `config_hash`, it describes the picture that is there, which is stale unless it is `painted`."""

    input: str
    status: Status
    reason: str = ""
    output: str = ""  # its path in the batch's folder
    model: str = ""
    version: str = ""
    prompt: str = ""
    options: str = ""
    output_bytes: str = ""
    config_hash: str = ""  # of the model's files, the prompts, the masks, the options and the two columns below
    input_bytes: str = ""
    input_modified: str = ""

    def cells(self) -> dict[str, str]:
        return {field.name: getattr(self, field.name) for field in fields(self)} | {"format": FORMAT}

    @classmethod
    def of(cls, cells: dict[str, Any]) -> Self:
        if cells["format"] != FORMAT or cells["status"] not in get_args(Status):
            raise ValueError("another format")
        return cls(**{field.name: cells[field.name] for field in fields(cls)})


class Manifest:
    """`rows` are by input, and include those of the journals."""

    def __init__(self, out: str) -> None:
        self.address, self._folder = places.joined(out, NAME), places.joined(out, JOURNALS)
        self._journals = places.files_in(self._folder)
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            journals = list(pool.map(places.read, self._journals))
        try:
            rows = _parsed(places.read(self.address) or b"")
        except (ValueError, LookupError, TypeError, csv.Error) as error:
            raise UserError(
                f"{self.address} is damaged, has been edited, or is from a newer txst. "
                "Move it away, and every picture is painted again."
            ) from error
        self.rows = {row.input: row for row in rows}
        for line in (line for journal in journals for line in (journal or b"").splitlines()):
            with suppress(ValueError, LookupError, TypeError):  # a kill or a full disk cut it short
                row = Row.of(json.loads(line))
                self.rows[row.input] = row

    def save(self) -> None:
        text = io.TextIOWrapper(content := io.BytesIO(), "utf-8-sig", "backslashreplace", newline="")
        (writer := csv.writer(text)).writerow(Row("", "pending").cells())
        for _, row in sorted(self.rows.items()):
            writer.writerow(_BEFORE_A_FORMULA.sub(r"\1'", cell) for cell in row.cells().values())
        text.flush()
        places.write(self.address, content.getvalue())
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            list(pool.map(places.delete, self._journals))
        if not places.is_bucket(self._folder):
            with suppress(OSError):  # there may be none
                os.rmdir(self._folder)


class Journal:
    """Threads may share it. Its files' names sort by time, so that an input's latest row is the last."""

    def __init__(self, out: str) -> None:
        self._folder, self._name = places.joined(out, JOURNALS), f"{time.time_ns()}-{uuid.uuid4().hex[:8]}"
        self._lines, self._lock, self._uploads, self._uploaded = list[str](), threading.RLock(), 0, 0.0

    def add(self, row: Row, *, at_once: bool = False) -> None:
        with self._lock:
            self._lines.append(json.dumps(row.cells()) + "\n")
            is_due = time.monotonic() > self._uploaded + SECONDS_BETWEEN_UPLOADS
            if at_once or is_due or not places.is_bucket(self._folder):
                self.flush()

    def flush(self) -> None:
        with self._lock:
            if not self._lines:
                return
            address = places.joined(self._folder, f"{self._name}-{self._uploads:09}.jsonl")
            if places.is_bucket(address):
                places.write(address, "".join(self._lines).encode())
                self._uploads, self._uploaded = self._uploads + 1, time.monotonic()
            else:
                os.makedirs(self._folder, exist_ok=True)
                with open(address, "a", encoding="ascii") as file:
                    file.writelines(self._lines)
            self._lines.clear()


def _parsed(content: bytes) -> list[Row]:
    def restored(cell: str) -> str:
        return _ESCAPED_BYTE.sub(lambda byte: chr(int(byte[1], 16)), _QUOTE_BEFORE_IT.sub(r"\1", cell))

    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    # A spreadsheet saves it with the separator of its locale.
    separator = found[1].decode() if (found := re.search(rb'input"?([,;\t])', content[:20])) else ","
    lines = filter(any, csv.reader(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline=""), delimiter=separator))
    header = next(lines, [])
    return [Row.of(dict(zip(header, map(restored, cells), strict=True))) for cells in lines]
