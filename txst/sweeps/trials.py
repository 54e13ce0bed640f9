"""A trial from both sides: the task that runs it, and the training that reports its scores."""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Self

from txst.errors import UserError, without_credentials
from txst.ops import events
from txst.ops.mlflow.registry import Registry
from txst.ops.workspace import Workspace
from txst.ops.workspace.config import PipelineParams
from txst.ops.workspace.request import RunRequest
from txst.support.console import printable
from txst.sweeps import search
from txst.sweeps.records import Score, Sweep, Trial
from txst.sweeps.space import as_overrides

CHECKS = (33, 67)  # percentages of the steps


class Reporter:
    """For a product's last training stage, when `RunRequest.current().trial` is set."""

    def __init__(self, sweep: Sweep, trial: Trial) -> None:
        self.sweep, self.trial = sweep, trial

    @classmethod
    def current(cls, workspace: Workspace, params: PipelineParams) -> Self:
        request = RunRequest.current()
        assert request.sweep
        sweep = Sweep.open(Registry(workspace, params.registry), request.sweep.id)
        return cls(sweep, next(trial for trial in sweep.trials() if trial.run_id == request.trial))

    def after_step(self, step: int, steps: int, score: Callable[[], Score]) -> None:
        """Scores the model if a check is due, and ends the process if the trial is then pruned."""
        due = [percent for percent in CHECKS if step == round(percent * steps / 100) < steps]
        if not (due and self.sweep.plan.prunes):
            return
        self.sweep.add_score(self.trial, due[-1], score())
        if search.should_prune(
            self.trial, [other for other in self.sweep.trials() if other.number != self.trial.number]
        ):
            self.sweep.end_trial(self.trial, "pruned")
            sys.exit(f"Pruned after step {step}.")  # as a failure, so that torchrun ends the other ranks too

    def finish(self, score: Score) -> None:
        self.sweep.add_score(self.trial, 100, score)
        self.sweep.end_trial(self.trial, "finished")


def run_trial(registry: Registry, request: RunRequest, number: int, run_stages: Callable[[RunRequest], None]) -> None:
    """Chooses the values and calls `run_stages` with them. A failure is recorded, and ends only this trial."""
    assert request.sweep
    sweep, cause = Sweep.open(registry, request.sweep.id), "The training reported no score."
    # A retried task keeps its values, and so finds its checkpoint.
    trial = sweep.trial(number) or sweep.add_trial(number, search.next_values(sweep.plan, number, sweep.trials()))
    if trial.state == "running":
        if events.VARIABLE not in os.environ:  # on a cluster, nothing else listens for a stage's error
            os.environ[events.VARIABLE] = f"{tempfile.mkdtemp()}/events"
        events.emit("working")
        channel = Path(os.environ[events.VARIABLE])
        start, overrides = channel.stat().st_size, (*request.overrides, *as_overrides(trial.values))
        try:
            run_stages(request.model_copy(update={"overrides": overrides, "trial": trial.run_id}))
        except UserError as error:
            reported = map(json.loads, channel.read_bytes()[start:].splitlines())
            cause = next((event["message"] for event in reported if event["event"] == "error"), str(error))
        if (trial := sweep.trial(number) or trial).state == "running":
            sweep.end_trial(trial, "failed", " ".join(without_credentials(cause).split()))
    print(f"Trial {number}: {trial.summary}")
    events.emit("note", text=printable(trial.summary))
