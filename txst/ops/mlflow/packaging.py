"""Wrapping a model's folder as an MLflow model that bundles txst's code and needs no pickle."""

import shutil
import tempfile
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
from mlflow.models import ModelSignature

PACKAGE = Path(__file__).resolve().parents[2]
SCRIPT = "from mlflow.models import set_model\n\nfrom txst import pyfunc\n\nset_model(pyfunc.{}())\n"


def save_with_code(out: Path, model: Path, factory: str, needs: Sequence[str], signature: ModelSignature) -> None:
    """`factory` is the function of txst.pyfunc that makes the model. `needs` are the distributions that it imports."""
    # MLflow warns that type hints and an input example are missing, but the signature replaces them.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore", category=UserWarning):
        unneeded = shutil.ignore_patterns("__pycache__", "workspace_files")
        code = shutil.copytree(PACKAGE, Path(folder) / "txst", ignore=unneeded)
        with (code / "__init__.py").open("a", encoding="utf-8") as file:
            file.write("\n\nfrom txst.ops.mlflow.bundled import step_aside\n\nstep_aside()\n")
        (script := Path(folder) / "mlflow_model.py").write_text(SCRIPT.format(factory), encoding="utf-8")
        mlflow.pyfunc.save_model(
            str(out),
            python_model=str(script),
            artifacts={"model": str(model)},
            code_paths=[str(code)],
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in needs],
            signature=signature,
        )
