"""The options of one run, as its tasks and stages receive them."""

import os
from typing import Self

from pydantic import BaseModel

from txst.ops.workspace.git import GitState

REQUEST_VARIABLE = "TXST_REQUEST"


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

    @classmethod
    def current(cls) -> Self:
        return cls.model_validate_json(os.environ.get(REQUEST_VARIABLE, "{}"))
