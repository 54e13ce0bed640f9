"""The one-task pipeline with which `txst doctor pod` tries what a run's pods will do."""

from pathlib import Path

from kfp import dsl
from kfp.compiler import Compiler

from txst.ops.kubeflow.compiling import Target

COMMAND = ["python3", "-c", "import sys, txst.tasks; txst.tasks.doctor(*sys.argv[1:])"]


@dsl.container_component
def doctor(repository: str, revision: str, run_id: str):  # type: ignore[no-untyped-def]  # kfp would take it for an output
    """Clone the workspace, write to DVC's remote and to MLflow, and load the weights."""
    return dsl.ContainerSpec("python:3.11-slim", COMMAND, [repository, revision, run_id])


def write_probe(target: Target, revision: str, out: Path) -> Path:
    @dsl.pipeline(name="txst-doctor")
    def probe() -> None:
        task = doctor(repository=target.repository, revision=revision, run_id=dsl.PIPELINE_JOB_ID_PLACEHOLDER)
        target.configure(task, "doctor")
        task.set_caching_options(False)

    Compiler().compile(probe, str(out))
    return out
