"""The pipelines differ in three modules: `config`, `stages`, and `delivery` for the registry and the gate."""

from importlib import import_module
from typing import Any

from txst.errors import UserError
from txst.ops.workspace import Workspace

PACKAGES = {"retrain": "txst", "dubbing": "txst.dubbing"}


def module_of(workspace: Workspace, name: str) -> Any:
    if workspace.pipeline not in PACKAGES:
        raise UserError(f'params.yaml names the pipeline "{workspace.pipeline}". It must be {" or ".join(PACKAGES)}.')
    return import_module(f"{PACKAGES[workspace.pipeline]}.{name}")
