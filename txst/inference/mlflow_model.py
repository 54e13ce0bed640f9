"""The model as MLflow loads and serves it. MLflow runs this file as a script, beside a copy of the package."""

import io
from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from txst.images import open_image
from txst.inference.stylizer import Stylizer


class StylizerModel(PythonModel):
    def load_context(self, context: Any) -> None:
        self.stylizer = Stylizer.load(context.artifacts["model"])

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]  # MLflow would read hints as a schema
        """Rows of `image` (a file's bytes) and `style` give rows of `image` (a PNG's bytes)."""
        pictures = []
        for content, style in zip(model_input["image"], model_input["style"], strict=True):
            buffer = io.BytesIO()
            self.stylizer.stylize(open_image(io.BytesIO(content)), style).save(buffer, "PNG")
            pictures.append(buffer.getvalue())
        return pd.DataFrame({"image": pictures})


set_model(StylizerModel())
