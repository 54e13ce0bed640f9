import os

from kfp import dsl

IMAGE = os.environ.get("TXST_IMAGE", "txst:latest")  # built from the Dockerfile

# The image holds kfp already. Without this flag, every task would run pip first.
component = dsl.component(base_image=IMAGE, install_kfp_package=False)


@component
def dvc_stage(stage: str) -> None:
    """Bring one stage of dvc.yaml up to date."""
    from txst import tasks

    tasks.dvc_stage(stage)


@component
def register() -> int:
    """Make the trained model a version in MLflow, unless it is one already."""
    from txst import tasks

    return tasks.register()


@component
def promote(version: int) -> None:
    """Put a version before the gate, and make it the champion if it passes."""
    from txst import tasks

    tasks.promote(version)
