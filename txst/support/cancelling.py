"""Cooperative cancellation: long work checks between its steps whether its caller still wants the result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_unwanted: ContextVar[Callable[[], bool]] = ContextVar("is_unwanted", default=lambda: False)


class Cancelled(Exception):
    pass


@contextmanager
def cancelled_when(condition: Callable[[], bool]) -> Iterator[None]:
    token = _is_unwanted.set(condition)
    try:
        yield
    finally:
        _is_unwanted.reset(token)


def stop_if_cancelled() -> None:
    if _is_unwanted.get()():
        raise Cancelled
