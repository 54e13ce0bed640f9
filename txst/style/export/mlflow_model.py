"""The model as MLflow loads and serves it."""

import math
from typing import Any

import pandas as pd
from mlflow.pyfunc import PythonModel

from txst.ops.mlflow.scoring import answering, is_served
from txst.style.inference.rows import jobs_of, painted_rows
from txst.style.inference.stylizer import Stylizer

MAX_SERVED_PIXELS = 150_000_000  # in one request; two cores paint about that many within MLflow's minute


class StylizerModel(PythonModel):
    def load_context(self, context: Any) -> None:
        self.stylizer = Stylizer.load(context.artifacts["model"])

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]  # MLflow would read hints as a schema
        with answering(self.stylizer.version):
            rows = model_input.astype(object).where(model_input.notna(), None).to_dict("records")
            jobs = jobs_of(rows, MAX_SERVED_PIXELS if is_served() else math.inf)
            return pd.DataFrame(painted_rows(self.stylizer, jobs))
