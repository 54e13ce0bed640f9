"""Where a version came from, and the rules that keep a rerun quiet."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import BaseModel

from txst.ops.git import GitState

REQUEST_VARIABLE = "TXST_REQUEST"
# These say where a model is trained and what happens to it, not what it is.
_CIRCUMSTANCES = ("gate", "registry", "checkpoints", "cluster")


class RunRequest(BaseModel):
    """What was asked of one run. It reaches every task through the environment, so no file has to be put back."""

    overrides: tuple[str, ...] = ()
    from_scratch: bool = False
    until: str | None = None
    git: GitState | None = None  # as the run began
    repository: str | None = None  # which each task clones, on a cluster
    run_id: str = ""  # Kubeflow's

    @property
    def releases(self) -> bool:
        """Whether the run goes on past DVC's stages."""
        return self.until in (None, "register", "promote")

    @classmethod
    def current(cls) -> Self:
        return cls.model_validate_json(os.environ.get(REQUEST_VARIABLE, "{}"))


def recipe_of(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in _CIRCUMSTANCES}


@dataclass(frozen=True)
class Identity:
    recipe: str  # a hash of the settings and the code
    fingerprint: str  # of those and the data

    @classmethod
    def of(cls, settings: dict[str, Any], data_hash: str) -> Self:
        recipe = digest(recipe_of(settings))
        return cls(recipe, digest([recipe, data_hash]))


class Lineage(BaseModel):
    format: Literal[1] = 1
    fingerprint: str
    recipe: str
    parent: int | None
    git: GitState
    overrides: tuple[str, ...]
    settings: dict[str, Any]  # with the overrides applied, and each stage's code hash
    data: dict[str, str]  # DVC's hashes
    weights: str  # SHA-256
    styles: tuple[str, ...]
    seen: tuple[str, ...]  # the styles that it or an ancestor trained on, by name and alias


@dataclass(frozen=True)
class Version:
    number: int
    run_id: str
    created: str
    aliases: tuple[str, ...]
    lineage: Lineage | None  # None if something other than txst registered it
    verdict: str | None  # JSON
    withdrawn: str | None  # why


def same_as(identity: Identity, versions: Sequence[Version]) -> list[Version]:
    """Newest first."""
    same = [v for v in versions if v.lineage and v.lineage.fingerprint == identity.fingerprint and not v.withdrawn]
    return sorted(same, key=lambda version: -version.number)


def choose_parent(identity: Identity, versions: Sequence[Version], from_scratch: bool) -> tuple[int | None, str]:
    """The version that training continues from, and why."""
    if from_scratch:
        return None, "--from-scratch was given"
    usable = {version.number for version in versions if not version.withdrawn}
    for version in same_as(identity, versions):
        if version.lineage and version.lineage.parent in (None, *usable):
            return version.lineage.parent, f"version {version.number} has the same data, settings and code"
    champion = next((version for version in versions if "champion" in version.aliases), None)
    if champion is None:
        return None, "there is no champion"
    if champion.withdrawn:
        return None, "the champion is withdrawn"
    if champion.lineage is None or champion.lineage.recipe != identity.recipe:
        return None, "the settings or the code differ from the champion's"
    return champion.number, "only the data differs from the champion's"


def experiment_reason(overrides: Sequence[str], git: GitState, branch: str) -> str | None:
    """Why a run against a shared registry may not move an alias, if so."""
    if overrides:
        return "the run used --set"
    if git.uncommitted:
        return f"{git.uncommitted[0]} has uncommitted changes"
    if git.branch != branch:
        return f"the run is on {git.branch or 'no branch'}, and registry.branch is {branch}"
    return None


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:24]
