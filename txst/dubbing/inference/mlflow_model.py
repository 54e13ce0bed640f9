"""The model as MLflow loads and serves it. MLflow runs this file as a script, beside a copy of the package."""

import threading
from typing import Any

import pandas as pd
from mlflow.exceptions import BAD_REQUEST, MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from txst.dubbing.inference.systems import Dubber
from txst.dubbing.lines import parse_line
from txst.errors import UserError
from txst.ops.mlflow.locating import locate

MAX_ROWS = 256


class DubbingModel(PythonModel):
    def load_context(self, context: Any) -> None:
        with locate(context.artifacts["model"]) as stored:  # a folder, which stays
            self.dubber, self.version, self.lock = Dubber(stored.folder), stored.version or 0, threading.Lock()

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]  # MLflow would read hints as a schema
        """Rows of `source` and `screen` give rows of `target`, `fits` and `version`."""
        try:
            if len(model_input) > MAX_ROWS:
                raise UserError(f"A request has at most {MAX_ROWS} rows.")
            rows = enumerate(model_input.fillna("").to_dict("records"), start=1)
            lines = [parse_line(row["source"], row.get("screen", ""), f"Row {number}") for number, row in rows]
        except UserError as error:
            raise MlflowException(f"{error} (version {self.version})", BAD_REQUEST) from None
        with self.lock:  # a tokenizer is not safe for threads
            outputs = self.dubber.translate(lines)
        fits = list(map(self.dubber.card.fit().passes, lines, outputs))
        return pd.DataFrame({"target": outputs, "fits": fits, "version": self.version})


set_model(DubbingModel())
