"""What the Kubeflow components and dvc.yaml's commands call."""

from txst.errors import UserError
from txst.ops import events, graph
from txst.ops.workspace import Workspace, prepare_process


def dvc_stage(stage: str) -> None:
    prepare_process()
    with events.task(stage):
        graph.reproduce(Workspace.current(), stage)


def register() -> int:
    prepare_process()
    with events.task("register"):
        from txst import planning, release

        workspace = Workspace.current()
        return release.register(workspace, planning.pinned_params(workspace))


def promote(version: int) -> None:
    prepare_process()
    with events.task("promote"):
        from txst import planning, release

        workspace = Workspace.current()
        release.promote(workspace, planning.pinned_params(workspace), version)


def run_stage(name: str, arguments: list[str]) -> None:
    """`txst stage NAME`, which DVC runs only when that stage is stale."""
    from txst import planning, stages

    workspace = Workspace.current()
    events.emit("working")
    with events.reporting_errors():
        if name == "settings":
            planning.pin_settings(workspace)
        elif name == "parent":
            planning.pin_parent(workspace)
        elif getattr(getattr(stages, name, None), "__module__", None) == stages.__name__:
            getattr(stages, name)(workspace, planning.pinned_params(workspace), *arguments)
        else:
            raise UserError(f'There is no stage "{name}". dvc.yaml lists them.')
