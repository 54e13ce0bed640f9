"""checksums.json: the SHA-256 of every file under a folder, so that damage is noticed wherever the folder goes."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

FILE = "checksums.json"
STAMP = "version.json"  # written after registration and again on withdrawal, so it has no checksum


class Checksums(BaseModel):
    format: Literal[1] = 1
    files: dict[str, str]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write(folder: Path) -> str:
    """Returns the hash of checksums.json itself, which stands for the whole folder."""
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.name != STAMP)
    files = {path.relative_to(folder).as_posix(): sha256_of(path) for path in paths if path != folder / FILE}
    (folder / FILE).write_text(Checksums(files=files).model_dump_json(indent=1), encoding="utf-8")
    return sha256_of(folder / FILE)


def damaged(folder: Path, expected: str | None = None) -> list[str]:
    """The files that are missing or differ. `expected` is what `write` returned, if that was recorded."""
    try:
        files = Checksums.model_validate_json((folder / FILE).read_bytes()).files
    except (FileNotFoundError, ValidationError):
        return [FILE]
    if expected and sha256_of(folder / FILE) != expected:
        return [FILE]
    return [name for name, known in files.items() if not (folder / name).is_file() or sha256_of(folder / name) != known]


def describe(names: list[str]) -> str:
    subject = f"{names[0]} and {len(names) - 1} more files are" if names[1:] else f"{names[0]} is"
    return f"{subject} missing or altered"
