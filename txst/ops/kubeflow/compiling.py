"""Compiling the workspace's pipeline, and each of its components, to Kubeflow's YAML."""

import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from ruamel.yaml import YAML

from txst.errors import UserError
from txst.ops.dvc import graph
from txst.ops.kubeflow import pods
from txst.ops.kubeflow.artifacts import StageCard, read_cards
from txst.ops.kubeflow.checkout import FOLDER_VARIABLE, repository_of, ssh_fault
from txst.ops.workspace import Workspace, git
from txst.ops.workspace.config import PipelineParams
from txst.ops.workspace.request import RunRequest
from txst.ops.workspace.yaml_files import write_yaml

OTHER_TASKS = ("resolve", "join", "register", "promote", "notify", "doctor", "rank", "stylize")
CONTAINER_KEYS = ("image", "command", "args")


@dataclass(frozen=True)
class Target:
    """What a pipeline needs to know of the cluster that it is compiled for."""

    repository: str
    params: PipelineParams
    cards: Mapping[str, StageCard] = field(default_factory=dict)  # by stage
    folder: str = ""  # of the workspace in the repository

    @classmethod
    def of(cls, workspace: Workspace, params: PipelineParams) -> Self:
        repository = repository_of(workspace, params.cluster)
        return cls(repository, params, read_cards(workspace), git.folder_in_repository(workspace.root))

    def faults(self) -> Iterator[str]:
        """What would make the tasks fail on an ordinary cluster."""
        cluster = self.params.for_pods
        if fault := ssh_fault(self.repository, cluster):
            yield fault
        if self.repository.startswith("file:") or ":" not in self.repository:
            yield f"Tasks cannot clone {self.repository}, a folder on this machine. Set cluster.repository."
        if "/" not in cluster.image:
            yield f'The image "{cluster.image}" is in no registry. Push it, and put its whole name in cluster.image.'
        if not cluster.names_tracking_server:
            yield "Tasks need an MLflow server. Set registry.uri, or MLFLOW_TRACKING_URI in cluster.environment."

    def uses_train_job(self, stage: str) -> bool:
        training = self.params.training(stage)
        return bool(training and training.nodes > 1)

    def configure(self, task: Any, name: str) -> None:
        pods.configure(task, self.params.for_pods, name, only_watches=self.uses_train_job(name))
        if self.folder:
            task.set_env_variable(FOLDER_VARIABLE, self.folder)


@contextmanager
def compiled(
    workspace: Workspace, params: PipelineParams, until: str | None = None, sweep: RunRequest | None = None
) -> Iterator[Path]:
    """The workspace's pipeline, or that of a sweep."""
    from kfp.compiler import Compiler

    stages = graph.read_graph(workspace)
    known = {*stages, *(stage.partition("@")[0] for stage in stages), *OTHER_TASKS}
    if unknown := sorted(params.cluster.stages.keys() - known):
        raise UserError(
            f'cluster.stages names "{unknown[0]}", which is no stage. They are: {", ".join(sorted(known))}.'
        )
    stages = graph.until(stages, until)
    sys.path.insert(0, str(workspace.root))  # the pipeline and its components are the workspace's own files
    target = Target.of(workspace, params)
    for fault in target.faults():  # only warnings, because a custom image or cluster may handle them
        print(f"Warning: {fault}", file=sys.stderr)
    # kfp looks up the source of the whole call stack for each setting of each task, and a new thread's is short.
    with ThreadPoolExecutor(1) as pool:
        build = import_module("components.sweep" if sweep else f"pipelines.{workspace.pipeline}").build
        pipeline = pool.submit(build, stages, sweep or until, target).result()
    with tempfile.TemporaryDirectory() as folder:
        Compiler().compile(pipeline, f"{folder}/pipeline.yaml")
        yield Path(folder) / "pipeline.yaml"


def write_components(pipeline: Path, folder: Path) -> list[Path]:
    """Writes each component as a file that another pipeline can load. Pod settings belong to a task, and stay out."""
    spec, _ = YAML(typ="safe").load_all(pipeline.read_text(encoding="utf-8"))
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    for key, component in spec["components"].items():
        if not (label := component.get("executorLabel")):
            continue
        name, executor = key.removeprefix("comp-"), spec["deploymentSpec"]["executors"][label]
        # kfp cannot compile a loaded component that has an environment.
        executor = {"container": {key: value for key, value in executor["container"].items() if key in CONTAINER_KEYS}}
        inputs = component.get("inputDefinitions", {})
        passed = {
            "parameters": {port: {"componentInputParameter": port} for port in inputs.get("parameters", ())},
            "artifacts": {port: {"componentInputArtifact": port} for port in inputs.get("artifacts", ())},
        }
        task = {"componentRef": {"name": key}, "taskInfo": {"name": name}, "inputs": passed}
        alone = {
            "components": {key: component},
            "deploymentSpec": {"executors": {label: executor}},
            "pipelineInfo": {"name": name},
            "root": {"dag": {"tasks": {name: task}}, "inputDefinitions": inputs},
            **{version: spec[version] for version in ("schemaVersion", "sdkVersion")},
        }
        write_yaml(path := folder / f"{name}.yaml", alone)
        written.append(path)
    return written
