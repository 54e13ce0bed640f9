"""Making batches ahead of the step that needs them."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, get_worker_info

from txst.ops.processes import usable_cores
from txst.trainer.hardware import Hardware

Batch = dict[str, Tensor]

PREFETCH = 4
MAX_WORKERS = 6  # for each rank. Each keeps two batches in /dev/shm, and `paper`'s then fit the default 1 GiB.


def batches(batch_at: Callable[[int], Batch], steps: range, hardware: Hardware) -> Iterator[Batch]:
    """In order. A CPU needs its cores for training, so it gets one thread; a GPU gets worker processes."""
    if hardware.device.type == "cpu":
        return _from_a_thread(batch_at, steps)
    loader = DataLoader(
        _Steps(batch_at),
        batch_size=None,
        sampler=steps,
        num_workers=max(1, min(MAX_WORKERS, usable_cores() // _ranks_on_this_node() - 1)),
        multiprocessing_context="fork",  # `batch_at` is a closure, which cannot be pickled
        worker_init_fn=_leave_stopping_to_the_loop,
        pin_memory=True,
        generator=torch.Generator(),  # else the loader would draw from the training's random stream
    )
    return iter(loader)


def decoding_processes() -> int:
    """How many processes on this node make batches, and so share its memory."""
    worker = get_worker_info()
    return _ranks_on_this_node() * (worker.num_workers if worker else 1)


def _ranks_on_this_node() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


@dataclass
class _Steps(Dataset[Batch]):
    batch_at: Callable[[int], Batch]

    def __getitem__(self, step: int) -> Batch:
        return self.batch_at(step)


def _leave_stopping_to_the_loop(worker: int) -> None:
    """A worker that died of SIGTERM would end the training before it saved its checkpoint."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _from_a_thread(batch_at: Callable[[int], Batch], steps: range) -> Iterator[Batch]:
    with ThreadPoolExecutor(1, thread_name_prefix="batches") as pool:
        ahead = deque(pool.submit(batch_at, step) for step in steps[:PREFETCH])
        for step in steps:
            batch = ahead.popleft().result()
            if step + PREFETCH in steps:
                ahead.append(pool.submit(batch_at, step + PREFETCH))
            yield batch
