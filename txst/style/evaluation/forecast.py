"""A cheap check during stage 2, which says early if the run is heading for a refusal. It changes no weight."""

import zlib
from functools import cached_property
from pathlib import Path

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
from txst.trainer import ranks
from txst.trainer.hardware import Hardware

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
