"""The components that are no stage of dvc.yaml. `assembly` writes one for each stage."""

from kfp import dsl
from kfp.dsl import HTML, Artifact, Input, Metrics, Model, Output, PipelineTaskFinalStatus

# Compiling for a cluster puts in cluster.image, which holds kfp already. Without the flag, every task would run pip.
component = dsl.component(base_image="python:3.11-slim", install_kfp_package=False)


@component
def resolve(
    repository: str, revision: str, release_branch: str, overrides: list, from_scratch: bool, run_id: str
) -> str:
    """Pin the commit that every task of this run works on."""
    from txst import tasks

    return tasks.resolve(repository, revision, release_branch, overrides, from_scratch, run_id)


@component
def dvc_stage(
    run: str,
    stage: str,
    lock: Output[Artifact],
    after_1: Input[Artifact] = None,
    after_2: Input[Artifact] = None,
    after_3: Input[Artifact] = None,
    after_4: Input[Artifact] = None,
) -> None:
    """Bring any stage up to date, for a pipeline written by hand. A lock holds the dvc.lock entries so far."""
    from txst import tasks

    tasks.dvc_stage(run, stage, [after.path for after in (after_1, after_2, after_3, after_4) if after], lock.path)


@component
def join(
    lock: Output[Artifact],
    after_1: Input[Artifact],
    after_2: Input[Artifact],
    after_3: Input[Artifact] = None,
    after_4: Input[Artifact] = None,
) -> None:
    """Wait for several tasks, and merge their locks into one."""
    from txst import tasks

    tasks.join([after.path for after in (after_1, after_2, after_3, after_4) if after], lock.path)


@component
def register(run: str, lock: Input[Artifact]) -> int:
    """Make the trained model a version in MLflow, unless it is one already."""
    from txst import tasks

    return tasks.register(run, lock.path)


@component
def register_model(run: str, lock: Input[Artifact], model: Output[Model], trained: Input[Model] = None) -> int:
    """As `register`, with the version as a Model. `trained` only draws the lineage."""
    from txst import tasks

    return tasks.register(run, lock.path, model)


@component
def promote(
    run: str,
    lock: Input[Artifact],
    version: int,
    metrics: Output[Metrics],
    report: Output[HTML],
    model: Input[Model] = None,
) -> None:
    """Run the gate on a version, and make it the champion if it passes."""
    from txst import tasks

    for name, value in tasks.promote(run, lock.path, version, report.path).items():
        metrics.log_metric(name, value)


@component
def notify(
    repository: str,
    revision: str,
    model: str,
    run_id: str,
    status: PipelineTaskFinalStatus,
    announces: bool = True,
    train_jobs_in: str = "",
) -> None:
    """However the run ended, delete its TrainJobs that still run, and post its outcome to the webhook."""
    from txst import tasks

    if train_jobs_in:
        tasks.stop_train_jobs(train_jobs_in, run_id)
    if announces:
        tasks.notify(repository, revision, model, run_id, status.state)
