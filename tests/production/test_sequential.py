"""The canary's decision, as a pure function."""

from dataclasses import replace

import numpy as np
import pytest

from txst.ops.workspace.config import CanaryRules
from txst.production.sequential import SECONDS, Rate, Side, decide, surely_exceeds

RULES = CanaryRules()


def side(requests=5000, errors=0, bad=200, ratings=1000, seconds=0.3, slowdown=1.0):
    times = seconds * np.random.default_rng(0).lognormal(0, 0.3, requests)
    slow = [Rate(int((times > slowdown * limit).sum()), requests) for limit in SECONDS]
    return Side(Rate(errors, requests), Rate(bad, ratings), slow)


@pytest.mark.parametrize(
    ("canary", "action", "measure"),
    [
        ({}, "promote", ""),
        ({"seconds": 0.4}, "promote", ""),
        ({"bad": 50}, "promote", ""),
        ({"requests": 100}, "wait", "Errors"),
        ({"ratings": 20, "bad": 4}, "wait", "Ratings"),
        ({"requests": 0, "ratings": 0, "bad": 0}, "wait", "Errors"),
        ({"requests": 20, "errors": 4}, "end", "Errors"),
        ({"requests": 200, "seconds": 0.7}, "end", "Latency"),
        ({"bad": 350}, "end", "Ratings"),
        ({"bad": 1000}, "end", "Ratings"),
    ],
)
def test_each_measure_can_end_a_canary_or_keep_it_waiting(canary, action, measure):
    decision = decide(side(**canary, slowdown=RULES.max_slowdown), side(), RULES)
    assert (decision.action, decision.reasons[0].startswith(measure)) == (action, True)


def test_a_team_without_ratings_opts_out_by_name():
    unrated = [replace(side(slowdown=slowdown), bad_ratings=Rate(0, 0)) for slowdown in (1.5, 1)]
    assert [decide(*unrated, rules).action for rules in (RULES, CanaryRules(max_rating_drop=None))] == [
        "wait",
        "promote",
    ]


def test_looking_after_every_rating_keeps_the_risk_that_a_z_test_loses():
    rng, counts, ours, z_test = np.random.default_rng(0), np.arange(1, 1001), 0, 0
    for _ in range(200):
        first, second = (rng.random((2, 1000)) < 0.2).cumsum(1)
        z = (first - second) / np.sqrt(2 * 0.2 * 0.8 * counts)
        looks = np.flatnonzero(z > 1.645)  # the others have less evidence
        z_test += len(looks) > 0
        ours += any(surely_exceeds(Rate(first[n], n + 1), Rate(second[n], n + 1), 0, 0.05) for n in looks)
    assert ours < 10 and z_test > 60
