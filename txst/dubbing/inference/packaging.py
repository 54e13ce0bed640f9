"""A dubbing model as MLflow stores it: its columns, and what serving it needs."""

from pathlib import Path

from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from txst.ops.mlflow.packaging import save_with_code

REQUIREMENTS = ("mlflow", "torch", "transformers", "sentencepiece", "sacremoses", "pyphen", "pydantic", "ruamel.yaml")
SIGNATURE = ModelSignature(
    Schema([ColSpec("string", "source"), ColSpec("string", "screen", required=False)]),
    Schema([ColSpec("string", "target"), ColSpec("boolean", "fits"), ColSpec("long", "version")]),
)


def package(model: Path, out: Path) -> None:
    save_with_code(out, model, "dubbing/inference/mlflow_model.py", REQUIREMENTS, SIGNATURE)
