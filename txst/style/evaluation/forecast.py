"""Scoring a model as it trains, to warn of a refusal early, or to rank a sweep's trial. It changes no weight."""

import zlib
from collections.abc import Mapping
from copy import copy
from functools import cached_property
from pathlib import Path
from statistics import harmonic_mean
from typing import TYPE_CHECKING

from txst.errors import UserError
from txst.ops import events
from txst.style.config import GateRules, Params
from txst.style.curation.dataset import Dataset, Split
from txst.style.evaluation import gate
from txst.style.evaluation.evaluator import Evaluator
from txst.style.evaluation.judge import Judge
from txst.style.evaluation.sampling import sampling_plan
from txst.style.inference.plain import PlainEngine
from txst.style.inference.stylizer import Stylizer
from txst.style.model.painter import Painter
from txst.support.progress import Progress
from txst.sweeps.records import Score
from txst.trainer import ranks
from txst.trainer.hardware import Hardware

if TYPE_CHECKING:
    from txst.sweeps.trials import Reporter

CHECKS = (0.25, 0.5, 0.75)  # shares of the steps
FEWEST_STEPS = 500  # a shorter training reaches the gate about as soon as a check would warn
PICTURES = 64  # of artists, and half as many of textures
MAX_STYLES = 64
FEW_WORKS, FEW_TESTED = 16, 4  # of each style, for a smaller judge where the whole one would take too long
RISING = ("deception", "prompt_effect", "brushwork")  # these grow with training
FADING = 0.45  # as strokes are learnt, content falls by this share of its floor over a whole training


class Forecast:
    def __init__(
        self, painter: Painter, dataset: Dataset, params: Params, judge_cache: Path, *, is_warm: bool = False
    ) -> None:
        self.fading = FADING if params.network.strokes and not is_warm else 0
        self.painter, self.dataset, self.params, self.judge_cache = painter, dataset, params, judge_cache

    def after(self, progress: Progress) -> Progress:
        """`progress`, followed by a check at each of `CHECKS`."""

        def report(step: int, steps: int) -> None:
            progress(step, steps)
            if steps >= FEWEST_STEPS and step in (round(share * steps) for share in CHECKS):
                verdict = outlook(self.measure(), self.params.gate, step / steps, self.fading)
                text = f"step {step:,} of {steps:,}: {verdict}"
                print(text, flush=True)
                events.emit("remark", text=text)

        return report

    def measure(self) -> dict[str, float]:
        """The gate's measures, on a few training photos."""
        return measure(self.painter, self._evaluator, self.dataset, self.params, PICTURES)

    @cached_property
    def _evaluator(self) -> Evaluator:
        """It fits its own judge, so that a change to the judge does not make the training stale."""
        dataset, settings, hardware = self.dataset, self.params.judge, Hardware.choose(self.params.runtime)
        if len(dataset.styles) <= MAX_STYLES and ranks.count() == 1:  # other ranks would time out as they wait
            judge = Judge.fit(dataset, settings, hardware, self.judge_cache)  # the stage `judge` reuses this cache
        else:
            styles = sorted(dataset.styles, key=lambda style: zlib.crc32(style.key.encode()))[:MAX_STYLES]
            few = Dataset(_few(dataset.photos), {style: _few(dataset.styles[style]) for style in styles})
            judge = Judge.fit(few, settings, hardware, None)
        return Evaluator(judge, dataset.photos.train, self.params.evaluate.model_copy(update={"large_side": None}))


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
    """For a sweep's trial, whose data set has a validation split in place of the test set."""

    def __init__(self, painter: Painter, dataset: Dataset, params: Params, judge: Path, reporter: "Reporter") -> None:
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


def measure(
    painter: Painter, evaluator: Evaluator, dataset: Dataset, params: Params, pictures: int
) -> dict[str, float]:
    """The gate's measures of a model in training, on at most that many pictures of artists."""
    candidate, sample = evaluator.candidate(Stylizer(PlainEngine(painter, params.runtime))), gate.Judgements()
    judged = evaluator.judge.card.judged(params.gate.min_judge_recall) or set(candidate.styles)
    textures = {style.name for style in dataset.styles if style.kind == "textures"}
    for styles, most in ((judged - textures, pictures), (judged & textures, pictures // 2)):
        sample |= candidate.judgements(sampling_plan(sorted(styles), len(evaluator.photos), most))
    return gate.measures(sample, params.gate, textures)


def outlook(scores: dict[str, float], rules: GateRules, done: float, fading: float = 0) -> str:
    """`done` is the share of the steps taken. A score that is still rising need only be on its way to its floor."""
    floors = gate.floors_of(scores, rules)
    figures = ", ".join(f"{name.replace('_', ' ')} {scores[name]:.2f}" for name in floors)
    shares = dict.fromkeys(RISING, done**0.5) | {"content": 1 + fading * (1 - done)}
    behind = [
        f"gate.min_{name} ({floor:g})" for name, floor in floors.items() if scores[name] < floor * shares.get(name, 1)
    ]
    return f"{figures}. " + (f"Heading for a refusal by {' and '.join(behind)}." if behind else "On course.")


def _few(split: Split) -> Split:
    return Split(split.train[:FEW_WORKS], split.test[:FEW_TESTED])
