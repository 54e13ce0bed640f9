"""A sweep's pipeline: the stages that its trials share, then the trials side by side, and then their ranking."""

from typing import Any

from kfp import dsl
from kfp.dsl import HTML, Artifact, Input, Output
from kfp.dsl.base_component import BaseComponent

from components.assembly import add_stages, joined, prepared
from components.tasks import component
from txst.tasks import Graph, RunRequest, Target


@component
def resolve_sweep(repository: str, revision: str, request: str, run_id: str) -> str:
    """Pin the commit that every task of this sweep works on."""
    from txst import tasks

    return tasks.resolve_sweep(repository, revision, request, run_id)


@component
def trial(run: str, number: int, lock: Input[Artifact]) -> None:
    """Choose values, train with them, and score the model on the validation split."""
    from txst import tasks

    tasks.trial(run, number, lock.path)


@component
def rank(run: str, report: Output[HTML]) -> None:
    """End the sweep, and draw its results."""
    from txst import tasks

    tasks.rank(run, report.path)


def build(graph: Graph, request: RunRequest, target: Target | None = None) -> BaseComponent:
    """A trial starts when the one `parallel` places before it has ended, and learns from all that have."""
    sweep = request.sweep
    assert sweep
    shared = {stage: needs for stage, needs in graph.items() if stage in sweep.shared}

    def add_tasks(run: Any) -> None:
        lock, trials = joined(shared, add_stages(shared, run, target), target), list[Any]()
        for number in range(1, sweep.trials + 1):
            task = prepared(trial(run=run, number=number, lock=lock), f"trial {number}", target, pod=sweep.own[-1])
            trials.append(task.after(trials[-sweep.parallel]) if number > sweep.parallel else task)
        prepared(rank(run=run), "rank", target).after(*trials[-sweep.parallel :])

    if target is None:

        @dsl.pipeline(name="txst-sweep")
        def here() -> None:
            add_tasks("")

        return here

    @dsl.pipeline(name="txst-sweep")
    def on_a_cluster(repository: str = target.repository, revision: str = target.params.registry.branch) -> None:
        """Train with several values of settings, and rank them. Nothing is registered.

        Args:
            repository: The workspace's git address.
            revision: A branch, a tag or a whole commit hash.
        """
        source = {"repository": repository, "revision": revision, "run_id": dsl.PIPELINE_JOB_ID_PLACEHOLDER}
        add_tasks(prepared(resolve_sweep(**source, request=request.model_dump_json()), "resolve", target).output)

    return on_a_cluster
