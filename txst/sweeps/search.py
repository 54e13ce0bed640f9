"""Optuna's two decisions: which values to try next, and when to give up on a trial.

Each builds a study in memory from the trials so far, so trials that run side by side need no shared database.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from txst.sweeps.records import Plan, Trial
from txst.sweeps.space import Axis

RANDOM_TRIALS = 4  # before TPE has enough to go on
FEWEST_PEERS = 2  # that must have reached a check before a trial can be pruned at it
REDRAWS = 50

optuna.logging.set_verbosity(optuna.logging.ERROR)


def next_values(plan: Plan, number: int, others: Sequence[Trial]) -> dict[str, Any]:
    """A search starts with the current settings, if they are in its space, so that there is something to beat."""
    if plan.is_grid:
        combinations = list(product(*(axis.values for axis in plan.axes)))
        return {axis.key: value for axis, value in zip(plan.axes, combinations[number - 1], strict=True)}
    if number == 1 and all(axis.holds(plan.current.get(axis.key)) for axis in plan.axes):
        return {axis.key: plan.current.get(axis.key) for axis in plan.axes}
    space = {axis.key: _distribution(axis) for axis in plan.axes}
    seed = (plan.seed * 1000 + number) % 2**32
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    worst = min((min(trial.checks.values()) for trial in others if trial.checks), default=0) - 1
    for trial in others:
        if trial.state in ("finished", "pruned", "failed"):  # the last two show where not to look
            point = {axis.key: _encoded(axis, trial.values[axis.key]) for axis in plan.axes}
            value = trial.score.value if trial.score and trial.state == "finished" else worst
            study.add_trial(create_trial(params=point, distributions=space, value=value))
    for draw in range(REDRAWS):
        point = study.ask(space).params
        values = {axis.key: _decoded(axis, point[axis.key]) for axis in plan.axes}
        if all(values != trial.values for trial in others):
            break
        study.sampler = optuna.samplers.RandomSampler(seed=(seed * REDRAWS + draw) % 2**32)  # TPE would insist
    return values


def should_prune(trial: Trial, others: Sequence[Trial]) -> bool:
    """Whether its best score so far is below the median of the others' at its latest check."""
    pruner = optuna.pruners.MedianPruner(n_startup_trials=0, n_min_trials=FEWEST_PEERS)
    study = optuna.create_study(direction="maximize", pruner=pruner)
    for other in others:  # the pruner reads only complete trials, and on a cluster most are still running
        study.add_trial(create_trial(value=0, intermediate_values=other.checks))
    return pruner.prune(study, create_trial(state=TrialState.RUNNING, intermediate_values=trial.checks))


def _distribution(axis: Axis) -> BaseDistribution:
    if not axis.is_range:
        return CategoricalDistribution(range(len(axis.values)))  # by place, because Optuna takes no list as a choice
    (low, high), is_whole = axis.values, all(isinstance(end, int) for end in axis.values)
    return (IntDistribution if is_whole else FloatDistribution)(low, high, log=axis.is_log)


def _encoded(axis: Axis, value: Any) -> Any:
    return value if axis.is_range else axis.values.index(value)


def _decoded(axis: Axis, value: Any) -> Any:
    """A float keeps four digits, which is what a person would write in params.yaml."""
    if not axis.is_range:
        return axis.values[value]
    return rounded if isinstance(value, float) and axis.holds(rounded := float(f"{value:.4g}")) else value
