"""The model as MLflow loads and serves it."""

from typing import Any

import pandas as pd
from mlflow.pyfunc import PythonModel

from txst.dubbing.inference.rows import SharedDubber, lines_of
from txst.ops.mlflow.locating import locate
from txst.ops.mlflow.scoring import answering


class DubbingModel(PythonModel):
    def load_context(self, context: Any) -> None:
        with locate(context.artifacts["model"]) as stored:  # a folder, which stays
            self.dubber = SharedDubber(stored.folder, stored.version)

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]  # MLflow would read hints as a schema
        with answering(self.dubber.version):
            return pd.DataFrame(self.dubber.translated_rows(lines_of(model_input.fillna("").to_dict("records"))))
