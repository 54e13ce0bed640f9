"""What a sweep accepts, what its trials share, and Optuna's decisions."""

import re
from statistics import median

import pytest

from tests.support import edit_settings
from txst.dubbing.product import DUBBING
from txst.errors import UserError
from txst.project import Project
from txst.style.product import STYLE
from txst.sweeps.planning import plan_sweep
from txst.sweeps.records import Plan, Score, Trial, ranked
from txst.sweeps.search import next_values, should_prune
from txst.sweeps.space import parse_axis


def trial(number, values=None, value=None, state="finished", faults=(), checks=None):
    score = None if value is None else Score(value=value, faults=faults)
    return Trial(number=number, run_id="", values=values or {}, state=state, score=score, checks=checks or {})


def searched(options, count, objective, seed=0):
    plan, trials = Plan(axes=list(map(parse_axis, options)), trials=count, is_grid=False, seed=seed), []
    for number in range(1, count + 1):
        values = next_values(plan, number, trials)
        trials.append(trial(number, values, objective(values)))
    return [each.values for each in trials]


@pytest.mark.parametrize(
    ("options", "trials", "cause"),
    [
        (["stage2.step=1,2"], None, "Did you mean stage2.steps?"),
        (["stage2.steps=10,0"], None, "stage2.steps: Input should be greater than 0"),
        (["stage2.steps=0.5..9"], 3, "stage2.steps: Input should be a valid integer"),
        (["stage2.steps=10,10"], None, "each value once"),
        (["stage2.steps=[10,20"], None, "not plain YAML"),
        (["stage2.steps"], None, "--set takes KEY=A,B,C"),
        (["stage2.steps=10"], None, "nothing to sweep"),
        (["seed=1,2", "seed=3"], None, "twice"),
        (["seed=9..1"], 3, "from a lower number"),
        (["seed=0..9:log"], 3, "above 0"),
        (["seed=0..9"], None, "--trials"),
        (["seed=0..1000"], 10**9, "at most 100"),
        (["crops.size=48,96", "crops.photo_side=288,64"], None, "size is larger than photo_side"),
        (["curate.test_share=0.1,0.2"], None, "changes how trials are scored"),
        (["gate.min_content=0,0.4"], None, "changes how trials are scored"),
        (["profile=open,compact"], None, "changes how trials are scored"),
        (["warm_start.drift=1,2"], None, "does not change a training"),
        (["stage2.open.names=2,4"], None, "does not change a training"),  # the compact method ignores it
        (["seed=1,2", "curate.validation_share=0"], None, "sets curate.validation_share itself"),
        (["seed=1,2", "stage2.nodes=2"], None, "one node"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_work(blank_workspace, options, trials, cause):
    with pytest.raises(UserError, match=re.escape(cause)):
        plan_sweep(Project(STYLE, blank_workspace), options, trials)


def test_a_product_without_sweeps_says_so(blank_dubbing_workspace):
    with pytest.raises(UserError, match="has no sweeps"):
        plan_sweep(Project(DUBBING, blank_dubbing_workspace), ["seed=1,2"], None)


@pytest.mark.parametrize(
    ("option", "own"),
    [
        ("stage2.losses.content=1,2", {"stage2"}),
        ("stage1.steps=1,2", {"stage1", "stage2"}),
        ("stage2.texture_scale=0.5,1", {"align", "stage2"}),
        ("budget=1,4", {"align", "stage1", "stage2"}),  # through the crop's size
    ],
)
def test_trials_share_every_stage_that_no_swept_setting_reaches(blank_workspace, option, own):
    _, stages = plan_sweep(Project(STYLE, blank_workspace), [option, "stage1.batch=4"], None)
    assert (stages.own[0], set(stages.own[1:]), stages.own[-1]) == ("settings", own, "stage2")
    everything = {"settings", "curate", "validate", "parent", "align", "stage1", "judge", "stage2"}
    assert {name.partition("@")[0] for name in stages.shared} == everything - own


def test_a_range_has_the_type_of_its_setting_and_a_search_starts_from_the_current_values(workspace):
    edit_settings(workspace.params, {"stage2.losses.content": 3, "stage2.steps": 50})
    plan, _ = plan_sweep(Project(STYLE, workspace), ["stage2.losses.content=1..20:log", "stage2.steps=10..99"], 5)
    first = next_values(plan, 1, [])
    assert first == {"stage2.losses.content": 3, "stage2.steps": 50}
    content, steps = next_values(plan, 2, [trial(1, first, 0)]).values()
    assert 1 < content < 20 and content != round(content) and isinstance(steps, int) and 10 <= steps <= 99


def test_lists_are_a_grid_of_every_combination(blank_workspace):
    options = ["network.blocks=[2,1,1,0],[1,1,1,1]", "stage2.muon_learning_rate=null,1e-3"]
    plan, _ = plan_sweep(Project(STYLE, blank_workspace), options, 9)
    assert [tuple(next_values(plan, number + 1, []).values()) for number in range(plan.trials)] == [
        ([2, 1, 1, 0], None),
        ([2, 1, 1, 0], 0.001),
        ([1, 1, 1, 1], None),
        ([1, 1, 1, 1], 0.001),
    ]


def test_the_search_closes_in_on_the_best_value():
    """Uniform draws would be at a median distance of 0.3."""
    late = [v["x"] for seed in range(3) for v in searched(["x=0..1.0"], 20, lambda v: -abs(v["x"] - 0.8), seed)[10:]]
    assert median(abs(x - 0.8) for x in late) < 0.1


def test_a_search_among_few_choices_repeats_none():
    tried = searched(["a=1,2,3", "b=[1],[2],[3]"], 8, lambda values: values["a"])
    assert len(set(map(str, tried))) == 8


def test_a_trial_is_pruned_only_below_the_median_of_enough_others():
    others = [trial(1, checks={33: 0.2, 67: 0.9}), trial(2, state="running", checks={33: 0.6})]
    assert should_prune(trial(3, checks={33: 0.3}), others)
    assert not should_prune(trial(3, checks={33: 0.5}), others)
    assert not should_prune(trial(3, checks={33: 0.1}), others[:1])
    assert not should_prune(trial(3, checks={33: 0.5, 67: 0.5}), others)


def test_neither_a_refused_nor_an_unfinished_trial_outranks_one_that_passes():
    trials = [trial(1, value=9, state="pruned"), trial(2, value=5, faults=["gate.floor"]), trial(3, value=1)]
    assert [each.number for each in ranked([trial(4, state="failed"), *trials])] == [3, 2, 1, 4]
