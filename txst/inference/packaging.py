"""Wrapping a model's folder as an MLflow model that carries its own code and needs no pickle."""

import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

PACKAGE = Path(__file__).resolve().parents[1]
REQUIREMENTS = (
    "mlflow",
    "torch",
    "timm",
    "safetensors",
    "numpy",
    "pillow",
    "pillow-heif",
    "pydantic",
    "ftfy",
    "ruamel.yaml",
)


def package(model: Path, out: Path, *, with_open_clip: bool) -> None:
    names = [*REQUIREMENTS, *(["open_clip_torch"] if with_open_clip else [])]
    with tempfile.TemporaryDirectory() as folder:
        code = shutil.copytree(
            PACKAGE, Path(folder) / "txst", ignore=shutil.ignore_patterns("__pycache__", "workspace")
        )
        mlflow.pyfunc.save_model(
            str(out),
            python_model=str(PACKAGE / "inference" / "mlflow_model.py"),
            artifacts={"model": str(model)},
            code_paths=[str(code)],
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in names],
            signature=ModelSignature(
                Schema([ColSpec("binary", "image"), ColSpec("string", "style")]), Schema([ColSpec("binary", "image")])
            ),
        )
