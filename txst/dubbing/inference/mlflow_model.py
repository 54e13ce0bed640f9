"""The model as MLflow stores, loads and serves it."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.models import ModelSignature
from mlflow.pyfunc import PythonModel
from mlflow.types import ColSpec, Schema

from txst.dubbing.config import Params
from txst.dubbing.inference.rows import SharedDubber, lines_of
from txst.ops.mlflow.locating import locate
from txst.ops.mlflow.packaging import save_with_code
from txst.ops.mlflow.scoring import answering
from txst.ops.workspace import Workspace

REQUIREMENTS = "mlflow torch transformers ctranslate2 sentencepiece sacremoses pyphen pydantic ruamel.yaml".split()
SIGNATURE = ModelSignature(
    Schema([ColSpec("string", "source"), ColSpec("string", "screen", required=False)]),
    Schema([ColSpec("string", "target"), ColSpec("boolean", "fits"), ColSpec("long", "version")]),
)


def package(workspace: Workspace, params: Params, out: Path) -> None:
    save_with_code(out, workspace.model, "dubbing_model", REQUIREMENTS, SIGNATURE)


class DubbingModel(PythonModel):
    def load_context(self, context: Any) -> None:
        with locate(context.artifacts["model"]) as stored:  # a local folder, so it outlives this block
            self.dubber = SharedDubber(stored.folder, stored.version)

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]  # MLflow would read hints as a schema
        with answering(self.dubber.version):
            return pd.DataFrame(self.dubber.translated_rows(lines_of(model_input.fillna("").to_dict("records"))))
