"""How often the gate refuses simulated models, with the default rules. Prints the table in docs/results.md.

A model hits each style at that style's own rate, and a photo that is hard for one model is hard for the other.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from txst.ops.workspace.yaml_files import load
from txst.style.config import Params
from txst.style.evaluation.gate import Candidate, Judgement, decide, drops, score_candidates
from txst.style.evaluation.sampling import Rotation, gate_plan

PARAMS = load(Params, Path(__file__).resolve().parents[1] / "params.yaml")
PHOTOS, BUDGET = PARAMS.evaluate.photos, PARAMS.evaluate.max_pictures
EARLIER_VERSIONS = 3

Rates = dict[str, float]
Change = Callable[[Rates, list[str], Rotation], tuple[Rates, Rates]]  # gives the challenger's and the champion's


class Case(NamedTuple):
    change: Change = lambda rates, *_: (rates, rates)
    content: float = 0.7  # the challenger's; the champion's is this default
    unjudged: float = 0  # the share of the styles, which are those that change first
    ancestor_lead: float | None = None  # how much more often a from-scratch ancestor hits


def a_tenth(styles: list[str], of: int) -> list[str]:
    return styles[: max(1, of // 10)]


def lost(rates: Rates, shuffled: list[str], rotation: Rotation) -> tuple[Rates, Rates]:
    return rates | dict.fromkeys(a_tenth(shuffled, len(rates)), 0.0), rates


def lost_just_checked(rates: Rates, shuffled: list[str], rotation: Rotation) -> tuple[Rates, Rates]:
    return lost(rates, sorted(shuffled, key=lambda style: -rotation.last_checked.get(style, 0)), rotation)


def with_new(rate: float | None) -> Change:
    """A third of the styles are new, and have this rate, or else their own."""

    def change(rates: Rates, shuffled: list[str], rotation: Rotation) -> tuple[Rates, Rates]:
        new = set(shuffled[: len(rates) // 3])
        ours = rates if rate is None else rates | dict.fromkeys(new, rate)
        return ours, {style: old for style, old in rates.items() if style not in new}

    return change


CASES = {
    "lost a tenth of its styles": Case(lost),
    "lost a tenth, of those checked last": Case(lost_just_checked),
    "lost a tenth, all unjudged": Case(lost, unjudged=0.5),
    "has new styles, all at zero": Case(with_new(0.0)),
    "has new styles, all at zero and unjudged": Case(with_new(0.0), unjudged=0.5),
    "lost 0.15 of content, and stays over the floor": Case(content=0.55),
    "equals the champion, and is 0.2 under its from-scratch ancestor": Case(ancestor_lead=0.2),
    "is equally good": Case(),
    "is equally good, with good new styles": Case(with_new(None)),
    "is equally good, with unjudged styles and an ancestor": Case(unjudged=0.5, ancestor_lead=0),
}


def refusals(case: Case, count: int, trials: int, low: float = 0.4, high: float = 0.95) -> float:
    """The share of trials in which the gate refuses. Each style's rate is drawn between `low` and `high`."""
    rng, styles = np.random.default_rng(count), [f"style {number}" for number in range(count)]
    last_checked: dict[str, int] = {}
    for version in range(1, EARLIER_VERSIONS + 1):
        last_checked |= dict.fromkeys(gate_plan(styles, (), PHOTOS, BUDGET, Rotation(version, last_checked)), version)
    refused = 0
    for trial in range(trials):
        rates = dict(zip(styles, rng.uniform(low, high, count).tolist(), strict=True))
        rotation, hardness = Rotation(EARLIER_VERSIONS + 1 + trial, last_checked), rng.normal(0, 0.1, PHOTOS)
        shuffled, lead = rng.permutation(styles).tolist(), case.ancestor_lead
        ours, theirs = case.change({style: rate - (lead or 0) for style, rate in rates.items()}, shuffled, rotation)
        challenger, champion = model(ours, hardness, rng, case.content), model(theirs, hardness, rng)
        judged = set(shuffled[round(case.unjudged * count) :])
        scores = score_candidates(challenger, champion, judged, PHOTOS, BUDGET, rotation)
        earlier = {} if lead is None else model(rates, hardness, rng).judgements(scores[0].sample)
        has_drifted = bool(drops(scores[0].sample, earlier, "the ancestor", PARAMS.gate, ()))
        refused += has_drifted or not decide(*scores, judged, PARAMS.gate).passed
    return refused / trials


def model(rates: Rates, hardness: np.ndarray, rng: np.random.Generator, content: float = Case().content) -> Candidate:
    def score(style: str, items: list[int]) -> list[Judgement]:
        hits = rng.random(len(items)) < (rates[style] - hardness[items]) * (rates[style] > 0)
        contents = rng.normal(content + hardness[items], 0.1).tolist()
        return [Judgement(style if hit else "(photo)", likeness) for hit, likeness in zip(hits, contents, strict=True)]

    return Candidate(rates, score)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--styles", type=int, nargs="+", default=[8, 100, 1119])
    parser.add_argument("--rates", type=float, nargs=2, default=[0.4, 0.95], metavar=("LOW", "HIGH"))
    options = parser.parse_args()
    print("| Refused, of 100 times, a model that |", " | ".join(f"{count:,} styles" for count in options.styles), "|")
    print("|---" * (1 + len(options.styles)) + "|")
    for name, case in CASES.items():
        shares = (refusals(case, count, options.trials, *options.rates) for count in options.styles)
        print(f"| {name} |", " | ".join(f"{100 * share:.0f}" for share in shares), "|", flush=True)


if __name__ == "__main__":
    main()
