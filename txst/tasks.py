"""What the Kubeflow components and dvc.yaml's commands call."""

from txst import planning
from txst.errors import UserError
from txst.ops import events, graph
from txst.ops.workspace import Workspace, quieten_libraries


def dvc_stage(stage: str) -> None:
    quieten_libraries()
    with events.task(stage):
        graph.reproduce(Workspace.current(), stage)


def register() -> int:
    quieten_libraries()
    with events.task("register"):
        from txst import release

        workspace = Workspace.current()
        return release.register(workspace, planning.pinned_params(workspace))


def promote(version: int) -> None:
    quieten_libraries()
    with events.task("promote"):
        from txst import release

        workspace = Workspace.current()
        release.promote(workspace, planning.pinned_params(workspace), version)


def run_stage(name: str, arguments: list[str]) -> None:
    """`txst stage NAME`, which DVC runs only when that stage is stale."""
    from txst import stages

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
