"""The one training loop: ranks, precision, compilation, checkpoints and the curves."""

import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from txst.errors import UserError
from txst.ops.processes import keep_freed_memory
from txst.support.progress import Progress, no_progress
from txst.trainer import feeding, ranks
from txst.trainer.checkpoints import Checkpoint, Position, TrainingState
from txst.trainer.curves import LossCurves
from txst.trainer.feeding import Batch
from txst.trainer.hardware import Hardware

CURVE_POINTS = 100
GPU_STEPS_UNREAD = 10  # reading a loss waits for the GPU, which then idles until the next step is queued
WARMUP_STEPS = 20


@dataclass(frozen=True)
class Callbacks:
    """`progress` is called after every step, and `point` with (step, mean losses) for each point of the curves."""

    progress: Progress = no_progress
    point: Callable[[int, dict[str, float]], None] = lambda step, losses: None
    checkpoint: Checkpoint | None = None


NO_CALLBACKS = Callbacks()


def train(
    objective: nn.Module,
    optimizer: torch.optim.Optimizer,
    batch_at: Callable[[int], Batch],
    steps: int,
    hardware: Hardware,
    callbacks: Callbacks = NO_CALLBACKS,
    after_step: Callable[[int], None] | None = None,
    extra_state: Sequence[Tensor] = (),
) -> LossCurves:
    """Minimise the sum of the named losses that `objective(batch)` returns.

    A batch depends only on its step and rank. `extra_state` is what `after_step` changes, for the checkpoint.
    """
    keep_freed_memory(2**30)
    state, checkpoint = TrainingState(objective, optimizer, extra_state), callbacks.checkpoint
    position, rates = _resume(checkpoint, state, hardware), [group["lr"] for group in optimizer.param_groups]
    forward = _across_ranks(objective)
    forward = torch.compile(forward, dynamic=False) if hardware.compile else forward
    history, started, unread = LossCurves(), time.perf_counter(), []
    read_every = 1 if hardware.device.type == "cpu" else GPU_STEPS_UNREAD
    with _stop_requests(enabled=checkpoint is not None) as stops:
        for batch in _timed(feeding.batches(batch_at, range(position.step, steps), hardware), history):
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * _learning_rate_factor(position.step, steps)
            with hardware.autocast():
                losses = forward({name: _to_device(name, tensor, hardware) for name, tensor in batch.items()})
            values = torch.stack(list(losses.values()))
            values.sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            position.step += 1
            unread.append(values.detach())
            if after_step:
                after_step(position.step)
            ends_a_point = position.step % math.ceil(steps / CURVE_POINTS) == 0 or position.step == steps
            if ends_a_point or position.step % read_every == 0:
                stop = _read_losses(unread, list(losses), position, wants_to_stop=bool(stops))
                if ends_a_point:
                    callbacks.point(position.step, _add_point(position, list(losses)))
                if checkpoint and ranks.rank() == 0 and (stop or checkpoint.is_due):
                    checkpoint.write(state, position)
                if stop:
                    ranks.summed(values.detach()).cpu()  # torchrun ends all ranks when one exits, so wait for rank 0
                    sys.exit(128 + signal.SIGTERM)
            callbacks.progress(position.step, steps)
    history.curves, history.seconds = position.curves, time.perf_counter() - started
    return history


def _to_device(name: str, tensor: Tensor, hardware: Hardware) -> Tensor:
    """A batch's `seed` is read by Python, so it stays on the CPU."""
    return tensor if name == "seed" else tensor.to(hardware.device, non_blocking=True)


def _read_losses(unread: list[Tensor], names: list[str], position: Position, *, wants_to_stop: bool) -> bool:
    """Moves `unread` into `position`. One all-reduce averages the losses, and says whether any rank wants to stop."""
    *rows, stops = ranks.summed(torch.stack([*unread, torch.full_like(unread[0], wants_to_stop)])).tolist()
    for step, sums in enumerate(rows, start=position.step - len(rows) + 1):
        _require_finite(dict(zip(names, sums, strict=True)), step)
        position.recent.append([value / ranks.count() for value in sums])
    unread.clear()
    return any(stops)


def _resume(checkpoint: Checkpoint | None, state: TrainingState, hardware: Hardware) -> Position:
    position = checkpoint.restore(state) if checkpoint else Position()
    steps = ranks.gathered(torch.tensor([[position.step]], device=hardware.device))
    if (steps != position.step).any():
        raise UserError("The nodes found different checkpoints. Set checkpoints.url to a bucket that all can reach.")
    if position.step and ranks.rank() == 0:
        print(f"Resuming after step {position.step}", flush=True)
    return position


def _across_ranks(objective: nn.Module) -> Callable[[Batch], dict[str, Tensor]]:
    if ranks.count() == 1:
        return objective
    # find_unused_parameters also stops DDP from regrouping its buckets after the first step, which would make a
    # resumed run sum its gradients in another order.
    return DistributedDataParallel(
        objective, forward_sync_buffers=False, find_unused_parameters=True, gradient_as_bucket_view=True
    )


def _add_point(position: Position, names: list[str]) -> dict[str, float]:
    means = dict(zip(names, torch.tensor(position.recent).mean(0).tolist(), strict=True))
    for name, mean in means.items():
        position.curves.setdefault(name, []).append((position.step, mean))
    position.recent.clear()
    return means


@contextmanager
def _stop_requests(*, enabled: bool) -> Iterator[list[int]]:
    """Collects SIGTERM and Ctrl-C, so that the step can finish and be saved."""
    received: list[int] = []
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGINT) if enabled and is_main_thread else ()
    before = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _learning_rate_factor(step: int, steps: int) -> float:
    """Linear warm-up, a constant rate, then linear decay to a tenth over the last 40% of the steps."""
    return min((step + 1) / min(WARMUP_STEPS, steps), 1.0, 0.1 + 0.9 * (steps - step) / (0.4 * steps))


def _timed(batches: Iterator[Batch], history: LossCurves) -> Iterator[Batch]:
    asked = time.perf_counter()
    for batch in batches:
        history.seconds_waiting += time.perf_counter() - asked
        yield batch
        asked = time.perf_counter()


def _require_finite(losses: dict[str, float], step: int) -> None:
    if broken := [name for name, value in losses.items() if not math.isfinite(value)]:
        raise UserError(
            f"Training diverged at step {step}: the loss is not finite for {', '.join(broken)}. "
            "Lower this stage's learning_rate or that loss's weight, or set runtime.precision to fp32."
        )
