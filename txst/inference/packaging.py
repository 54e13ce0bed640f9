"""A style model as MLflow stores it: its columns, and what serving it needs."""

import shutil
from pathlib import Path

from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from txst.ops.packaging import save_with_code

REQUIREMENTS = ("mlflow", "openvino", "numpy", "pillow", "pillow-heif", "pydantic", "ftfy", "ruamel.yaml")
FOR_FREE_TEXT = ("torch", "timm", "safetensors", "open_clip_torch")
OPTIONAL = {"style": "string", "style_image": "string", "strength": "double", "seed": "double", "brush": "double"}
# So that only some rows need have them: MLflow refuses a gap in a binary or an integer column.
SIGNATURE = ModelSignature(
    Schema([ColSpec("binary", "image"), *(ColSpec(kind, name, required=False) for name, kind in OPTIONAL.items())]),
    Schema([ColSpec("binary", "image"), ColSpec("long", "version")]),
)


def package(model: Path, export: Path, out: Path, *, with_open_clip: bool) -> None:
    save_with_code(out, model, "inference/mlflow_model.py", [*REQUIREMENTS, *FOR_FREE_TEXT * with_open_clip], SIGNATURE)
    shutil.copytree(export, out / "artifacts" / "model" / "export")
