"""Prefetching batches."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor
from torch.utils.data import DataLoader, get_worker_info

from txst.ops.processes import usable_cores
from txst.trainer.hardware import Hardware

Batch = dict[str, Tensor]

PREFETCH = 4
MAX_WORKERS = 6  # for each rank. Each keeps two batches in /dev/shm, and `paper`'s then fit the default 1 GiB.


def batches(batch_at: Callable[[int], Batch], steps: range, hardware: Hardware) -> Iterator[Batch]:
    """The steps' batches, made by one thread on a CPU, whose cores are busy training, and by processes for a GPU."""
    if hardware.device.type == "cpu":
        return _from_a_thread(batch_at, steps)
    loader: DataLoader[int] = DataLoader(
        steps,  # type: ignore[arg-type]
        batch_size=None,
        collate_fn=batch_at,  # type: ignore[arg-type]  # with no batch size, a worker calls it on each step
        num_workers=max(1, min(MAX_WORKERS, usable_cores() // _ranks_on_this_node() - 1)),
        multiprocessing_context="fork",  # `batch_at` is a closure, which cannot be pickled
        worker_init_fn=_ignore_stop_signals,
        pin_memory=True,
        generator=torch.Generator(),  # otherwise the loader would draw from the training's random stream
    )
    return iter(loader)


def decoding_processes() -> int:
    """How many processes on this node make batches, and so share its memory."""
    worker = get_worker_info()
    return _ranks_on_this_node() * (worker.num_workers if worker else 1)


def _ranks_on_this_node() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def _ignore_stop_signals(worker: int) -> None:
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
