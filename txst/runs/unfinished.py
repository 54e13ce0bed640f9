"""Ending the MLflow run of a pipeline run that registers no version. The run that resumes it opens it again."""

import logging
import os
from typing import Literal

from txst.errors import without_credentials
from txst.ops.dvc.pinned import pinned_identity
from txst.ops.mlflow.locating import IMPATIENT
from txst.project import Project


def end_tracked_run(project: Project, status: Literal["FINISHED", "FAILED", "KILLED"]) -> None:
    """It neither waits for an absent server nor hides the error that ended the run."""
    workspace = project.workspace
    if not (workspace.run_params.exists() and project.registry.exists):
        return
    from txst.ops.mlflow.tracking import TrackedRun

    configured = {name: os.environ[name] for name in IMPATIENT if name in os.environ}
    os.environ.update(IMPATIENT)
    try:
        TrackedRun.end_running(project.registry, pinned_identity(workspace).fingerprint, status)
    except Exception as error:
        logging.getLogger(__name__).warning("Could not end the MLflow run: %.300s", without_credentials(str(error)))
    finally:  # a failed task is retried in this process, and needs MLflow's usual retries
        for name in IMPATIENT:
            del os.environ[name]
        os.environ.update(configured)
