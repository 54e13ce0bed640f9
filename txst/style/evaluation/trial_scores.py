"""Scoring a sweep's trial. Its data set has a validation split in place of the test set."""

from collections.abc import Mapping
from copy import copy
from functools import cached_property
from pathlib import Path
from statistics import harmonic_mean

from txst.errors import UserError
from txst.style.config import GateRules, Params
from txst.style.curation.dataset import Dataset
from txst.style.evaluation import gate
from txst.style.evaluation.evaluator import Evaluator
from txst.style.evaluation.forecast import PICTURES, measure
from txst.style.evaluation.judge import Judge
from txst.style.model.painter import Painter
from txst.support.progress import Progress
from txst.sweeps.records import Score
from txst.sweeps.trials import Reporter
from txst.trainer.hardware import Hardware


def score_of(measures: Mapping[str, float], rules: GateRules) -> Score:
    """The harmonic mean of the gate's measures, or below 0 if one misses its floor.

    So no amount of style makes up for a hidden subject, and the unchanged photo gains nothing from its content.
    """
    floors = gate.floors_of(dict(measures), rules)
    missed = {name: floor for name, floor in floors.items() if measures[name] < floor}
    shortfall = sum((floor - measures[name]) / (floor or 1) for name, floor in missed.items())
    usual = {name: measures[name] for name in floors if not name.startswith("large_")}
    return Score(
        value=-shortfall / len(floors) if missed else harmonic_mean(usual.values()),
        measures=usual,
        faults=list(dict.fromkeys(f"gate.min_{name.removeprefix('large_')}" for name in missed)),
    )


class TrialScores:
    def __init__(self, painter: Painter, dataset: Dataset, params: Params, judge: Path, reporter: Reporter) -> None:
        if not dataset.photos.test:
            raise UserError("There are too few training photos to hold some out for validation. Add more.")
        self.painter, self.dataset, self.params, self.judge, self.reporter = painter, dataset, params, judge, reporter

    def after(self, progress: Progress) -> Progress:
        """`progress`, followed by the checks at which a trial may be pruned."""

        def report(step: int, steps: int) -> None:
            progress(step, steps)
            self.reporter.after_step(step, steps, self._quick_score)

        return report

    def finish(self) -> None:
        self.reporter.finish(self._score(self._evaluator, self.params.evaluate.max_pictures))

    def _quick_score(self) -> Score:
        evaluator = copy(self._evaluator)
        evaluator.settings = evaluator.settings.model_copy(update={"large_side": None})
        return self._score(evaluator, PICTURES)

    def _score(self, evaluator: Evaluator, pictures: int) -> Score:
        return score_of(measure(self.painter, evaluator, self.dataset, self.params, pictures), self.params.gate)

    @cached_property
    def _evaluator(self) -> Evaluator:
        judge = Judge.load(self.judge, Hardware.choose(self.params.runtime))
        return Evaluator(judge, self.dataset.photos.test, self.params.evaluate)
