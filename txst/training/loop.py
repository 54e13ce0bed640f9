"""The one training loop: precision, compilation, prefetching, the learning rate's course and the curves."""

import ctypes
import platform
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn

from txst.errors import UserError
from txst.model.hardware import Hardware
from txst.progress import Progress, no_progress

Batch = dict[str, Tensor]

CURVE_POINTS = 100
PREFETCH = 4
WARMUP_STEPS = 20


class History(BaseModel):
    """Each loss as (step, mean since the point before), and where the time went."""

    curves: dict[str, list[tuple[int, float]]] = {}
    # Not stored: the same training must give the same files.
    seconds: float = Field(default=0.0, exclude=True)
    seconds_waiting: float = Field(default=0.0, exclude=True)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "curves.json").write_text(self.model_dump_json())


@dataclass(frozen=True)
class Watcher:
    """Told of every step, and of each point of the curves as (step, mean losses)."""

    progress: Progress = no_progress
    point: Callable[[int, dict[str, float]], None] = lambda step, losses: None


UNWATCHED = Watcher()


def train(
    objective: nn.Module,
    optimizer: torch.optim.Optimizer,
    batch_at: Callable[[int], Batch],
    steps: int,
    hardware: Hardware,
    watcher: Watcher = UNWATCHED,
    after_step: Callable[[int], None] | None = None,
) -> History:
    """Minimise the sum of the named losses that `objective(batch)` returns. A batch depends only on its step."""
    _keep_freed_memory()
    forward = torch.compile(objective, dynamic=False) if hardware.compile else objective
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: _learning_rate_share(step, steps))
    history, recent, started = History(), [], time.perf_counter()
    for step, batch in enumerate(_prefetched(batch_at, steps, history), start=1):
        with hardware.autocast():
            losses = forward({name: tensor.to(hardware.device, non_blocking=True) for name, tensor in batch.items()})
        values = torch.stack(list(losses.values()))
        values.sum().backward()
        recent.append(values.detach().cpu())
        _require_finite(dict(zip(losses, recent[-1], strict=True)), step)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if after_step:
            after_step(step)
        if step % -(-steps // CURVE_POINTS) == 0 or step == steps:
            means = dict(zip(losses, torch.stack(recent).mean(0).tolist(), strict=True))
            for name, mean in means.items():
                history.curves.setdefault(name, []).append((step, mean))
            watcher.point(step, means)
            recent.clear()
        watcher.progress(step, steps)
    history.seconds = time.perf_counter() - started
    return history


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, so each step would fault all its feature maps in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option, size in ((trim_threshold, 2**30), (mmap_threshold, 2**25)):
            ctypes.CDLL(None).mallopt(option, size)


def _learning_rate_share(step: int, steps: int) -> float:
    """A short rise, then level, then down to a tenth over the last 40%."""
    return min((step + 1) / min(WARMUP_STEPS, steps), 1.0, 0.1 + 0.9 * (steps - step) / (0.4 * steps))


def _prefetched(batch_at: Callable[[int], Batch], steps: int, history: History) -> Iterator[Batch]:
    with ThreadPoolExecutor(1, thread_name_prefix="batches") as pool:
        ahead = deque(pool.submit(batch_at, step) for step in range(min(PREFETCH, steps)))
        for step in range(steps):
            asked = time.perf_counter()
            batch = ahead.popleft().result()
            history.seconds_waiting += time.perf_counter() - asked
            if step + PREFETCH < steps:
                ahead.append(pool.submit(batch_at, step + PREFETCH))
            yield batch


def _require_finite(losses: dict[str, Tensor], step: int) -> None:
    if broken := [name for name, value in losses.items() if not value.isfinite()]:
        raise UserError(
            f"Training diverged at step {step}: the loss is not finite for {', '.join(broken)}. "
            "Lower this stage's learning_rate or that loss's weight, or set runtime.precision to fp32."
        )
