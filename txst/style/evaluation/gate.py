"""The gate for style models: which pictures to score, and what the scores decide. No registry is needed to test it."""

import zlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from txst.pipeline.gate import Decision, paired_change
from txst.style.config import GateRules

MAX_RECHECKS = 12  # styles that look worst on the sample, and are then scored on every item
MIN_ITEMS = 2
LISTED = 8


class Judgement(NamedTuple):
    """The judge's predicted class for one picture, and its content score."""

    answer: str
    content: float


Plan = dict[str, list[int]]  # style -> the held-out items to score it on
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


def sampling_plan(styles: Sequence[str], items: int, budget: int, first: Collection[str] = ()) -> Plan:
    """At most `budget` outputs: fewer items for each style as styles grow, and then a sample of the styles."""
    each = max(min(MIN_ITEMS, items), min(items, budget // max(1, len(styles))))
    ranked = sorted(styles, key=lambda style: (style not in first, zlib.crc32(style.encode())))
    chosen = set(ranked[: budget // each])
    ordered = [style for style in styles if style in chosen]
    return {style: sorted((place * each + k) % items for k in range(each)) for place, style in enumerate(ordered)}


def score_candidates(
    challenger: Candidate, champion: Candidate | None, judged: Collection[str], items: int, budget: int
) -> tuple[GateScores, GateScores | None]:
    """Score both on the same items. With no style judged, all are scored so that the floors still apply."""
    styles = [style for style in challenger.styles if style in judged] or list(challenger.styles)
    new = {style for style in styles if champion and style not in champion.styles}
    plan = sampling_plan(styles, items, budget, new)
    ours = GateScores(challenger.styles, _judgements(challenger, plan))
    if champion is None:
        return ours, None
    theirs = GateScores(champion.styles, _judgements(champion, plan))
    # A new style has no champion's score. 2 is above any score, so that new styles are rechecked first.
    bar = {style: _mean(theirs.hits(style)) if style in theirs.sample else 2.0 for style in plan}
    shortfall = {style: bar[style] - _mean(ours.hits(style)) for style in plan}
    worst = sorted((style for style in plan if shortfall[style] > 0), key=lambda style: -shortfall[style])
    rest = {style: [item for item in range(items) if item not in plan[style]] for style in worst[:MAX_RECHECKS]}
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
    scores = _measures(challenger)
    floors = {"deception": rules.min_deception, "content": rules.min_content, "prompt_effect": rules.min_prompt_effect}
    if rules.min_texture_content is not None and (patterns := [s for s in challenger.sample if s in textures]):
        scores["texture_content"], floors["texture_content"] = _content(challenger, patterns), rules.min_texture_content
        if artists := [style for style in challenger.sample if style not in textures]:
            scores["content"] = _content(challenger, artists)
        else:
            del floors["content"]
    faults = [
        f"{name.replace('_', ' ').capitalize()} is {scores[name]:.2f}, below gate.min_{name} ({floor:g})."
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
                if theirs - ours > rules.max_style_drop and _surely_worse(
                    challenger, champion, style, risk / len(shared)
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


def _measures(scored: GateScores) -> dict[str, float]:
    sample = scored.sample
    answers = Counter(judgement.answer for judgements in sample.values() for judgement in judgements.values())
    deception, unasked = [], []
    for style, judgements in sample.items():
        hits = sum(scored.hits(style, sample_only=True).values())
        deception.append(hits / len(judgements))
        unasked.append((answers[style] - hits) / max(1, answers.total() - len(judgements)))
    return {
        "deception": float(np.mean(deception)),
        "content": _content(scored, sample),
        "prompt_effect": float(np.mean(deception) - np.mean(unasked)),
    }


def _content(scored: GateScores, styles: Collection[str]) -> float:
    return float(np.mean([judgement.content for style in styles for judgement in scored.sample[style].values()]))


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


def _weak_new_styles(challenger: GateScores, new: Sequence[str], rules: GateRules) -> list[str]:
    """With several new styles, a miss counts only if a binomial test with Bonferroni's correction confirms it."""
    faults, floor = [], rules.min_new_style_deception
    for style in new:
        hits = challenger.hits(style)
        unlikely = len(new) == 1 or binom.cdf(int(sum(hits.values())), len(hits), floor) < 0.2 / len(new)
        if _mean(hits) < floor and unlikely:
            faults.append(
                f"The new style {style} scores {_mean(hits):.2f}, below gate.min_new_style_deception ({floor:g})."
            )
    return faults
