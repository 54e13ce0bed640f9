"""The gate on simulated models. A photo that is hard for one model is hard for the other, as real ones are."""

import numpy as np
import pytest

from tests.support import params
from txst.evaluation.gate import Contestant, Mark, decide, hold_trials

RULES, PHOTOS, BUDGET = params().gate, params().evaluate.photos, params().evaluate.max_pictures


def names(count):
    return [f"style {number}" for number in range(count)]


def model(rates, rng, hardness=None, content=0.6, otherwise="(photo)"):
    hardness = np.zeros(PHOTOS) if hardness is None else hardness

    def score(style, items):
        hits = [rng.random() < rates[style] - hardness[item] * (rates[style] > 0) for item in items]
        return [Mark(style if hit else otherwise, content) for hit in hits]

    return Contestant(list(rates), score)


def verdict(challenger, champion=None, judged=None):
    judged = {*challenger.styles, *(champion.styles if champion else ())} if judged is None else judged
    return decide(*hold_trials(challenger, champion, judged, PHOTOS, BUDGET), judged, RULES)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("count", [8, 200])
def test_an_equally_good_model_is_seldom_blocked(count, rng):
    blocked = 0
    for _ in range(150):
        rates, hardness = (
            dict(zip(names(count), rng.uniform(0.4, 0.95, count), strict=True)),
            rng.normal(0, 0.1, PHOTOS),
        )
        blocked += not verdict(model(rates, rng, hardness), model(rates, rng, hardness)).passed
    assert blocked / 150 < 0.1


@pytest.mark.parametrize("count", [8, 200])
def test_a_model_that_lost_one_style_is_refused(count, rng):
    rates = dict.fromkeys(names(count), 0.8)
    decisions = [verdict(model(rates | {"style 3": 0}, rng), model(rates, rng)) for _ in range(30)]
    assert np.mean([any("style 3 fell" in reason for reason in d.reasons) for d in decisions]) >= 0.85


@pytest.mark.parametrize(
    ("options", "rate", "reason"),
    [({"content": 0.1}, 0.8, "min_content"), ({"content": 1.0}, 0, "min_deception"), ({}, 0.55, "more than chance")],
)
def test_bad_models_are_refused_with_the_reason(options, rate, reason, rng):
    decision = verdict(model(dict.fromkeys(names(8), rate), rng, **options), model(dict.fromkeys(names(8), 0.8), rng))
    assert not decision.passed
    assert reason in " ".join(decision.reasons)


def test_ignoring_the_prompt_is_refused_even_with_two_styles(rng):
    decision = verdict(model(dict.fromkeys(names(2), 0), rng, otherwise="style 0"))
    assert decision.reasons == ["Prompt effect is 0.00, below gate.min_prompt_effect (0.1)."]


def test_new_missing_and_unjudged_styles(rng):
    old = dict.fromkeys(names(8), 1.0)
    assert "The new style new scores 0.00" in verdict(model(old | {"new": 0}, rng), model(old, rng)).reasons[0]
    passed = "The new style new scores 1.00 in deception (the floor is 0.2)."
    assert passed in verdict(model(old | {"new": 1}, rng), model(old, rng)).reasons
    assert "It lacks new" in verdict(model(old, rng), model(old | {"new": 1}, rng)).reasons[0]
    decision = verdict(model(old | {"new": 0}, rng), model(old, rng), judged=set(old))
    assert (decision.passed, decision.unjudged) == (True, ["new"])


def test_a_good_first_model_with_a_long_tail_is_promoted_within_the_budget(rng):
    recall = dict(
        zip(names(1119), np.clip(3 / np.arange(1, 1120) ** 0.35 + rng.normal(0, 0.2, 1119), 0, 0.9), strict=True)
    )
    challenger = model({style: 0.85 * rate for style, rate in recall.items()}, rng)
    judged = {style for style, rate in recall.items() if rng.binomial(3, rate) / 3 >= RULES.min_judge_recall}
    trial, _ = hold_trials(challenger, None, judged, PHOTOS, BUDGET)
    assert sum(map(len, trial.first_look.values())) <= BUDGET
    assert decide(trial, None, judged, RULES).passed
