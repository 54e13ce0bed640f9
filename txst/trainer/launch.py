"""Starting a stage's ranks with torchrun, and setting up their process group."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import distributed

from txst.errors import UserError
from txst.ops.workspace.config import Distributed, Runtime
from txst.trainer.hardware import Hardware

SILENT_RANK_TIMEOUT = timedelta(minutes=10)  # a rank that dies is noticed at once; this is for one that hangs


@contextmanager
def on_every_rank(stage: str, settings: Distributed, runtime: Runtime) -> Iterator[bool]:
    """Yields whether this process writes the results. For several ranks, the process first execs torchrun."""
    if settings.ranks == 1:
        yield True
        return
    section = stage.partition("@")[0]
    cuda = Hardware.choose(runtime).device.type == "cuda"
    if cuda and settings.processes > torch.cuda.device_count():
        raise UserError(f"{section}.processes is {settings.processes}, but there are {torch.cuda.device_count()} GPUs.")
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        _exec_torchrun(stage, settings)
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    if cuda:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if cuda else "gloo", timeout=SILENT_RANK_TIMEOUT)
    yield distributed.get_rank() == 0
    distributed.barrier()
    distributed.destroy_process_group()


def _exec_torchrun(stage: str, settings: Distributed) -> None:
    options = [f"--nnodes={settings.nodes}", f"--nproc-per-node={settings.processes}", "--max-restarts=0"]
    if settings.nodes == 1:
        options += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    elif "PET_MASTER_ADDR" not in os.environ:  # a TrainJob tells each node its place in PET_* variables
        raise UserError(f"{settings.nodes} nodes need a cluster. Use --on kubeflow, or set nodes to 1.")
    os.environ["OMP_NUM_THREADS"] = str(max(1, torch.get_num_threads() // settings.processes))
    command = [sys.executable, "-m", "torch.distributed.run", *options, "-m", "txst", "stage", *stage.split("@")]
    os.execv(sys.executable, command)


def _exit_with_parent(parent: int) -> None:
    """torchrun puts each rank in a session of its own, where it would outlive a SIGKILL and race the retry."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
