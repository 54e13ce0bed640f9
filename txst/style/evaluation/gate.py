"""The gate for style models: scoring two candidates, and what the scores decide. No registry is needed to test it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from txst.pipeline.gate import Decision, paired_change
from txst.style.config import GateRules
from txst.style.evaluation.sampling import FIRST_ROTATION, Plan, Rotation, gate_plan

MAX_RECHECKS = 12  # old styles that look worst, and as many new ones, are scored on every item; more in a large sample
NEVER_LUCK = 0.01  # a new style's score that is this unlikely at the floor fails, however many styles are new
LISTED = 8
ON_LARGE_PHOTOS = ("deception", "content", "brushwork")


class Judgement(NamedTuple):
    """What the judge makes of one picture."""

    answer: str  # the predicted class
    content: float
    answer_in_grey: str | None = None
    is_large: bool = False  # whether the photo was painted at evaluate.large_side


Judgements = dict[str, dict[int, Judgement]]


@dataclass(frozen=True)
class Candidate:
    styles: Collection[str]
    score: Callable[[str, list[int]], list[Judgement]]


@dataclass(frozen=True)
class GateScores:
    styles: Collection[str]  # all that the model has
    sample: Judgements
    recheck: Judgements = field(default_factory=dict)

    def hits(self, style: str, *, sample_only: bool = False) -> dict[int, float]:
        judgements = self.sample[style] | ({} if sample_only else self.recheck.get(style, {}))
        return {item: float(judgement.answer == style) for item, judgement in judgements.items()}


def score_candidates(
    challenger: Candidate,
    champion: Candidate | None,
    judged: Collection[str],
    items: int,
    budget: int,
    rotation: Rotation = FIRST_ROTATION,
) -> tuple[GateScores, GateScores | None]:
    """Score both on the same items. With no style judged, all are scored so that the floors still apply."""
    styles = [style for style in challenger.styles if style in judged] or list(challenger.styles)
    new = {style for style in styles if champion and style not in champion.styles}
    plan = gate_plan(styles, new, items, budget, rotation)
    ours = GateScores(challenger.styles, _judgements(challenger, plan))
    if champion is None:
        return ours, None
    theirs = GateScores(champion.styles, _judgements(champion, plan))
    shortfall = {style: _mean(theirs.hits(style)) - _mean(ours.hits(style)) for style in theirs.sample}
    fallen = sorted((style for style in shortfall if shortfall[style] > 0), key=lambda style: -shortfall[style])
    weakest = sorted((style for style in plan if style in new), key=lambda style: _mean(ours.hits(style)))
    rechecked = fallen[: max(MAX_RECHECKS, len(shortfall) // 20)] + weakest[: max(MAX_RECHECKS, len(new) // 5)]
    rest = {style: [item for item in range(items) if item not in plan[style]] for style in rechecked}
    return (
        GateScores(ours.styles, ours.sample, _judgements(challenger, rest)),
        GateScores(theirs.styles, theirs.sample, _judgements(champion, rest)),
    )


def decide(
    challenger: GateScores,
    champion: GateScores | None,
    judged: Collection[str],
    rules: GateRules,
    textures: Collection[str] = (),
) -> Decision:
    scores, settings = measures(challenger.sample, rules, textures), floor_settings(rules)
    floors = {name: getattr(rules, setting) for name, setting in settings.items() if name in scores}
    faults = [
        f"{name.replace('_', ' ').capitalize()} is {scores[name]:.2f}, below gate.{settings[name]} ({floor:g})."
        for name, floor in floors.items()
        if scores[name] < floor
    ]
    cleared = (f"{name.replace('_', ' ')} {scores[name]:.2f} (at least {floor:g})" for name, floor in floors.items())
    merits = [f"It clears the floors: {', '.join(cleared)}."]
    per_class = {style: {"challenger": _mean(challenger.hits(style))} for style in challenger.sample}
    if champion is not None:
        for style in champion.sample:
            per_class[style]["champion"] = _mean(champion.hits(style))
        scored = [style for style in challenger.sample if style in judged]
        shared = [style for style in scored if style in champion.sample]
        faults += [
            f"It lacks {s}, which the champion paints."
            for s in champion.styles
            if s in judged and s not in challenger.styles
        ]
        new = [style for style in scored if style not in shared]
        faults += _weak_new_styles(challenger, new, rules)
        merits += [
            f"The new style {style} scores {per_class[style]['challenger']:.2f} in deception "
            f"(the floor is {rules.min_new_style_deception:g})."
            for style in new[:LISTED]
        ]
        if shared:
            # Bonferroni: half of the false-alarm rate goes to the overall test, and half to the per-style tests.
            risk = (1 - rules.confidence) / 2
            change, at_best = _paired_change(challenger, champion, shared, risk, sample_only=True)
            scores["change"] = change
            summary = f"On the {len(shared)} styles it shares with the champion, deception changes by {change:+.2f}"
            (faults if at_best < 0 else merits).append(
                summary + (", more than chance explains." if at_best < 0 else ", which shows no sure drop.")
            )
            for style in shared:
                ours, theirs = per_class[style]["challenger"], per_class[style]["champion"]
                if theirs - ours > rules.max_style_drop and (
                    _surely_worse(challenger, champion, style, risk / len(shared))
                    or _surely_lost(challenger, champion, style, 2 * risk / len(shared))
                ):
                    faults.append(f"{style} fell from {theirs:.2f} to {ours:.2f}, more than gate.max_style_drop.")
    if len(faults) > LISTED:
        faults[LISTED:] = [f"And {len(faults) - LISTED} more."]
    unjudged = [style for style in challenger.styles if style not in judged]
    return Decision(not faults, faults or merits, scores, per_class, unjudged)


def _judgements(candidate: Candidate, plan: Plan) -> Judgements:
    known = {style: items for style, items in plan.items() if style in candidate.styles and items}
    return {style: dict(zip(items, candidate.score(style, items), strict=True)) for style, items in known.items()}


def _mean(hits: dict[int, float]) -> float:
    return sum(hits.values()) / len(hits)


def floor_settings(rules: GateRules) -> dict[str, str]:
    """The setting that holds each measure's floor, unless it is turned off. Large photos have the same floors."""
    names = ("deception", "content", "prompt_effect", "texture_content", "brushwork")
    settings = {name: f"min_{name}" for name in names if getattr(rules, f"min_{name}") is not None}
    return settings | {f"large_{name}": settings[name] for name in ON_LARGE_PHOTOS if name in settings}


