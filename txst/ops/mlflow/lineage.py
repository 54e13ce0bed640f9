"""A registered version, and the record of where it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count, takewhile
from typing import Any, Literal

from pydantic import BaseModel

from txst.ops.workspace.git import GitState
from txst.support.records import Record

HISTORY_TAG = "txst.history_run"  # on the registered model
VERDICT_TAG = "txst.verdict"
DELETED_TAG = "deleted"


class CopiedFrom(BaseModel):
    """The version of a workspace's own registry that a promotion target has a copy of."""

    model: str
    version: int
    run_id: str


class Lineage(Record):
    format: Literal[1] = 1
    release: str = "0.1.0"  # of the txst that registered it; the first release did not record this
    workspace: str | None = None  # its id, which releases 0.1 and 0.2 did not record
    fingerprint: str  # a hash of the data, the settings and the code
    recipe: str  # the training config hash: of the settings that shaped the weights, and of their format
    weights_format: int = 1
    parent: int | None  # the version that training continued from
    git: GitState
    overrides: tuple[str, ...]
    settings: dict[str, Any]  # with the overrides applied, and each stage's code hash
    data: dict[str, str]  # DVC's hashes
    weights: str  # SHA-256
    classes: tuple[str, ...]
    seen: tuple[str, ...]  # the classes that it or an ancestor was trained on, by name and alias
    # The SHA-256 of checksums.json in the model's folder, and in the test set's. Release 0.1 stored neither.
    checksums: str | None = None
    test_set: str | None = None
    copied_from: CopiedFrom | None = None  # if set, `parent` is a number in that registry


def lineage_in(tags: Mapping[str, str]) -> Lineage | None:
    """Reads a version's lineage, which is split over numbered tags."""
    text = "".join(tags[key] for key in takewhile(tags.__contains__, (f"txst.lineage.{n}" for n in count())))
    return Lineage.model_validate_json(text) if text else None


class ClassRemoval(BaseModel):
    """Kept on the registered model, and on each version that it withdrew."""

    format: Literal[1] = 1
    name: str
    aliases: tuple[str, ...]
    who: str
    when: str
    commit_message: str


@dataclass(frozen=True)
class Version:
    number: int
    run_id: str
    created: str
    aliases: tuple[str, ...]
    lineage: Lineage | None  # None if something other than txst registered it
    verdict: str | None  # the verdict in force, as JSON
    withdrawn: str | None  # why
    verdicts: tuple[str, ...] = ()  # all of them, oldest first
    withdrawn_by: ClassRemoval | None = None
    # The names in each set of a team's own stages that it has passed, by the hash of their definitions.
    passed_checks: dict[str, str] = field(default_factory=dict, hash=False)
    deleted: str | None = None  # why its files are gone
    scores: dict[str, float] | None = field(default=None, hash=False)  # the headline ones, if it has them as a tag
    registry: str | None = None  # the name of the promotion target that holds it

    @property
    def title(self) -> str:
        return f"{self.number} in {self.registry}" if self.registry else str(self.number)

    @property
    def original_number(self) -> int:
        """Its number where it was trained, which tells the newer of two copies."""
        return self.lineage.copied_from.version if self.lineage and self.lineage.copied_from else self.number

    @property
    def is_usable(self) -> bool:
        return not (self.withdrawn or self.deleted)
