"""Which settings end a warm start, and which orphan a checkpoint."""

import pytest

from txst.runs.planning import plan_run
from txst.products import product_of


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
        ("seed=1", {"version", "checkpoint", "warm start"}),
    ],
)
def test_what_a_setting_changes(blank_workspace, override, expected):
    def keys(*overrides):
        run = plan_run(product_of(blank_workspace, overrides))
        return {"version": run.identity("data").fingerprint, "checkpoint": run.checkpoint_key, "warm start": run.recipe}

    before, after = keys(), keys(override)
    assert {name for name in before if before[name] != after[name]} == expected
