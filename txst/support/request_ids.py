"""The id of the request that a server is answering, for the code that writes its outputs."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ID_PATTERN = r"[A-Za-z0-9_.:=+/-]{1,128}"  # admits UUIDs, trace ids and base64, and nothing that needs escaping
ID_RULE = "1 to 128 characters, each a letter, a digit or one of _ . : = + / -"

_current: ContextVar[str | None] = ContextVar("request_id", default=None)


def request_id() -> str | None:
    """None outside a server's request."""
    return _current.get()


def new_id() -> str:
    return uuid.uuid4().hex


def is_valid_id(text: str) -> bool:
    return re.fullmatch(ID_PATTERN, text) is not None


@contextmanager
def answering(identifier: str) -> Iterator[None]:
    token = _current.set(identifier)
    try:
        yield
    finally:
        _current.reset(token)
