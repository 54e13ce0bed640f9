import json
from pathlib import Path

from mlflow.models import set_model
from mlflow.pyfunc import PythonModel


class Mean(PythonModel):
    def predict(self, context, model_input, params=None):
        return json.loads(Path(context.artifacts["model"], "mean.json").read_bytes())


set_model(Mean())
