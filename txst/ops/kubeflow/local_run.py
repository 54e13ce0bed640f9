"""Running the workspace's Kubeflow pipeline on this machine, in a process whose output goes to a log file."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from txst.errors import UserError
from txst.ops import events
from txst.ops.dvc import graph
from txst.ops.dvc.working_copy import settle_data
from txst.ops.processes import stop_descendants
from txst.ops.workspace import Workspace, git, prepare_process
from txst.ops.workspace.request import REQUEST_VARIABLE, RunRequest

KEPT_LOGS = 20


def stage_environment(request: RunRequest) -> dict[str, str]:
    # dvc.yaml calls `txst`, which must be this one even if its environment is not activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    return {**os.environ, "PATH": path, REQUEST_VARIABLE: request.model_dump_json()}


def new_log(workspace: Workspace) -> Path:
    (folder := workspace.scratch / "logs").mkdir(exist_ok=True)
    for old in sorted(folder.glob("*.log"))[:-KEPT_LOGS]:
        old.unlink()
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"


def run_locally(
    workspace: Workspace, request: RunRequest, log: Path, tracking_uri: str | None = None
) -> Generator[dict[str, Any], None, None]:
    environment = stage_environment(request)
    if tracking_uri or workspace.has_tracking_server:  # params.yaml may be edited while the run goes on
        environment["MLFLOW_TRACKING_URI"] = tracking_uri or workspace.tracking_uri
    return events_of([sys.executable, "-u", "-m", __name__], workspace.root, environment, log)


def events_of(
    command: list[str], folder: Path, environment: Mapping[str, str], log: Path
) -> Generator[dict[str, Any], None, None]:
    """Yields the command's events as they happen, and raises the first error among them at the end."""
    errors: list[dict[str, Any]] = []
    with tempfile.NamedTemporaryFile(dir=log.parent, suffix=".events") as channel, log.open("wb") as output:
        environment = {**environment, events.VARIABLE: channel.name}
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        try:
            unread, running = b"", True
            while running:
                running = process.poll() is None
                *lines, unread = (unread + channel.read()).split(b"\n")
                for event in map(json.loads, lines):
                    errors += [event] if event["event"] == "error" else []
                    if event["event"] == "finish":  # a trial's task outlives the errors of its stages
                        errors.clear()
                    yield event
                time.sleep(0.1 * running)
        finally:
            if process.poll() is None:
                stop_descendants(process.pid)
                process.kill()
                process.wait()
    if process.returncode:
        stopped: dict[str, Any] = {"message": "The run was stopped from outside.", "unexpected": True}
        first = errors[0] if errors else stopped
        unexplained = first.get("unexpected") or first["message"].startswith("DVC:")
        raise UserError(first["message"] + (f"\nThe details are in {log}" if unexplained else ""))


def main() -> None:
    from kfp import local

    prepare_process()
    workspace, request = Workspace.current(), RunRequest.current()
    with events.reporting_errors(), workspace.locked():
        stages = graph.until(graph.read_graph(workspace), request.until)
        if not request.sweep:  # whose data/ is a link to one that is settled
            settle_data(workspace)
        began = {"git": git.state(workspace.root), "started": time.time()}
        os.environ[REQUEST_VARIABLE] = request.model_copy(update=began).model_dump_json()
        with tempfile.TemporaryDirectory() as outputs:
            local.init(local.SubprocessRunner(use_venv=False), pipeline_root=outputs)
            if request.sweep:
                import_module("components.sweep").build(stages, request)()
            else:
                import_module(f"pipelines.{workspace.pipeline}").build(stages, request.until)()


if __name__ == "__main__":
    main()
