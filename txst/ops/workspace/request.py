"""The options of one run, as its tasks and stages receive them."""

import os
from typing import Self

from pydantic import BaseModel

from txst.ops.workspace.git import GitState

REQUEST_VARIABLE = "TXST_REQUEST"


class SweepRequest(BaseModel):
    id: str = ""  # of its MLflow run
    trials: int
    parallel: int = 1
    shared: list[str]  # the stages that run once
    own: list[str]  # those that each trial runs, upstream first


class RunRequest(BaseModel):
    """It is passed in an environment variable, so that --set never edits params.yaml."""

    overrides: tuple[str, ...] = ()
    from_scratch: bool = False
    until: str | None = None
    git: GitState | None = None  # the repository's state when the run began
    repository: str | None = None  # which each task clones, on a cluster
    folder: str = ""  # of the workspace in that repository
    run_id: str = ""  # Kubeflow's
    started: float | None = None  # in seconds since 1970
    sweep: SweepRequest | None = None
    trial: str = ""  # the id of its MLflow run

    @classmethod
    def current(cls) -> Self:
        return cls.model_validate_json(os.environ.get(REQUEST_VARIABLE, "{}"))