def measures(sample: Judgements, rules: GateRules, textures: Collection[str]) -> dict[str, float]:
    """Over all the pictures, and again over those of large photos alone."""
    large = {
        style: own
        for style, judgements in sample.items()
        if (own := {item: judgement for item, judgement in judgements.items() if judgement.is_large})
    }
    apart = () if rules.min_texture_content is None else textures
    on_large = _measures(large, apart) if large else {}
    return _measures(sample, apart) | {f"large_{name}": on_large[name] for name in ON_LARGE_PHOTOS if name in on_large}


def _measures(sample: Judgements, textures: Collection[str]) -> dict[str, float]:
    answers = Counter(judgement.answer for judgements in sample.values() for judgement in judgements.values())
    values: dict[str, list[float]] = defaultdict(list)
    for style, judgements in sample.items():
        own = list(judgements.values())
        hits = sum(judgement.answer == style for judgement in own)
        values["deception"].append(hits / len(own))
        values["prompt_effect"].append(hits / len(own) - (answers[style] - hits) / max(1, answers.total() - len(own)))
        values["texture_content" if style in textures else "content"] += [judgement.content for judgement in own]
        if own[0].answer_in_grey is not None:
            values["brushwork"].append(sum(judgement.answer_in_grey == style for judgement in own) / len(own))
    # Rounded, so that a score which equals its floor is not under it by an error in the last digit.
    return {name: round(float(np.mean(found)), 9) for name, found in values.items()}


def _paired_change(
    challenger: GateScores, champion: GateScores, styles: Sequence[str], risk: float, *, sample_only: bool
) -> tuple[float, float]:
    """The mean change and its upper bound, by a bootstrap over items: one photo's outputs are not independent."""
    totals: dict[int, list[float]] = {}
    for style in styles:
        theirs = champion.hits(style, sample_only=sample_only)
        for item, hit in challenger.hits(style, sample_only=sample_only).items():
            totals.setdefault(item, []).append(hit - theirs[item])
    return paired_change(list(totals.values()), risk)


def _surely_worse(challenger: GateScores, champion: GateScores, style: str, risk: float) -> bool:
    """An exact sign test on the pairs that differ. With few items and a small risk, a bootstrap is overconfident."""
    theirs = champion.hits(style)
    changes = [hit - theirs[item] for item, hit in challenger.hits(style).items() if hit != theirs[item]]
    return bool(binom.cdf(changes.count(1), len(changes), 0.5) < risk)


def _surely_lost(challenger: GateScores, champion: GateScores, style: str, risk: float) -> bool:
    """An exact unconditional test for a style with no hit at all, where the sign test would need more photos.

    The chance of that, beside the champion's hits, is taken at the shared rate that makes it largest.
    """
    ours, theirs, rates = challenger.hits(style), champion.hits(style), np.linspace(0, 1, 101)
    chances = (1 - rates) ** len(ours) * binom.sf(sum(theirs.values()) - 1, len(theirs), rates)
    return not any(ours.values()) and bool(chances.max() < risk)


def _weak_new_styles(challenger: GateScores, new: Sequence[str], rules: GateRules) -> list[str]:
    """Their mean must reach the floor. Among several, a single miss counts only if a binomial test confirms it."""
    faults, floor = [], rules.min_new_style_deception
    below = f"below gate.min_new_style_deception ({floor:g})."
    # Without the rechecks, which are of the weakest and would pull the mean down.
    if len(new) > 1 and (mean := np.mean([_mean(challenger.hits(s, sample_only=True)) for s in new])) < floor:
        faults.append(f"The {len(new):,} new styles score {mean:.2f} together, {below}")
    for style in new:
        hits = challenger.hits(style)
        chance = binom.cdf(int(sum(hits.values())), len(hits), floor)
        if _mean(hits) < floor and (len(new) == 1 or chance < max(0.2 / len(new), NEVER_LUCK)):
            faults.append(f"The new style {style} scores {_mean(hits):.2f}, {below}")
    return faults
