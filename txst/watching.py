"""Tying a training to its run: progress, live curves in MLflow, and the checkpoint."""

from functools import partial

from txst import planning
from txst.ops.events import progress_reporter
from txst.ops.params import PipelineParams
from txst.ops.workspace import Workspace
from txst.training.checkpoints import Checkpoint
from txst.training.loop import Watcher


def watcher(workspace: Workspace, params: PipelineParams, stage: str, *, leads: bool, round_number: int = 1) -> Watcher:
    store, folder = planning.checkpoints_of(workspace, params, stage)
    name = f"{folder}/parent-{planning.pinned_parent(workspace)}-round-{round_number}.safetensors"
    checkpoint = Checkpoint(store, name, params.checkpoints.every_seconds)
    if not leads:
        return Watcher(checkpoint=checkpoint)
    if round_number > 1:  # its model is not the one that is registered
        return Watcher(progress_reporter(), checkpoint=checkpoint)
    from txst.ops.tracking import TrackedRun

    run = TrackedRun(planning.registry_of(workspace, params), planning.pinned_identity(workspace))
    return Watcher(progress_reporter(), partial(run.log_point, stage.rpartition("@")[2]), checkpoint)
