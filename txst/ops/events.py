"""Events from a run's processes to the `txst run` that started them, as JSON lines in one file."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from txst.errors import UserError, without_credentials
from txst.support.progress import Progress

VARIABLE = "TXST_EVENTS"
SECONDS_BETWEEN_REPORTS = 0.5


def emit(event: str, **fields: Any) -> None:
    if path := os.environ.get(VARIABLE):
        with open(path, "a", encoding="utf-8") as file:
            file.write(json.dumps({"event": event, "time": time.time(), **fields}) + "\n")


def progress_reporter(unit: str) -> Progress:
    """`unit` is a plural noun, such as "steps", which `txst run` prints after the counts."""
    last = 0.0

    def report(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last > SECONDS_BETWEEN_REPORTS:
            last = time.monotonic()
            emit("progress", done=done, total=total, unit=unit)

    return report


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        emit("error", message=without_credentials(str(error)))
        raise
    except Exception as error:
        emit("error", message=without_credentials(f"{type(error).__name__}: {error}"), unexpected=True)
        raise


@contextmanager
def task(name: str) -> Iterator[None]:
    emit("start", stage=name)
    with reporting_errors():
        yield
    emit("finish", stage=name)
