"""The gate on simulated models. A photo that is hard for one model is hard for the other, as real ones are."""

import numpy as np
import pytest

from benchmarks.gate import CASES, refusals
from tests.support import params
from txst.ops.workspace.yaml_files import check
from txst.promotion.decision import Decision
from txst.style.config import Params
from txst.style.evaluation import prompt_gate
from txst.style.evaluation.gate import Candidate, Judgement, decide, score_candidates
from txst.style.evaluation.prompt_gate import PromptScores, Recognition
from txst.style.evaluation.sampling import Rotation, gate_plan

RULES, PHOTOS, BUDGET = params().gate, params().evaluate.photos, params().evaluate.max_pictures
# The rules of a params.yaml from release 0.1, which has none of the later floors.
RELEASED = check(Params, {"format": 1, "pipeline": "retrain"}, "params.yaml").gate
OPEN_RULES = params("open").gate
PASSED = Decision(True, ["It clears the floors."], {"deception": 0.8}, {}, [])


def names(count):
    return [f"style {number}" for number in range(count)]


def model(rates, rng, hardness=None, content=0.6, otherwise="(photo)"):
    hardness = np.zeros(PHOTOS) if hardness is None else hardness

    def score(style, items):
        hits = [rng.random() < rates[style] - hardness[item] * (rates[style] > 0) for item in items]
        return [Judgement(style if hit else otherwise, content) for hit in hits]

    return Candidate(list(rates), score)


def verdict(challenger, champion=None, judged=None):
    judged = {*challenger.styles, *(champion.styles if champion else ())} if judged is None else judged
    return decide(*score_candidates(challenger, champion, judged, PHOTOS, BUDGET), judged, RULES)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("count", "trials"), [(8, 60), (100, 30), (1119, 10)])
@pytest.mark.parametrize("case", CASES)
def test_worse_models_are_refused_and_equal_ones_seldom(case, count, trials):
    share = refusals(CASES[case], count, trials)
    assert share <= 0.1 if "equally good" in case else share >= 0.95


def test_among_many_new_styles_one_at_zero_fails_and_so_do_all_together(rng):
    old, new = dict.fromkeys(names(200), 0.8), {f"new {number}": 0.9 for number in range(100)}
    assert (
        "The new style new 7 scores 0.00" in verdict(model(old | new | {"new 7": 0}, rng), model(old, rng)).reasons[0]
    )
    weak = dict.fromkeys(new, 0.1)
    assert "together, below" in verdict(model(old | weak, rng), model(old, rng)).reasons[0]


def test_the_sample_grows_and_reaches_every_style_within_three_versions():
    sizes = [len(gate_plan(names(count), (), PHOTOS, BUDGET, Rotation())) for count in (8, 240, 500, 1119)]
    assert sizes == [8, 240, 327, 533]
    last_checked = {}
    for version in range(1, 10):
        plan = gate_plan(names(1119), (), PHOTOS, BUDGET, Rotation(version, last_checked))
        last_checked |= dict.fromkeys(plan, version)
        assert version < 3 or min(last_checked.get(style, 0) for style in names(1119)) > version - 3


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
    decision = verdict(model(old | {"new": 0, "newer": 0.15}, rng), model(old, rng), judged=set(old))
    assert (decision.passed, decision.unjudged) == (True, ["new", "newer"])
    assert "No picture in the new" in verdict(model(old | {"new": 0}, rng), model(old, rng), set(old)).reasons[0]
    assert "It lacks new" in verdict(model(old, rng), model(old | {"new": 1}, rng), set(old)).reasons[0]


def test_a_large_loss_of_content_is_refused_above_the_floor(rng):
    rates = dict.fromkeys(names(8), 1.0)
    assert verdict(model(rates, rng, content=0.41), model(rates, rng, content=0.9)).reasons[0] == (
        "Content fell from 0.90 for the champion to 0.41, more than gate.max_drop (0.1)."
    )
    assert verdict(model(rates, rng, content=0.85), model(rates, rng, content=0.9)).passed


def test_a_good_first_model_with_a_long_tail_is_promoted(rng):
    recall = dict(
        zip(names(1119), np.clip(3 / np.arange(1, 1120) ** 0.35 + rng.normal(0, 0.2, 1119), 0, 0.9), strict=True)
    )
    challenger = model({style: 0.85 * rate for style, rate in recall.items()}, rng)
    judged = {style for style, rate in recall.items() if rng.binomial(3, rate) / 3 >= RULES.min_judge_recall}
    trial, _ = score_candidates(challenger, None, judged, PHOTOS, BUDGET)
    assert len(trial.sample) < len(judged)
    assert decide(trial, None, judged, RULES).passed


def test_textures_have_a_content_floor_of_their_own():
    def reasons(contents, rules=RULES):
        painter = Candidate(list(contents), lambda style, items: [Judgement(style, contents[style])] * len(items))
        decision = decide(
            *score_candidates(painter, None, contents, PHOTOS, BUDGET), contents, rules, {"banded", "dotted"}
        )
        return [] if decision.passed else decision.reasons

    assert reasons({"Monet": 0.45, "banded": 0.32, "dotted": 0.32}) == []
    assert reasons({"banded": 0.32, "dotted": 0.32}) == []
    assert reasons({"Monet": 0.9, "banded": 0.2}) == ["Texture content is 0.20, below gate.min_texture_content (0.3)."]
    assert reasons({"Monet": 0.35, "banded": 0.9}) == ["Content is 0.35, below gate.min_content (0.4)."]
    assert reasons({"Monet": 0.9, "banded": 0.2}, RELEASED) == []
    assert reasons({"banded": 0.32, "dotted": 0.32}, RELEASED) == ["Content is 0.32, below gate.min_content (0.4)."]


