"""Atomic writes: a reader sees the old file or the new one, never a part."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from txst.errors import UserError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a file to write, which replaces `path` if the block succeeds."""
    if path.is_dir():
        raise UserError(f"{path} is a folder, so that file cannot be written. Give a file's name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:50]}.{uuid.uuid4().hex[:8]}.partial")  # the name may be at its limit
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, text: str, newline: str | None = None) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline=newline)
