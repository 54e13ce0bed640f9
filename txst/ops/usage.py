"""A stage's time, processors and memory. They differ at each run, so they are no output of the stage."""

import os
import re
import sys
import time
from collections.abc import Iterator, Mapping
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
    # Of all its ranks. Earlier releases did not record these two.
    cpu_seconds: float | None = None
    gpu_seconds: float | None = None  # the time for which it held each GPU, busy or not

    @property
    def costs(self) -> dict[str, float]:
        held = {"cpu_hours": self.cpu_seconds, "gpu_hours": self.gpu_seconds}
        return {"seconds": self.seconds} | {name: value / 3600 for name, value in held.items() if value is not None}


def total(costs: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    """`costs` has each stage's."""
    names = dict.fromkeys(name for stage in costs.values() for name in stage)
    return {name: sum(stage.get(name, 0) for stage in costs.values()) for name in names}


def as_metrics(costs: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    """Such as `total/cpu_hours` and `cpu_hours/curate-KIND`. MLflow allows no @ in a name."""
    metrics = {f"total/{name}": value for name, value in total(costs).items()}
    for stage, figures in costs.items():
        label = re.sub(r"[^\w-]", "-", stage)
        metrics |= {f"{name}/{label}": value for name, value in figures.items()}
    return metrics


@contextmanager
def measuring(workspace: Workspace, stage: str) -> Iterator[None]:
    """Runs in the stage's process, and leaves the figures in a file for its task to `take`."""
    import resource  # Windows lacks it, and the commands that show a version import this module

    started, cpu_before = time.time(), _cpu_seconds()
    yield
    peak = max(resource.getrusage(whose).ru_maxrss for whose in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    seconds, torch = round(time.time() - started, 1), sys.modules.get("torch")
    # Ranks wait for each other at every step, so this one's use stands for each of them.
    ranks = int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else 1
    used = Usage(
        started=started,
        seconds=seconds,
        peak_bytes=peak * _RSS_UNIT,
        cpu_seconds=round(ranks * (_cpu_seconds() - cpu_before), 2),
        gpu_seconds=ranks * seconds if torch and torch.cuda.is_initialized() else 0,
    )
    write_atomically(_path(workspace, stage), used.model_dump_json())


def take(workspace: Workspace, stage: str) -> Usage | None:
    """What the stage has used since this was last called, if it ran."""
    path, used = _path(workspace, stage), None
    with suppress(FileNotFoundError, ValueError):
        used = Usage.model_validate_json(path.read_bytes())
    path.unlink(missing_ok=True)
    return used


def _cpu_seconds() -> float:
    """Of this process, and of its children that have ended."""
    return sum(os.times()[:4])


def _path(workspace: Workspace, stage: str) -> Path:
    return workspace.scratch / "usage" / f"{digest(stage)}.json"
