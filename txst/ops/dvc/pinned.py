"""What the stages `settings` and `parent` pin for the rest of a run, and the checkpoint folder that follows from it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from txst.ops.dvc.storage import Store
from txst.ops.dvc.versioning import data_hash
from txst.ops.mlflow.lineage import Version
from txst.ops.workspace import Workspace
from txst.ops.workspace.config import PipelineParams
from txst.ops.workspace.request import RunRequest
from txst.ops.workspace.yaml_files import read_yaml
from txst.support.records import digest

# These sections say how data arrives, where a model is trained and what happens to it. They are no part of a version.
_OPERATIONAL = ("gate", "registry", "checkpoints", "cluster", "inbox", "review", "record", "canary")


@dataclass(frozen=True)
class Identity:
    recipe: str  # the training config hash: of the settings that shape the weights, and of the weights' format
    fingerprint: str  # a hash of the data, and of all settings and code that make a version
    data: str = ""  # DVC's hash of data/

    def registered_among(self, versions: Sequence[Version]) -> list[Version]:
        """The versions with this fingerprint that are neither withdrawn nor deleted, newest first."""
        same = [v for v in versions if v.lineage and v.lineage.fingerprint == self.fingerprint and v.is_usable]
        return sorted(same, key=lambda version: -version.number)


@dataclass(frozen=True)
class PinnedRun:
    """build/params.yaml"""

    params: dict[str, Any]  # params.yaml with --set applied
    code: dict[str, str]  # a hash of each stage's code
    recipe: str  # see `Identity`
    checkpoint_key: str  # a hash of the training config and the warm start's settings
    team_sections: dict[str, Any] = field(default_factory=dict)  # of a team's own stages; no part of a version

    RESERVED: ClassVar = {"code", "training", "team_sections"}  # the file's own keys

    @classmethod
    def read(cls, workspace: Workspace) -> Self:
        params = read_yaml(workspace.run_params)
        code, training = params.pop("code"), params.pop("training", None)
        team_sections = {name: params.pop(name) for name in params.pop("team_sections", ())}
        if training is None:  # release 0.1 had one hash for everything
            training = dict.fromkeys(("recipe", "checkpoint_key"), digest(cls(params, code, "", "").versioned))
        return cls(params, code, **training, team_sections=team_sections)

    @property
    def content(self) -> dict[str, Any]:
        training = {"recipe": self.recipe, "checkpoint_key": self.checkpoint_key}
        custom = {**self.team_sections, "team_sections": list(self.team_sections)} if self.team_sections else {}
        return {**self.params, **custom, "code": self.code, "training": training}

    @property
    def versioned(self) -> dict[str, Any]:
        """The settings and code that tell one version from another."""
        return {key: value for key, value in self.params.items() if key not in _OPERATIONAL} | {"code": self.code}

    def checkpoint_name(self, data: str) -> str:
        return digest([self.checkpoint_key, data])

    def identity(self, data: str) -> Identity:
        return Identity(self.recipe, digest([digest(self.versioned), data]), data)


def pinned_identity(workspace: Workspace) -> Identity:
    return PinnedRun.read(workspace).identity(data_hash(workspace))


def pinned_parent(workspace: Workspace) -> int | None:
    path = workspace.parent / "parent.json"
    return json.loads(path.read_bytes())["version"] if path.exists() else None


def checkpoints_of(workspace: Workspace, params: PipelineParams, stage: str) -> tuple[Store, str]:
    """The store and the folder of a stage's checkpoints. Runs that would train the same weights share the folder."""
    if params.checkpoints.url:
        store = Store.at(params.checkpoints.url)
    else:
        store = Store.beside_data(workspace) if RunRequest.current().repository else Store.at(str(workspace.scratch))
    return store, f"checkpoints/{stage}-{PinnedRun.read(workspace).checkpoint_name(data_hash(workspace))}"


def discard_checkpoints(workspace: Workspace, params: PipelineParams, stage: str) -> None:
    """Call this only after the stage's results are stored."""
    if params.training(stage):
        store, folder = checkpoints_of(workspace, params, stage)
        store.delete(folder)
