"""From DVC's graph to a Kubeflow pipeline: a task for each stage, then `register` and `promote`."""

from contextlib import nullcontext
from typing import Any

from kfp import dsl
from kfp.dsl.base_component import BaseComponent

from components.tasks import dvc_stage, join, notify, promote, register, resolve
from txst.ops.dvc.graph import Graph, direct_needs
from txst.ops.kubeflow.compiling import Target

MAX_INPUTS = 4  # of `dvc_stage` and `join`


def assemble(name: str, graph: Graph, until: str | None, target: Target | None) -> BaseComponent:
    """With no `target`, the tasks share this machine's workspace."""

    def prepared(task: Any, title: str) -> Any:
        if target:
            target.configure(task, title)
        # Kubeflow's cache is keyed only by arguments, so it is off. DVC decides from data, settings and code.
        return task.set_display_name(title).set_caching_options(False)

    def as_inputs(locks: list[Any], most: int = MAX_INPUTS) -> dict[str, Any]:
        """A component's inputs are fixed, so more locks than it takes are joined first."""
        while len(locks) > most:
            joined = prepared(join(**as_inputs(locks[:MAX_INPUTS])), "join").outputs["lock"]
            locks = [*locks[MAX_INPUTS:], joined]
        return {f"after_{place}": lock for place, lock in enumerate(locks, start=1)}

    def add_tasks(run: Any) -> None:
        locks: dict[str, Any] = {}
        for stage, needs in direct_needs(graph).items():
            after = as_inputs([locks[need] for need in needs])
            locks[stage] = prepared(dvc_stage(run=run, stage=stage, **after), stage).outputs["lock"]
        if until in (None, "register", "promote"):
            # Every stage must pass first, a team's own included.
            last = [lock for stage, lock in locks.items() if not any(stage in needs for needs in graph.values())]
            (lock,) = as_inputs(last, most=1).values()
            version = prepared(register(run=run, lock=lock), "register").output
            if until != "register":
                prepared(promote(run=run, lock=lock, version=version), "promote")

    if target is None:

        @dsl.pipeline(name=name)
        def here() -> None:
            add_tasks("")

        return here

    registry, run_id, announces = target.params.registry, dsl.PIPELINE_JOB_ID_PLACEHOLDER, target.params.cluster.webhook

    @dsl.pipeline(name=name)
    def on_a_cluster(
        repository: str = target.repository,
        revision: str = registry.branch,
        overrides: list = [],  # noqa: B006
        from_scratch: bool = False,
    ) -> None:
        """Train, evaluate, register and promote. Only what is stale runs.

        Args:
            repository: The workspace's git address.
            revision: A branch, a tag or a whole commit hash.
            overrides: Settings for this run alone, each as KEY=VALUE.
            from_scratch: Do not continue from the champion.
        """
        source = {"repository": repository, "revision": revision, "run_id": run_id}
        last = prepared(notify(**source, model=registry.model), "notify") if announces else None
        with dsl.ExitHandler(last) if last else nullcontext():
            asked = {"release_branch": registry.branch, "overrides": overrides, "from_scratch": from_scratch}
            add_tasks(prepared(resolve(**source, **asked), "resolve").output)

    return on_a_cluster
