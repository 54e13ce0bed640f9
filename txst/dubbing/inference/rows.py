"""Checking and translating a request's rows, for both `txst serve` and MLflow's server."""

import threading
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field

from txst.dubbing.inference.systems import Dubber
from txst.dubbing.lines import Line, parse_line
from txst.support.cancelling import stop_if_cancelled
from txst.support.rows import Row, checked_rows

MAX_ROWS = 256


class Columns(BaseModel):
    source: str = ""
    screen: str = Field("", description="ON or OFF; by default ON.")


def lines_of(rows: Sequence[Row]) -> list[Line]:
    checked = enumerate(checked_rows(Columns, rows, MAX_ROWS), start=1)
    return [parse_line(row.source, row.screen, f"Row {number}") for number, row in checked]


class SharedDubber:
    """A `Dubber` behind a lock, so that threads may share it."""

    def __init__(self, folder: Path, version: int | None) -> None:
        self.dubber, self.version, self._lock = Dubber(folder), version or 0, threading.Lock()

    def translated_rows(self, lines: Sequence[Line]) -> list[Row]:
        """Each row has `target`, `fits` and `version`."""
        with self._lock:  # a tokenizer is not safe for threads
            stop_if_cancelled()
            outputs = self.dubber.translate(lines, progress=lambda *_: stop_if_cancelled())
        fits = map(self.dubber.card.fit().passes, lines, outputs)
        return [{"target": text, "fits": fit, "version": self.version} for text, fit in zip(outputs, fits, strict=True)]
