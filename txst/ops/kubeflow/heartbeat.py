"""How a TrainJob's nodes learn that their task is gone, so that they free their GPUs.

After a cancel the task has about a second to delete the job, and Argo may drop the exit task too.
"""

import os
import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from txst.errors import UserError
from txst.ops.dvc.storage import Store

BEAT_SECONDS = 30.0
MISSED_BEATS = 6


@dataclass(frozen=True)
class Heartbeat:
    store: Store
    key: str  # the stage's

    @property
    def name(self) -> str:
        return f"heartbeats/{self.key}"

    @contextmanager
    def beating(self) -> Iterator[None]:
        """In the task."""
        with _repeating(lambda: self.store.write(self.name, uuid.uuid4().bytes)):
            yield
        self.store.delete(self.name)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """In a node, which gets SIGTERM when the beats stop. An outage of the storage counts for nothing."""
        heard: list[bytes | None] = []

        def listen() -> None:
            beat = replace(self.store, patience=0).read(self.name)
            heard[:] = [*heard, beat] if beat in heard else [beat]
            if len(heard) == MISSED_BEATS + 1:
                print("The task that made this TrainJob is gone, so this node stops.", flush=True)
                os.kill(os.getpid(), signal.SIGTERM)

        with _repeating(listen):
            yield


@contextmanager
def _repeating(action: Callable[[], None]) -> Iterator[None]:
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(BEAT_SECONDS):
            with suppress(UserError):
                action()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
