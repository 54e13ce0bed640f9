"""A registered version, and the record of where it came from."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel

from txst.ops.workspace.git import GitState
from txst.records import Record


class Lineage(Record):
    format: Literal[1] = 1
    release: str = "0.1.0"  # of the txst that registered it; the first release did not record this
    fingerprint: str  # a hash of the data, the settings and the code
    recipe: str  # a hash of the settings and code that shaped the weights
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
    verdict: str | None  # the one that stands, as JSON
    withdrawn: str | None  # why
    verdicts: tuple[str, ...] = ()  # all of them, oldest first
    withdrawn_by: ClassRemoval | None = None
    # The names in each set of a team's own stages that it has passed, by the hash of their definitions.
    passed_checks: dict[str, str] = field(default_factory=dict, hash=False)
