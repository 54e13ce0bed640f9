"""Wrapping a model's folder as an MLflow model that carries its own code and needs no pickle."""

import shutil
import tempfile
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
from mlflow.models import ModelSignature

PACKAGE = Path(__file__).resolve().parents[2]


def save_with_code(out: Path, model: Path, script: str, needs: Sequence[str], signature: ModelSignature) -> None:
    """`script` is the file in the package that sets the model, and `needs` the distributions that it imports."""
    # MLflow advises type hints and an input example, which the signature makes needless.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore", category=UserWarning):
        unneeded = shutil.ignore_patterns("__pycache__", "workspace_files")
        code = shutil.copytree(PACKAGE, Path(folder) / "txst", ignore=unneeded)
        with (code / "__init__.py").open("a", encoding="utf-8") as file:
            file.write("\n\nfrom txst.ops.mlflow.bundled import step_aside\n\nstep_aside()\n")
        mlflow.pyfunc.save_model(
            str(out),
            python_model=str(PACKAGE / script),
            artifacts={"model": str(model)},
            code_paths=[str(code)],
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in needs],
            signature=signature,
        )
