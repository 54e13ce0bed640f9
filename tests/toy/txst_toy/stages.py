import json
from statistics import fmean

from txst.errors import UserError


def train(workspace, params):
    if not numbers_in(workspace):
        raise UserError("There are no numbers.")
    if params.validation:
        _trial(workspace, params)
        return
    _write(workspace.model / "mean.json", json.dumps(fmean(numbers_in(workspace)) * (1 - params.shrinkage)))
    if params.phrases or params.fails_every:
        _write(workspace.model / "phrases.json", params.model_dump_json(include={"phrases", "fails_every"}))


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


def _trial(workspace, params):
    from txst.sweeps.records import Score
    from txst.sweeps.trials import Reporter

    if params.shrinkage > 1:
        raise UserError("The mean changed its sign.")
    numbers, reporter = sorted(numbers_in(workspace)), Reporter.current(workspace, params)
    error = abs(numbers.pop(len(numbers) // 2) - fmean(numbers) * (1 - params.shrinkage))
    score = Score(value=-error, measures={"error": error}, faults=["gate.max_error"] * (error > params.gate.max_error))
    for step in (1, 2, 3):
        reporter.after_step(step, 3, lambda: score)
    reporter.finish(score)


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
