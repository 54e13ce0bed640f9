"""Cores, memory and child processes of this process."""

import ctypes
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from txst.errors import UserError

CORES_VARIABLE = "TXST_CORES"
GPUS_VARIABLE = "TXST_GPUS"  # how many a pod was given
GRACE_SECONDS = 25  # for a checkpoint; Kubernetes allows 30

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's options


def usable_cores() -> int:
    if CORES_VARIABLE in os.environ:
        return int(os.environ[CORES_VARIABLE])
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def keep_freed_memory(most_bytes: int) -> None:
    """Stops glibc from returning freed blocks to the kernel, which makes a loop over images page-fault each time."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((_TRIM_THRESHOLD, most_bytes), (_MMAP_THRESHOLD, 2**25)):
            ctypes.CDLL(None).mallopt(option, size)


def release_large_blocks_when_freed() -> None:
    """Pins glibc's mmap threshold. Left alone it rises, and each thread's heap then holds on to whole pictures."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 2**20)


def release_freed_memory() -> None:
    """glibc keeps what was freed in the middle of its heaps."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def stop_descendants(pid: int | None = None) -> None:
    """SIGTERM reaches only the first process of a pod, and training runs several processes below it."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        descendants = psutil.Process(pid).children(recursive=True)
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        for _ in range(GRACE_SECONDS * 5):
            if not (descendants := [p for p in psutil.wait_procs(descendants, 0.2)[1] if _is_working(p.pid)]):
                return
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _is_working(pid: int) -> bool:
    import psutil

    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def quoting_output(characters: int) -> Iterator[None]:
    """Adds the end of what child processes print to a UserError from the block. All of it is printed afterwards."""
    with tempfile.TemporaryFile() as output:
        originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            for descriptor in originals:
                os.dup2(output.fileno(), descriptor)
            yield
        except UserError as error:
            output.seek(max(0, output.seek(0, os.SEEK_END) - characters))
            raise UserError(f"{error}\n{output.read().decode(errors='replace')}".strip()) from error
        finally:
            for descriptor, original in originals.items():
                os.dup2(original, descriptor)
                os.close(original)
            output.seek(0)
            with open(1, "wb", closefd=False) as stdout:
                shutil.copyfileobj(output, stdout)
