"""The gate for style models: scoring two candidates, and what the scores decide. No registry is needed to test it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.stats import binom

from txst.promotion.decision import Decision, paired_change
from txst.style.config import GateRules
from txst.style.evaluation.sampling import FIRST_ROTATION, Rotation, gate_plan
from txst.support.progress import Progress, no_progress

MAX_RECHECKS = 12  # of the worst old styles, and of the worst new ones; more in a large sample
FAILING_P_VALUE = 0.01  # a new style whose p-value against the floor is below this fails, however many styles are new
MAX_LISTED = 8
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

    def scores(self, style: str, *, is_texture: bool = False) -> dict[str, float]:
        """Each measure of this picture, which was prompted with `style`."""
        scores = {
            "deception": float(self.answer == style),
            "texture_content" if is_texture else "content": self.content,
        }
        if self.answer_in_grey is not None:
            scores["brushwork"] = float(self.answer_in_grey == style)
        return scores | _as_large(scores) if self.is_large else scores


Judgements = dict[str, dict[int, Judgement]]  # by style, then by photo
Value = TypeVar("Value")


@dataclass(frozen=True)
class Candidate:
    styles: Collection[str]
    score: Callable[[str, list[int]], list[Judgement]]  # paints those photos in a style, and judges the pictures

    def judgements(
        self, plan: Mapping[str, Collection[int]], after_each: Callable[[], None] = lambda: None
    ) -> Judgements:
        """Of the planned photos, in each planned style that the model has."""
        judgements = {}
        for style, items in plan.items():
            if style in self.styles and items:
                judgements[style] = dict(zip(items, self.score(style, list(items)), strict=True))
                after_each()
        return judgements


@dataclass(frozen=True)
class GateScores:
    styles: Collection[str]  # all that the model has
    sample: Judgements
    recheck: Judgements = field(default_factory=dict)  # the remaining photos, for the styles that looked worst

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

    def report() -> None:
        progress(min(next(turns), total), total)

    ours = GateScores(challenger.styles, challenger.judgements(plan, report))
    if champion is None:
        return ours, None
    theirs = GateScores(champion.styles, champion.judgements(plan, report))
    shortfall = {style: _mean(theirs.hits(style)) - _mean(ours.hits(style)) for style in theirs.sample}
    fallen = sorted((style for style in shortfall if shortfall[style] > 0), key=lambda style: -shortfall[style])
    weakest = sorted((style for style in plan if style in new), key=lambda style: _mean(ours.hits(style)))
    rechecked = fallen[: max(MAX_RECHECKS, len(shortfall) // 20)] + weakest[: max(MAX_RECHECKS, len(new) // 5)]
    rest = {style: [item for item in range(items) if item not in plan[style]] for style in rechecked}
    return (
        GateScores(ours.styles, ours.sample, challenger.judgements(rest, report)),
        GateScores(theirs.styles, theirs.sample, champion.judgements(rest, report)),
    )


def decide(
    challenger: GateScores,
    champion: GateScores | None,
    judged: Collection[str],
    rules: GateRules,
    textures: Collection[str] = (),
) -> Decision:
    floored = {style: challenger.sample[style] for style in _with_floors(challenger.sample, judged)}
    scores = measures(floored, rules, textures)
    floors = floors_of(scores, rules)
    faults = [
        f"{name.replace('_', ' ').capitalize()} is {scores[name]:.2f}, "
        f"below gate.min_{name.removeprefix('large_')} ({floor:g})."
        for name, floor in floors.items()
        if scores[name] < floor
    ]
    cleared = (f"{name.replace('_', ' ')} {scores[name]:.2f} (at least {floor:g})" for name, floor in floors.items())
    merits = [f"It clears the floors: {', '.join(cleared)}."]
    per_class = {style: {"challenger": _mean(challenger.hits(style))} for style in challenger.sample}
    if champion is not None:
        for style in champion.sample:
            per_class[style]["champion"] = _mean(champion.hits(style))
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
            for style in new[:MAX_LISTED]
        ]
        if champion.sample:
            scores["change"], has_fallen = _overall_change(challenger, champion, rules)
            (faults if has_fallen else merits).append(
                f"On the {len(champion.sample)} styles it shares with the champion, deception changes by "
                f"{scores['change']:+.2f}, {'more than chance explains' if has_fallen else 'which shows no sure drop'}."
            )
            faults += _fallen_styles(challenger, champion, rules)
    if len(faults) > MAX_LISTED:
        faults[MAX_LISTED:] = [f"And {len(faults) - MAX_LISTED} more."]
    unjudged = [style for style in challenger.styles if style not in judged]
    return Decision(not faults, faults or merits, scores, per_class, unjudged)


def drops(ours: Judgements, theirs: Judgements, rival: str, rules: GateRules, textures: Collection[str]) -> list[str]:
    """A fault for each measure that is significantly lower than the rival's, and by more than `max_drop`."""
    pairs: dict[str, dict[int, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for style in theirs:
        for item, judgement in ours[style].items():
            before = theirs[style][item].scores(style, is_texture=style in textures)
            for name, after in judgement.scores(style, is_texture=style in textures).items():
                pairs[name][item].append((before[name], after))
    faults = []
    for name, by_item in pairs.items():
        old, new = np.mean([pair for item_pairs in by_item.values() for pair in item_pairs], axis=0)
        changes = [[after - before for before, after in item_pairs] for item_pairs in by_item.values()]
        if old - new > rules.max_drop and paired_change(changes, (1 - rules.confidence) / (2 * len(pairs)))[1] < 0:
            faults.append(
                f"{name.replace('_', ' ').capitalize()} fell from {old:.2f} for {rival} to {new:.2f}, "
                f"more than gate.max_drop ({rules.max_drop:g})."
            )
    return faults


def _as_large(values: dict[str, Value]) -> dict[str, Value]:
    """Those of the measures that are also taken on large photos alone, under their names there."""
    return {f"large_{name}": values[name] for name in ON_LARGE_PHOTOS if name in values}


def _with_floors(styles: Collection[str], judged: Collection[str]) -> list[str]:
    """With no style judged, the floors apply to all."""
    return [style for style in styles if style in judged] or list(styles)


def _never_recognised(challenger: GateScores, unjudged: Sequence[str]) -> list[str]:
    if not unjudged or any(hit for style in unjudged for hit in challenger.hits(style).values()):
        return []
    return [
        f"No picture in the new {', '.join(unjudged[:MAX_LISTED])} is recognised, and the judge misses most real works "
        "too. Add more paintings, or look at the pictures and force it."
    ]


def _mean(hits: dict[int, float]) -> float:
    return sum(hits.values()) / len(hits)


def floors_of(scores: dict[str, float], rules: GateRules) -> dict[str, float]:
    """The floor of each of these measures, unless it is turned off. Large photos have the same floors."""
    names = ("deception", "content", "prompt_effect", "texture_content", "brushwork")
    floors = {name: floor for name in names if (floor := getattr(rules, f"min_{name}")) is not None}
    return {name: floor for name, floor in (floors | _as_large(floors)).items() if name in scores}


def measures(sample: Judgements, rules: GateRules, textures: Collection[str]) -> dict[str, float]:
    """The mean scores over all the pictures, and again over those of large photos alone."""
    every = {style: list(by_item.values()) for style, by_item in sample.items()}
    large = {style: [judgement for judgement in every[style] if judgement.is_large] for style in every}
    textures = () if rules.min_texture_content is None else textures  # without their own floor, they count as content
    return _measures(every, textures) | _as_large(_measures(large, textures))


def _measures(sample: dict[str, list[Judgement]], textures: Collection[str]) -> dict[str, float]:
    answers = Counter(judgement.answer for judgements in sample.values() for judgement in judgements)
    by_measure: dict[str, list[float]] = defaultdict(list)
    for style, judgements in sample.items():
        if not (pictures := len(judgements)):
            continue
        hits = sum(judgement.answer == style for judgement in judgements)
        unprompted_rate = (answers[style] - hits) / max(1, answers.total() - pictures)
        by_measure["deception"].append(hits / pictures)
        by_measure["prompt_effect"].append(hits / pictures - unprompted_rate)
        by_measure["texture_content" if style in textures else "content"] += [each.content for each in judgements]
        if judgements[0].answer_in_grey is not None:
            by_measure["brushwork"].append(sum(each.answer_in_grey == style for each in judgements) / pictures)
    # Rounded, so that a score which equals its floor is not under it by an error in the last digit.
    return {name: round(float(np.mean(values)), 9) for name, values in by_measure.items()}


def _overall_change(challenger: GateScores, champion: GateScores, rules: GateRules) -> tuple[float, bool]:
    """The mean change in deception on the shared styles, and whether it is a significant drop."""
    changes = defaultdict(list)
    for style in champion.sample:
        theirs = champion.hits(style, sample_only=True)
        for item, hit in challenger.hits(style, sample_only=True).items():
            changes[item].append(hit - theirs[item])
    # Bonferroni: half of the false-alarm rate goes to this test, and half to the tests of single styles.
    change, upper_bound = paired_change(list(changes.values()), (1 - rules.confidence) / 2)
    return change, upper_bound < 0


def _fallen_styles(challenger: GateScores, champion: GateScores, rules: GateRules) -> Iterator[str]:
    """By exact tests, because with few items and a small risk a bootstrap is overconfident."""
    risk = (1 - rules.confidence) / 2 / len(champion.sample)
    for style in champion.sample:
        ours, theirs = challenger.hits(style), champion.hits(style)
        if _mean(theirs) - _mean(ours) > rules.max_style_drop and (
            sign_test(np.array([ours[item] - theirs[item] for item in ours])) < risk
            or (not any(ours.values()) and _chance_of_no_hit(len(ours), theirs) < 2 * risk)
        ):
            yield (
                f"{style} fell from {_mean(theirs):.2f} to {_mean(ours):.2f}, "
                f"more than gate.max_style_drop ({rules.max_style_drop:g})."
            )


def sign_test(changes: np.ndarray) -> float:
    """The p-value of so few of the paired changes being gains, if gains and losses are equally likely."""
    return float(binom.cdf((changes > 0).sum(), (changes != 0).sum(), 0.5))


def _chance_of_no_hit(pictures: int, theirs: dict[int, float]) -> float:
    """An exact unconditional test for a style with no hit at all, where the sign test would need more photos.

    The chance of that, beside the champion's hits, is taken at the shared rate that makes it largest.
    """
    rates = np.linspace(0, 1, 101)
    return float(((1 - rates) ** pictures * binom.sf(sum(theirs.values()) - 1, len(theirs), rates)).max())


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
        if _mean(hits) < floor and (len(new) == 1 or chance < max(0.2 / len(new), FAILING_P_VALUE)):
            faults.append(f"The new style {style} scores {_mean(hits):.2f}, {below}")
    return faults
