"""Connects a training loop to its run: progress, live curves in MLflow, and the checkpoint."""

from functools import partial

from txst.ops.dvc.pinned import checkpoints_of, pinned_identity, pinned_parent
from txst.ops.events import progress_reporter
from txst.ops.workspace import Workspace
from txst.ops.workspace.config import PipelineParams
from txst.trainer.checkpoints import Checkpoint
from txst.trainer.loop import Callbacks


def training_callbacks(
    workspace: Workspace, params: PipelineParams, stage: str, *, is_main: bool, round_number: int = 1
) -> Callbacks:
    """Only the main rank reports. Only the first round's curves are logged, because its model is the one registered."""
    store, folder = checkpoints_of(workspace, params, stage)
    name = f"{folder}/parent-{pinned_parent(workspace)}-round-{round_number}.safetensors"
    checkpoint = Checkpoint(store, name, params.checkpoints.every_seconds)
    if not is_main:
        return Callbacks(checkpoint=checkpoint)
    if round_number > 1:
        return Callbacks(progress_reporter("steps"), checkpoint=checkpoint)
    from txst.ops.mlflow.registry import Registry
    from txst.ops.mlflow.tracking import TrackedRun

    run = TrackedRun(Registry(workspace, params.registry), pinned_identity(workspace).fingerprint)
    return Callbacks(progress_reporter("steps"), partial(run.log_point, stage.rpartition("@")[2]), checkpoint)
