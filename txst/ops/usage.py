"""A stage's time and memory. They differ at each run, so they are no output of the stage."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel

from txst.ops.workspace import Workspace
from txst.support.files import write_atomically
from txst.support.records import digest

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Usage(BaseModel):
    started: float  # in seconds since 1970
    seconds: float
    peak_bytes: int  # the resident memory of its largest process


@contextmanager
def measuring(workspace: Workspace, stage: str) -> Iterator[None]:
    """Runs in the stage's process, and leaves the figures in a file for its task to `take`."""
    import resource  # Windows lacks it, and the commands that show a version import this module

    started = time.time()
    yield
    peak = max(resource.getrusage(whose).ru_maxrss for whose in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    used = Usage(started=started, seconds=round(time.time() - started, 1), peak_bytes=peak * _RSS_UNIT)
    write_atomically(_path(workspace, stage), used.model_dump_json())


def take(workspace: Workspace, stage: str) -> Usage | None:
    """What the stage has used since this was last called, if it ran."""
    path, used = _path(workspace, stage), None
    with suppress(FileNotFoundError, ValueError):
        used = Usage.model_validate_json(path.read_bytes())
    path.unlink(missing_ok=True)
    return used


def _path(workspace: Workspace, stage: str) -> Path:
    return workspace.scratch / "usage" / f"{digest(stage)}.json"
