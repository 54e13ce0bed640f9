"""The gate for style models: which pictures to score, and what the scores decide. No registry is needed to test it."""

import math
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from txst.config import GateRules
from txst.ops.gate import Decision, paired_change

SECOND_LOOKS = 12  # styles that a thin first look makes suspect, and that are then scored on every item
MIN_ITEMS = 2
LISTED = 8


class Mark(NamedTuple):
    """The judge's word on one output."""

    answer: str
    content: float


Plan = dict[str, list[int]]  # style -> the held-out items to score it on
Marks = dict[str, dict[int, Mark]]


@dataclass(frozen=True)
class Contestant:
    styles: Collection[str]
    score: Callable[[str, list[int]], list[Mark]]


@dataclass(frozen=True)
class Trial:
    styles: Collection[str]  # all that the model has
    first_look: Marks
    second_look: Marks = field(default_factory=dict)

    def hits(self, style: str, *, first_only: bool = False) -> dict[int, float]:
        marks = self.first_look[style] | ({} if first_only else self.second_look.get(style, {}))
        return {item: float(mark.answer == style) for item, mark in marks.items()}


def sampling_plan(styles: Sequence[str], items: int, budget: int, first: Collection[str] = ()) -> Plan:
    """At most `budget` outputs: fewer items for each style as styles grow, and then a sample of the styles."""
    each = max(min(MIN_ITEMS, items), min(items, budget // max(1, len(styles))))
    ranked = sorted(styles, key=lambda style: (style not in first, zlib.crc32(style.encode())))
    chosen = set(ranked[: budget // each])
    ordered = [style for style in styles if style in chosen]
    return {style: sorted((place * each + k) % items for k in range(each)) for place, style in enumerate(ordered)}


def hold_trials(
    challenger: Contestant, champion: Contestant | None, judged: Collection[str], items: int, budget: int
) -> tuple[Trial, Trial | None]:
    """Score both on the same items. With no style judged, all are scored so that the floors still apply."""
    styles = [style for style in challenger.styles if style in judged] or list(challenger.styles)
    new = {style for style in styles if champion and style not in champion.styles}
    plan = sampling_plan(styles, items, budget, new)
    ours = Trial(challenger.styles, _marks(challenger, plan))
    if champion is None:
        return ours, None
    theirs = Trial(champion.styles, _marks(champion, plan))
    bar = {style: _mean(theirs.hits(style)) if style in theirs.first_look else 2.0 for style in plan}
    doubt = {style: bar[style] - _mean(ours.hits(style)) for style in plan}
    suspects = sorted((style for style in plan if doubt[style] > 0), key=lambda style: -doubt[style])[:SECOND_LOOKS]
    rest = {style: [item for item in range(items) if item not in plan[style]] for style in suspects}
    return (
        Trial(ours.styles, ours.first_look, _marks(challenger, rest)),
        Trial(theirs.styles, theirs.first_look, _marks(champion, rest)),
    )


def decide(
    challenger: Trial, champion: Trial | None, judged: Collection[str], rules: GateRules, textures: Collection[str] = ()
) -> Decision:
    scores = _measures(challenger)
    floors = {"deception": rules.min_deception, "content": rules.min_content, "prompt_effect": rules.min_prompt_effect}
    if rules.min_texture_content is not None and (patterns := [s for s in challenger.first_look if s in textures]):
        scores["texture_content"], floors["texture_content"] = _content(challenger, patterns), rules.min_texture_content
        if artists := [style for style in challenger.first_look if style not in textures]:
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
    per_style = {style: {"challenger": _mean(challenger.hits(style))} for style in challenger.first_look}
    if champion is not None:
        for style in champion.first_look:
            per_style[style]["champion"] = _mean(champion.hits(style))
        scored = [style for style in challenger.first_look if style in judged]
        shared = [style for style in scored if style in champion.first_look]
        faults += [
            f"It lacks {s}, which the champion paints."
            for s in champion.styles
            if s in judged and s not in challenger.styles
        ]
        new = [style for style in scored if style not in shared]
        faults += _weak_newcomers(challenger, new, rules)
        merits += [
            f"The new style {style} scores {per_style[style]['challenger']:.2f} in deception "
            f"(the floor is {rules.min_new_style_deception:g})."
            for style in new[:LISTED]
        ]
        if shared:
            # Half of the chance of a false alarm goes to the overall test, and half to all the styles' tests.
            risk = (1 - rules.confidence) / 2
            change, at_best = _paired_change(challenger, champion, shared, risk, first_only=True)
            scores["change"] = change
            summary = f"On the {len(shared)} styles it shares with the champion, deception changes by {change:+.2f}"
            (faults if at_best < 0 else merits).append(
                summary + (", more than chance explains." if at_best < 0 else ", which shows no sure drop.")
            )
            for style in shared:
                ours, theirs = per_style[style]["challenger"], per_style[style]["champion"]
                if theirs - ours > rules.max_style_drop and _surely_worse(
                    challenger, champion, style, risk / len(shared)
                ):
                    faults.append(f"{style} fell from {theirs:.2f} to {ours:.2f}, more than gate.max_style_drop.")
    if len(faults) > LISTED:
        faults[LISTED:] = [f"And {len(faults) - LISTED} more."]
    unjudged = [style for style in challenger.styles if style not in judged]
    return Decision(not faults, faults or merits, scores, per_style, unjudged)


def _marks(contestant: Contestant, plan: Plan) -> Marks:
    known = {style: items for style, items in plan.items() if style in contestant.styles and items}
    return {style: dict(zip(items, contestant.score(style, items), strict=True)) for style, items in known.items()}


def _mean(hits: dict[int, float]) -> float:
    return sum(hits.values()) / len(hits)


def _measures(trial: Trial) -> dict[str, float]:
    looks = trial.first_look
    answers = Counter(mark.answer for marks in looks.values() for mark in marks.values())
    deception, unasked = [], []
    for style, marks in looks.items():
        hits = sum(trial.hits(style, first_only=True).values())
        deception.append(hits / len(marks))
        unasked.append((answers[style] - hits) / max(1, answers.total() - len(marks)))
    return {
        "deception": float(np.mean(deception)),
        "content": _content(trial, looks),
        "prompt_effect": float(np.mean(deception) - np.mean(unasked)),
    }


def _content(trial: Trial, styles: Collection[str]) -> float:
    return float(np.mean([mark.content for style in styles for mark in trial.first_look[style].values()]))


def _paired_change(
    challenger: Trial, champion: Trial, styles: Sequence[str], risk: float, *, first_only: bool
) -> tuple[float, float]:
    """The mean change and its upper bound, by a bootstrap over items: one photo's outputs are not independent."""
    totals: dict[int, list[float]] = {}
    for style in styles:
        theirs = champion.hits(style, first_only=first_only)
        for item, hit in challenger.hits(style, first_only=first_only).items():
            totals.setdefault(item, []).append(hit - theirs[item])
    return paired_change(list(totals.values()), risk)


def _surely_worse(challenger: Trial, champion: Trial, style: str, risk: float) -> bool:
    """An exact sign test on the pairs that differ. With so few items and so small a risk, a bootstrap is too bold."""
    theirs = champion.hits(style)
    changes = [hit - theirs[item] for item, hit in challenger.hits(style).items() if hit != theirs[item]]
    return at_most(changes.count(1), len(changes), 0.5) < risk


def _weak_newcomers(challenger: Trial, new: Sequence[str], rules: GateRules) -> list[str]:
    """Among many new styles some fall short by luck alone, so the more there are, the clearer a miss must be."""
    faults, floor = [], rules.min_new_style_deception
    for style in new:
        hits = challenger.hits(style)
        unlikely = len(new) == 1 or at_most(int(sum(hits.values())), len(hits), floor) < 0.2 / len(new)
        if _mean(hits) < floor and unlikely:
            faults.append(
                f"The new style {style} scores {_mean(hits):.2f}, below gate.min_new_style_deception ({floor:g})."
            )
    return faults


def at_most(successes: int, tries: int, chance: float) -> float:
    """The binomial distribution's lower tail."""
    return sum(math.comb(tries, k) * chance**k * (1 - chance) ** (tries - k) for k in range(successes + 1))