@pytest.mark.parametrize(
    ("small", "large", "reason"),
    [
        (("own", "own"), ("own", "own"), None),
        (("own", "other"), ("own", "other"), "Brushwork is 0.00, below gate.min_brushwork (0.15)."),
        (("own", "own"), ("own", "other"), "Large brushwork is 0.00, below gate.min_brushwork (0.15)."),
        (("own", "own"), ("other", "own"), "Large deception is 0.00, below gate.min_deception (0.3)."),
        (("own", None), ("own", None), None),  # by the judge of an earlier release
    ],
)
def test_a_colour_filter_is_refused_and_so_is_a_model_that_fails_only_on_large_photos(small, large, reason):
    def score(style, items):
        said = {"own": style, "other": "(photo)", None: None}
        answers = [large if item % 2 else small for item in items]
        return [
            Judgement(said[in_colour], 0.6, said[in_grey], item % 2 == 1)
            for item, (in_colour, in_grey) in zip(items, answers, strict=True)
        ]

    judged = names(8)
    decision = decide(*score_candidates(Candidate(judged, score), None, judged, PHOTOS, BUDGET), judged, OPEN_RULES)
    assert (None if decision.passed else decision.reasons[0]) == reason


def prompted(text, painting=1.0, prompts=8, content=0.6):
    """Each share is one number, or one for each picture."""
    shape = (prompts, 4)
    shares = {"text": text, "painting": painting}
    sets = {kind: Recognition(np.zeros(shape) + share, np.full(shape, content)) for kind, share in shares.items()}
    return PromptScores(True, sets)


@pytest.mark.parametrize("count", [2, 8, 50])
def test_a_floor_of_recognition_means_the_same_for_any_number_of_prompts(count):
    rules = RULES.model_copy(update={"min_text_recognition": 0.3})
    for way, passes in ((0, False), (0.29, False), (0.3, True)):
        trial = prompted(1 / count + way * (1 - 1 / count), prompts=count)
        assert prompt_gate.decide(PASSED, trial, None, rules).passed == passes


def test_a_model_that_lost_free_text_or_paintings_is_refused_with_the_figures():
    def reason(challenger, champion=None):
        decision = prompt_gate.decide(PASSED, challenger, champion, RULES)
        assert not decision.passed
        return " ".join(decision.reasons)

    assert "free prompts, 0.12 are recognised; chance is 0.12, and gate.min_text_recognition" in reason(prompted(1 / 8))
    assert "gate.min_painting_recognition" in reason(prompted(1, 1 / 8))
    assert "Content under free prompts is 0.05" in reason(prompted(1, content=0.05))
    assert "from the champion's 1.00 to 0.50, more of a drop" in reason(prompted([1, 0, 1, 0]), prompted(1))
    assert "takes no free text" in reason(PromptScores(False, {}), prompted(1))


def test_recognition_neither_excuses_nor_changes_other_decisions():
    closed, refused = PromptScores(False, {}), Decision(False, ["Content is 0.10."], {}, {}, [])
    assert prompt_gate.decide(PASSED, closed, closed, RULES) == PASSED
    assert prompt_gate.decide(PASSED, closed, prompted(1), RELEASED) == PASSED
    assert prompt_gate.decide(PASSED, prompted(0, content=0), prompted(1), RELEASED) == PASSED
    assert prompt_gate.decide(PASSED, prompted(1), closed, RULES).passed
    decision = prompt_gate.decide(refused, prompted(1), None, RULES)
    assert (decision.passed, decision.reasons) == (False, refused.reasons)


def test_a_drop_in_recognition_blocks_and_luck_seldom_does(rng):
    def drawn(mean):
        """A model is good at some prompts and bad at others, so one prompt's pictures are not independent."""
        return rng.random((8, 4)) < rng.beta(3 * mean, 3 * (1 - mean), (8, 1))

    def blocked(ours, theirs):
        rules = RULES.model_copy(update={"min_text_recognition": 0})
        pairs = ((prompted(drawn(ours)), prompted(drawn(theirs))) for _ in range(150))
        return np.mean([not prompt_gate.decide(PASSED, *pair, rules).passed for pair in pairs])

    assert blocked(0.7, 0.7) < 0.06
    assert blocked(0.3, 0.85) > 0.8


@pytest.mark.parametrize("floor", [0.1, 0.3, 0.35, 0.4, 0.7])
def test_a_score_that_equals_its_floor_clears_it(rng, floor):
    challenger, rules = (
        model(dict.fromkeys(names(8), 1), rng, content=floor),
        RULES.model_copy(update={"min_content": floor}),
    )
    assert decide(*score_candidates(challenger, None, names(8), PHOTOS, BUDGET), names(8), rules).passed


def test_scoring_reports_its_progress():
    rng, seen = np.random.default_rng(0), []
    ours, theirs = (model(dict.fromkeys(names(20), 0.7), rng) for _ in range(2))
    score_candidates(ours, theirs, names(20), PHOTOS, BUDGET, progress=lambda *report: seen.append(report))
    assert seen[:40] == [(done, 64) for done in range(1, 41)]
