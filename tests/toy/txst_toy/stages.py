import json
from statistics import fmean

from txst.errors import UserError


def train(workspace, params):
    if not numbers_in(workspace):
        raise UserError("There are no numbers.")
    _write(workspace.model / "mean.json", json.dumps(fmean(numbers_in(workspace)) * (1 - params.shrinkage)))


def evaluate(workspace, params):
    from txst.support.pages import slot

    error = error_of(workspace.model, workspace)
    _write(workspace.reports / "metrics.json", json.dumps({"error": error}))
    _write(workspace.build / "evaluation" / "report.html", f"{slot('verdict')}<p>Error: {error}</p>")


def numbers_in(workspace):
    return [float(word) for path in workspace.data.glob("*/*/*.txt") for word in path.read_text().split()]


def error_of(model, workspace):
    mean = json.loads((model / "mean.json").read_bytes())
    return fmean(abs(number - mean) for number in numbers_in(workspace))


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
