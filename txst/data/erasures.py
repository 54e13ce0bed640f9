"""The receipts of `txst data erase`. They are in git, so that every clone knows what is gone and what replaced it."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from txst.data.names import fold
from txst.errors import report_corruption
from txst.ops.workspace import Workspace
from txst.support.files import write_atomically
from txst.support.records import digest

FOLDER = "erasures"


class Receipt(BaseModel):
    format: Literal[1] = 1
    name: str  # of the class, or KIND/NAME
    who: str
    started: str
    finished: str | None = None  # None until a check of DVC's stores and the registries has found nothing left
    deleted: list[str] = []
    not_reached: list[str] = []
    versions: list[str] = []
    runs: list[str] = []  # their MLflow runs, which unlike their numbers mean the same in every registry
    files: list[str] = []  # under data/; an archive's member follows the archive's path
    objects: list[str] = []  # the MD5 of each erased file and archive, and of each state of data/ that had one
    results: list[str] = []  # and of the stages' results that were deleted
    replaced: dict[str, str] = {}  # for an archive or a state of data/, its hash without those files

    @staticmethod
    def path(workspace: Workspace, name: str) -> Path:
        stem = re.sub(r"\W+", "-", fold(name))[:60]
        return workspace.root / FOLDER / f"{stem}-{digest(fold(name))[:6]}.json"

    @classmethod
    def read(cls, path: Path) -> Self:
        with report_corruption(path, "Restore it from git."):
            return cls.model_validate_json(path.read_bytes())

    def write(self, workspace: Workspace) -> Path:
        write_atomically(path := self.path(workspace, self.name), self.model_dump_json(indent=1) + "\n")
        return path


def replacements(workspace: Workspace) -> dict[str, str]:
    """Each replaced hash, and what stands for it after all erasures."""
    paths = sorted((workspace.root / FOLDER).glob("*.json"))
    steps = {old: new for path in paths for old, new in Receipt.read(path).replaced.items()}
    final = dict(steps)
    for _ in steps:
        if (further := {old: steps.get(new, new) for old, new in final.items()}) == final:
            break
        final = further
    return final


def surviving_data(workspace: Workspace, data_hash: str) -> str:
    """The hash of the same data without the files that have been erased since."""
    return replacements(workspace).get(data_hash, data_hash)
