"""From the options of `txst sweep` to a checked plan, and to the stages that its trials share."""

import math
from collections.abc import Mapping, Sequence, Set
from itertools import product
from pathlib import Path
from typing import Any

from txst.errors import UserError
from txst.ops.dvc import graph, versioning
from txst.ops.workspace.config import PipelineParams
from txst.ops.workspace.request import SweepRequest
from txst.ops.workspace.settings import settings_of
from txst.ops.workspace.yaml_files import flatten
from txst.project import Project
from txst.runs.warm_start import training_config_hash
from txst.sweeps.records import Plan
from txst.sweeps.space import Axis, as_overrides, parse_axis

MAX_TRIALS = 100


def plan_sweep(
    project: Project, options: Sequence[str], trials: int | None, *, prunes: bool = True
) -> tuple[Plan, SweepRequest]:
    """Refuses any key or value that a trial could not use. It changes nothing."""
    if not (sweeping := project.product.sweeping):
        raise UserError(f"The {project.product.name} pipeline has no sweeps. Compare runs of `txst run --set` instead.")
    given = [parse_axis(option) for option in options]
    for place, axis in enumerate(given):
        if axis.key in (other.key for other in given[:place]):
            raise UserError(f"--set names {axis.key} twice. List its values in one: {axis.key}=A,B,C")
        if axis.key in sweeping.settings:
            raise UserError(f"A sweep sets {axis.key} itself. Leave it out.")
    fixed = {axis.key: axis.values[0] for axis in given if len(axis.values) == 1}
    if not (axes := [axis for axis in given if len(axis.values) > 1]):
        raise UserError("There is nothing to sweep. Give a setting several values: --set KEY=A,B,C or KEY=LOW..HIGH")

    def params_with(values: Mapping[str, Any]) -> PipelineParams:
        params = Project(project.product, project.workspace, as_overrides(fixed | dict(values))).params
        for stage in project.product.stages.training:
            if (training := params.training(stage)) and training.nodes > 1:
                raise UserError(f"A trial trains on one node, and {stage}.nodes is above 1. Add: --set {stage}.nodes=1")
        return params

    count, is_grid = _count(axes, trials)
    base, first, changed = params_with({}), {axis.key: axis.values[0] for axis in axes}, set[str]()
    for axis in axes:
        variants = [params_with(first | {axis.key: value}) for value in axis.values]
        if axis.is_range and not all(isinstance(_values(params).get(axis.key), int) for params in variants):
            axis.values = list(map(float, axis.values))  # 1..20 is no range of whole numbers if the setting is a float
        elif axis.is_range:
            axis.values = list(map(int, axis.values))
        if moved := sorted(key for key in _changes(variants[0], variants) if key.startswith(sweeping.constant)):
            raise UserError(
                f"{moved[0]} changes how trials are scored, so they could not be compared. Give it one value."
            )
        if len({training_config_hash(params, 0) for params in variants}) == 1:
            raise UserError(
                f"{axis.key} does not change a training from scratch with these settings. Give it one value."
            )
        changed |= _changes(base, variants)
    for values in product(*(axis.values for axis in axes)) if is_grid else ():
        changed |= _changes(base, [params_with(dict(zip(first, values, strict=True)))])
    current = {key: value for key, value in _values(base).items() if key in first}
    plan = Plan(
        axes=axes,
        fixed=fixed,
        current={} if _changes(base, [params_with(current)]) else current,  # another setting may scale them
        trials=count,
        is_grid=is_grid,
        prunes=prunes,
        seed=base.seed,
        objective=sweeping.objective,
    )
    shared, own = _split_stages(project, sweeping.needs, changed)
    return plan, SweepRequest(trials=count, shared=shared, own=own)


def _count(axes: Sequence[Axis], trials: int | None) -> tuple[int, bool]:
    """The number of trials, and whether that is every combination."""
    combinations = None if any(axis.is_range for axis in axes) else math.prod(len(axis.values) for axis in axes)
    if not (counts := [count for count in (trials, combinations) if count]):
        raise UserError("A range needs a number of trials. Add one, such as --trials 10.")
    if (count := min(counts)) > MAX_TRIALS:
        raise UserError(f"That is {count:,} trials, and a sweep has at most {MAX_TRIALS}. Give fewer with --trials.")
    return count, count == combinations


def _values(params: PipelineParams) -> dict[str, Any]:
    return {entry.key: entry.value for entry in settings_of(params)}


def _changes(base: PipelineParams, variants: Sequence[PipelineParams]) -> set[str]:
    """The keys that differ as stages see them. One setting, such as a budget, may move several."""
    before = flatten(base.pinned_values())
    return {
        key for params in variants for key, value in flatten(params.pinned_values()).items() if before.get(key) != value
    }


def _split_stages(project: Project, needs: Sequence[str], changed: Set[str]) -> tuple[list[str], list[str]]:
    """The stages that no swept setting reaches, and those that each trial runs. Both are upstream first."""
    workspace, last = project.workspace, project.product.stages.training[-1]
    whole = graph.read_graph(workspace)
    wanted = {name for target in (last, *needs) for name in graph.until(whole, target)}
    own: list[str] = []
    with versioning.dvc(workspace) as repo:
        stages = versioning.stages_of(repo)
        for name in (name for name in whole if name in wanted - {last}):
            pinned = [dep for dep in stages[name].params if Path(dep.fs_path) == workspace.run_params]
            read = tuple(prefix for dep in pinned for prefix in [f"{key}." for key in dep.params] or [""])
            if any(f"{key}.".startswith(read) for key in changed) or set(whole[name]) & set(own):
                own.append(name)
    return [name for name in whole if name in wanted - {last, *own}], ["settings", *own, last]
