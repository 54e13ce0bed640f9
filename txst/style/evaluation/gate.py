"""The gate for style models: scoring two candidates, and what the scores decide. No registry is needed to test it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from txst.promotion.decision import Decision, paired_change
from txst.style.config import GateRules
from txst.style.evaluation.sampling import FIRST_ROTATION, Plan, Rotation, gate_plan
from txst.support.progress import Progress, no_progress

MAX_RECHECKS = 12  # old styles that look worst, and as many new ones, are scored on every item; more in a large sample
NEVER_LUCK = 0.01  # a new style's score that is this unlikely at the floor fails, however many styles are new
LISTED = 8
ON_LARGE_PHOTOS = ("deception", "content", "brushwork")
LEGEND = (
    "Deception is how often a judge names the prompted style, and brushwork is the same in grey. The prompt effect is "
    "how much the prompt raises that. Content is likeness to the photo. All are at most 1."
)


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
    progress: Progress = no_progress,
) -> tuple[GateScores, GateScores | None]:
    """Score both on the same items. An unjudged style has no floor, but it can still fall below the champion's."""
    styles = list(challenger.styles) if champion else _with_floors(challenger.styles, judged)
    new = {style for style in styles if champion and style not in champion.styles}
    plan = gate_plan(styles, new, items, budget, rotation)
    turns, total = count(1), 2 * (len(plan) + min(len(plan), MAX_RECHECKS)) if champion else len(plan)

    def judged_on(candidate: Candidate, wanted: Plan) -> Judgements:
        return _judgements(candidate, wanted, lambda: progress(min(next(turns), total), total))

    ours = GateScores(challenger.styles, judged_on(challenger, plan))
    if champion is None:
        return ours, None
    theirs = GateScores(champion.styles, judged_on(champion, plan))
    shortfall = {style: _mean(theirs.hits(style)) - _mean(ours.hits(style)) for style in theirs.sample}
    fallen = sorted((style for style in shortfall if shortfall[style] > 0), key=lambda style: -shortfall[style])
    weakest = sorted((style for style in plan if style in new), key=lambda style: _mean(ours.hits(style)))
    rechecked = fallen[: max(MAX_RECHECKS, len(shortfall) // 20)] + weakest[: max(MAX_RECHECKS, len(new) // 5)]
    rest = {style: [item for item in range(items) if item not in plan[style]] for style in rechecked}
    return (
        GateScores(ours.styles, ours.sample, judged_on(challenger, rest)),
        GateScores(theirs.styles, theirs.sample, judged_on(champion, rest)),
    )


def decide(
    challenger: GateScores,
    champion: GateScores | None,
    judged: Collection[str],
    rules: GateRules,
    textures: Collection[str] = (),
) -> Decision:
    floored = {style: challenger.sample[style] for style in _with_floors(challenger.sample, judged)}
    scores, settings = measures(floored, rules, textures), floor_settings(rules)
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
        shared = [style for style in challenger.sample if style in champion.sample]
        faults += [f"It lacks {s}, which the champion paints." for s in champion.styles if s not in challenger.styles]
        added = [style for style in challenger.sample if style not in champion.sample]
        new = [style for style in added if style in judged]
        faults += _weak_new_styles(challenger, new, rules)
        if rules.min_new_style_deception:
            faults += _never_recognised(challenger, [style for style in added if style not in judged])
        faults += drops(challenger.sample, champion.sample, "the champion", rules, textures)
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
                    faults.append(
                        f"{style} fell from {theirs:.2f} to {ours:.2f}, "
                        f"more than gate.max_style_drop ({rules.max_style_drop:g})."
                    )
    if len(faults) > LISTED:
        faults[LISTED:] = [f"And {len(faults) - LISTED} more."]
    unjudged = [style for style in challenger.styles if style not in judged]
    return Decision(not faults, faults or merits, scores, per_class, unjudged)


def drops(ours: Judgements, theirs: Judgements, rival: str, rules: GateRules, textures: Collection[str]) -> list[str]:
    """A line for each measure that is surely lower than the rival's, and by more than `max_drop`."""
    pairs: dict[str, dict[int, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for style in (style for style in ours if style in theirs):
        for item, judgement in ours[style].items():
            before, after = (_scores_of(own, style, style in textures) for own in (theirs[style][item], judgement))
            for name in after:
                pairs[name][item].append((before[name], after[name]))
    faults = []
    for name, by_item in pairs.items():
        old, new = np.mean([pair for own in by_item.values() for pair in own], axis=0)
        changes = [[second - first for first, second in own] for own in by_item.values()]
        if old - new > rules.max_drop and paired_change(changes, (1 - rules.confidence) / (2 * len(pairs)))[1] < 0:
            faults.append(
                f"{name.replace('_', ' ').capitalize()} fell from {old:.2f} for {rival} to {new:.2f}, "
                f"more than gate.max_drop ({rules.max_drop:g})."
            )
    return faults


def scored_alike(candidate: Candidate, other: Judgements) -> Judgements:
    """On the styles and items of `other`."""
    return _judgements(candidate, {style: list(judgements) for style, judgements in other.items()})


def _scores_of(judgement: Judgement, style: str, is_texture: bool) -> dict[str, float]:
    scores = {
        "deception": float(judgement.answer == style),
        "texture_content" if is_texture else "content": judgement.content,
    }
    if judgement.answer_in_grey is not None:
        scores["brushwork"] = float(judgement.answer_in_grey == style)
    return scores | {f"large_{name}": scores[name] for name in ON_LARGE_PHOTOS if judgement.is_large and name in scores}


def _with_floors(styles: Collection[str], judged: Collection[str]) -> list[str]:
    """With no style judged, the floors apply to all."""
    return [style for style in styles if style in judged] or list(styles)


def _never_recognised(challenger: GateScores, unjudged: Sequence[str]) -> list[str]:
    if not unjudged or any(hit for style in unjudged for hit in challenger.hits(style).values()):
        return []
    return [
        f"No picture in the new {', '.join(unjudged[:LISTED])} is recognised, and the judge misses most real works "
        "too. Add more paintings, or look at the pictures and force it."
    ]


def _judgements(candidate: Candidate, plan: Plan, after_each: Callable[[], None] = lambda: None) -> Judgements:
    found = {}
    for style, items in plan.items():
        if style in candidate.styles and items:
            found[style] = dict(zip(items, candidate.score(style, items), strict=True))
            after_each()
    return found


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
