"""Which settings end a warm start, and which orphan a checkpoint."""

from dataclasses import replace

import pytest

from tests.support import ROOT
from txst.ops.workspace import Workspace
from txst.products import open_project
from txst.project import Project
from txst.runs.planning import plan_run
from txst.style.product import STYLE


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("gate.min_content=0.9", set()),
        ("evaluate.photos=48", {"version"}),
        ("judge.max_per_style=5", {"version"}),
        ("validate.min_photos=3", {"version"}),
        ("stage2.processes=2", {"version"}),
        ("runtime.device=cpu", {"version"}),
        ("warm_start.drift=1", {"version", "checkpoint"}),
        ("stage2.losses.content=1", {"version", "checkpoint", "warm start"}),
        ("network.code_width=64", {"version", "checkpoint", "warm start"}),
        ("stage2.open.names=8", set()),
        ("align.descriptions=[teal]", set()),
        ("align.steps=5", {"version", "checkpoint", "warm start"}),
        ("seed=1", {"version", "checkpoint", "warm start"}),
    ],
)
def test_what_a_setting_changes(blank_workspace, override, expected):
    def keys(*overrides):
        run = plan_run(open_project(blank_workspace, overrides))
        return {"version": run.identity("data").fingerprint, "checkpoint": run.checkpoint_key, "warm start": run.recipe}

    before, after = keys(), keys(override)
    assert {name for name in before if before[name] != after[name]} == expected


def test_the_default_method_ignores_the_settings_of_the_others():
    changes = ["align.steps=5", "clip.dimensions=8", "stage2.samples_per_style=4", "stage2.critic_learning_rate=1"]
    assert plan_run(open_project(Workspace(ROOT), changes)) == plan_run(open_project(Workspace(ROOT)))


def test_a_new_weights_format_ends_a_warm_start(blank_workspace):
    raised = replace(STYLE, stages=replace(STYLE.stages, weights_format=STYLE.stages.weights_format + 1))
    assert plan_run(Project(raised, blank_workspace)).recipe != plan_run(Project(STYLE, blank_workspace)).recipe
