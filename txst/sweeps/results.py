"""A sweep's results as JSON, a table and a page, and adopting a trial's settings."""

import json
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from txst.errors import UserError
from txst.ops.workspace import git
from txst.project import Project
from txst.support.console import duration
from txst.support.pages import render
from txst.sweeps.records import Sweep, Trial, ranked
from txst.sweeps.space import Axis, as_overrides

WIDTH, HEIGHT = 360, 200  # of a plot, inside its axes


class Results:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.plan, self.trials = sweep, sweep.plan, ranked(sweep.trials())
        self.best = next((trial for trial in self.trials if trial.state == "finished"), None)

    def as_json(self) -> dict[str, Any]:
        return {
            "format": 1,
            "id": self.sweep.id,
            "started": datetime.fromtimestamp(self.sweep.info.start_time / 1000, UTC).isoformat(timespec="minutes"),
            "status": self.sweep.info.status.lower(),
            "plan": self.plan.model_dump(),
            "best": self.best and self.best.number,
            "trials": [trial.model_dump() for trial in self.trials],
        }

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The headers and the rows, best first."""
        names = list(dict.fromkeys(name for trial in self.trials if trial.score for name in trial.score.measures))
        keys, rows = [axis.key for axis in self.plan.axes], []
        for trial in self.trials:
            scores = {"score": trial.score.value, **trial.score.measures} if trial.score else {}
            figures = [f"{scores[name]:.3f}" if name in scores else "" for name in ("score", *names)]
            time = "" if trial.seconds is None else duration(trial.seconds)
            rows.append([str(trial.number), *(_text(trial.values[k]) for k in keys), *figures, time, self._note(trial)])
        return ["trial", *keys, "score", *(name.replace("_", " ") for name in names), "time", "outcome"], rows

    def advice(self) -> str:
        if not (self.best and self.best.score):
            return "No trial has finished."
        best = f"Trial {self.best.number} is the best, with {' '.join(as_overrides(self.best.values))}"
        if self.best.score.faults:
            return f"{best}, but the gate would refuse a model like it. Train for longer, or try other values."
        return f"{best}. Commit that with: txst sweep adopt {self.sweep.name}"

    def page(self) -> str:
        scored = [trial for trial in self.trials if trial.score]
        values = [value for trial in scored for value in trial.checks.values()] or [0]
        low, high = min(values), max(values)

        def y(value: float) -> float:
            return round(HEIGHT * (high - value) / (high - low) if high > low else HEIGHT / 2, 1)

        plots = []
        for axis in self.plan.axes:
            lines = [(t, [(_x(axis, t.values[axis.key]), y(t.checks[max(t.checks)]))]) for t in scored]
            plots.append({"title": axis.key, "lines": lines, "ticks": [(_x(axis, v), _text(v)) for v in axis.values]})
        lines = [(t, [(WIDTH * done / 100, y(value)) for done, value in sorted(t.checks.items())]) for t in scored]
        plots.append({"title": "training done", "lines": lines, "ticks": [(0, "0"), (WIDTH, "100%")]})
        facts = {"fixed": " ".join(as_overrides(self.plan.fixed)), "scale": [(y(v), v) for v in {low, high}]}
        return render("sweeps/templates/sweep.html", results=self, plots=plots, width=WIDTH, height=HEIGHT, **facts)

    def _note(self, trial: Trial) -> str:
        note: str = trial.state
        if trial.state == "pruned":
            note = f"pruned at {max(trial.checks)}%"
        elif trial.error:
            note = f"{trial.state}: {trial.error}"
        elif trial.state == "finished" and trial.score and trial.score.faults:
            note = f"below {', '.join(trial.score.faults)}"
        return f"{note}; the settings at the start" if trial.values == self.plan.current else note


def adopt(project: Project, sweep: Sweep, number: int | None, *, force: bool = False) -> tuple[Trial, bool]:
    """Commits a trial's swept settings, the best one's by default. Also says whether that changed params.yaml."""
    workspace, trial = project.workspace, Results(sweep).best if number is None else sweep.trial(number)
    if trial is None:
        lacking = "finished trial" if number is None else f"trial {number}"
        raise UserError(f"Sweep {sweep.name} has no {lacking}. See `txst sweep show {sweep.name}`.")
    if not force and (why := _objection(sweep, trial, is_chosen=number is not None)):
        raise UserError(f"{why}. To adopt it all the same, add --force.")
    with workspace.locked():
        if git.git(workspace.root, "status", "--porcelain", "--", workspace.params.name):
            raise UserError("params.yaml has uncommitted changes, which this commit would include. Commit them first.")
        settings = as_overrides(trial.values)
        # The other settings may have changed since the sweep, so the new ones are checked before they are written.
        if Project(project.product, workspace, settings).params == project.params:
            return trial, False
        score = [f"Validation score: {trial.score.value:.3f}"] if trial.score else []
        message = "\n".join([f"Adopt trial {trial.number} of sweep {sweep.name}", "", *settings, *score])
        project.commit_settings(trial.values, message)
    return trial, True


def _objection(sweep: Sweep, trial: Trial, *, is_chosen: bool) -> str | None:
    if trial.state != "finished" or not trial.score:
        return f"Trial {trial.number} did not finish ({trial.state})"
    if trial.score.faults:
        return (
            f"Trial {trial.number} is below {', '.join(trial.score.faults)}, so the gate would refuse a model like it"
        )
    if sweep.info.status == "RUNNING" and not is_chosen:
        return f"Sweep {sweep.name} is still running, and trial {trial.number} is only the best so far"
    return None


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _x(axis: Axis, value: Any) -> float:
    """Choices are evenly spaced, and numbers among them are in order."""
    if axis.is_range:
        low, high, value = (math.log(number) if axis.is_log else number for number in (*axis.values, value))
        return round(WIDTH * (value - low) / (high - low), 1)
    are_numbers = all(isinstance(choice, int | float) for choice in axis.values)
    order: Sequence[Any] = sorted(axis.values) if are_numbers else axis.values
    return round(WIDTH * (order.index(value) + 0.5) / len(order), 1)
