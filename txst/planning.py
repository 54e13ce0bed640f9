"""The two stages that look outside DVC's graph and pin what they find: the run's settings, and its parent."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from txst.ops import code, events, graph
from txst.ops.lineage import Identity, RunRequest, choose_parent
from txst.ops.params import PipelineParams
from txst.ops.settings import check, load, read_yaml, write_yaml
from txst.ops.storage import Store
from txst.ops.versioning import data_changes, data_hash
from txst.ops.workspace import Workspace
from txst.products import module_of

if TYPE_CHECKING:
    from txst.ops.registry import Registry

# A change to these cannot change what a stage makes, so it must not retrain anything.
_BOOKKEEPING = (
    "txst.planning",
    "txst.watching",
    "txst.data.remote",
    "txst.ops.storage",
    "txst.ops.params",
    "txst.ops.workspace",
    "txst.ops.processes",
    "txst.ops.locating",
    "txst.ops.promotion",
    "txst.ops.settings",
    "txst.config",
    "txst.errors",
    "txst.files",
)


def read_params(workspace: Workspace, overrides: Sequence[str] = ()) -> Any:
    """The `Params` of the workspace's pipeline."""
    return load(module_of(workspace, "config").Params, workspace.params, overrides)


def run_settings(workspace: Workspace, overrides: Sequence[str]) -> dict[str, Any]:
    params = read_params(workspace, overrides)
    hashes = code.stage_hashes(Path(module_of(workspace, "stages").__file__), _BOOKKEEPING)
    return {**params.model_dump(mode="json", by_alias=True), "code": hashes}


def pin_settings(workspace: Workspace) -> None:
    write_yaml(workspace.run_params, run_settings(workspace, RunRequest.current().overrides))


def pinned_params(workspace: Workspace) -> Any:
    settings = {key: value for key, value in read_yaml(workspace.run_params).items() if key != "code"}
    return check(module_of(workspace, "config").Params, settings, str(workspace.run_params))


def pinned_identity(workspace: Workspace) -> Identity:
    return Identity.of(read_yaml(workspace.run_params), data_hash(workspace))


def registry_of(workspace: Workspace, params: PipelineParams) -> "Registry":
    from txst.ops.registry import Registry

    return Registry(workspace, params.registry)


def pin_parent(workspace: Workspace) -> None:
    registry = registry_of(workspace, pinned_params(workspace))
    number, why = choose_parent(pinned_identity(workspace), registry.versions(), RunRequest.current().from_scratch)
    write_parent(workspace, registry, number)
    events.emit("note", text=f"continues from version {number}: {why}" if number else f"from scratch: {why}")


def write_parent(workspace: Workspace, registry: "Registry", number: int | None) -> None:
    shutil.rmtree(workspace.parent, ignore_errors=True)
    workspace.parent.mkdir(parents=True)
    if number is not None:
        with tempfile.TemporaryDirectory(dir=workspace.scratch) as folder:
            shutil.copytree(registry.download(registry.version(number), Path(folder)), workspace.parent / "model")
    (workspace.parent / "parent.json").write_text(json.dumps({"version": number}))


def pinned_parent(workspace: Workspace) -> int | None:
    path = workspace.parent / "parent.json"
    return json.loads(path.read_bytes())["version"] if path.exists() else None


def checkpoints_of(workspace: Workspace, params: PipelineParams, stage: str) -> tuple[Store, str]:
    """A store, and a folder in it whose name only a retry of the same run shares."""
    if params.checkpoints.url:
        store = Store.at(params.checkpoints.url)
    else:
        store = Store.beside_data(workspace) if RunRequest.current().repository else Store.at(str(workspace.scratch))
    return store, f"checkpoints/{stage}-{pinned_identity(workspace).fingerprint}"


def discard_checkpoints(workspace: Workspace, params: PipelineParams, stage: str) -> None:
    """Only once the stage's results are safe."""
    if params.training(stage):
        store, folder = checkpoints_of(workspace, params, stage)
        store.delete(folder)


def dry_run(workspace: Workspace, request: RunRequest) -> dict[str, list[str]]:
    """Each stage that would run, and why. Changes nothing."""
    from txst.ops.lineage import same_as

    settings, stages = run_settings(workspace, request.overrides), graph.read_graph(workspace)
    stages = stages if request.releases else graph.until(stages, request.until or "")
    identity = Identity.of(settings, "edited by hand" if data_changes(workspace) else data_hash(workspace))
    versions = registry_of(workspace, read_params(workspace, request.overrides)).versions()
    parent, why = choose_parent(identity, versions, request.from_scratch)
    reasons = graph.staleness(workspace, stages, settings, ["parent"] if parent != pinned_parent(workspace) else [])
    if "stage2" in reasons:
        reasons["stage2"].append(
            f"it continues from version {parent}, as {why}" if parent else f"from scratch, as {why}"
        )
    registered = [v for v in same_as(identity, versions) if v.lineage and v.lineage.parent == parent]
    if request.releases and not registered:
        reasons["register"] = ["no version has this data, these settings and this code"]
    if request.releases and not (registered and registered[0].verdict):
        reasons["promote"] = ["the gate has not decided on this version"]
    return reasons
