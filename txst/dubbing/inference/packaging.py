"""A dubbing model as MLflow stores it: its columns, and what serving it needs."""

from pathlib import Path

from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from txst.dubbing.config import Params
from txst.ops.mlflow.packaging import save_with_code
from txst.ops.workspace import Workspace

REQUIREMENTS = ("mlflow", "torch", "transformers", "sentencepiece", "sacremoses", "pyphen", "pydantic", "ruamel.yaml")
SIGNATURE = ModelSignature(
    Schema([ColSpec("string", "source"), ColSpec("string", "screen", required=False)]),
    Schema([ColSpec("string", "target"), ColSpec("boolean", "fits"), ColSpec("long", "version")]),
)


def package(workspace: Workspace, params: Params, out: Path) -> None:
    save_with_code(out, workspace.model, "dubbing_model", REQUIREMENTS, SIGNATURE)
