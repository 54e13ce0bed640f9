"""From DVC's graph to a Kubeflow pipeline: a task for each stage, then `register` and `promote`."""

from contextlib import nullcontext
from typing import Any

from kfp import dsl
from kfp.dsl.base_component import BaseComponent

from components.tasks import component, join, notify, promote, register_model, resolve
from txst.tasks import Graph, StageCard, Target, direct_needs, input_names, stage_component

MAX_INPUTS = 4  # of `join`


def prepared(task: Any, title: str, target: Target | None, pod: str | None = None) -> Any:
    """`pod` is the stage whose resources it gets, if that is not its title."""
    if target:
        target.configure(task, pod or title)
    # Kubeflow's cache is keyed only by arguments, so it is off. DVC decides from data, settings and code.
    return task.set_display_name(title).set_caching_options(False)


def card_of(stage: str, target: Target | None) -> StageCard:
    return (target.cards.get(stage) if target else None) or StageCard()


def add_stages(graph: Graph, run: Any, target: Target | None) -> dict[str, Any]:
    """Adds a task for each stage, and returns the artifact that carries each one's lock."""
    cards, made = {stage: card_of(stage, target) for stage in graph}, dict[str, Any]()
    for stage, direct in direct_needs(graph).items():
        # Every data set and model that it reads is an input too, so that the lineage shows them.
        typed = [need for need in graph[stage] if cards[need].carrier[1] != "Artifact"]
        needs = {need: cards[need] for need in sorted({*direct, *typed})}
        inputs = {parameter: made[need] for need, parameter in input_names(needs).items()}
        task = stage_component(stage, needs, cards[stage], component)(run=run, **inputs)
        made[stage] = prepared(task, stage, target).outputs[cards[stage].carrier[0]]
    return made


def joined(graph: Graph, made: dict[str, Any], target: Target | None) -> Any:
    """One lock, which is there when every stage has passed, a team's own included."""
    locks = [lock for stage, lock in made.items() if not any(stage in needs for needs in graph.values())]
    while len(locks) > 1:
        inputs = {f"after_{place}": lock for place, lock in enumerate(locks[:MAX_INPUTS], start=1)}
        locks = [*locks[MAX_INPUTS:], prepared(join(**inputs), "join", target).outputs["lock"]]
    return locks[0]


def assemble(name: str, graph: Graph, until: str | None, target: Target | None) -> BaseComponent:
    """With no `target`, the tasks share this machine's workspace, and pass nothing but locks."""

    def add_tasks(run: Any) -> None:
        made = add_stages(graph, run, target)
        if until in (None, "register", "promote"):
            lock = joined(graph, made, target)
            models = [made[stage] for stage in made if card_of(stage, target).carrier[1] == "Model"]
            trained = {"trained": models[-1]} if models else {}
            outputs = prepared(register_model(run=run, lock=lock, **trained), "register", target).outputs
            if until != "register":
                task = promote(run=run, lock=lock, version=outputs["Output"], model=outputs["model"])
                prepared(task, "promote", target)

    if target is None:

        @dsl.pipeline(name=name)
        def here() -> None:
            add_tasks("")

        return here

    registry, run_id, announces = target.params.registry, dsl.PIPELINE_JOB_ID_PLACEHOLDER, target.params.cluster.webhook
    leaves_jobs = any(map(target.uses_train_job, graph))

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
        duties = {"announces": announces, "train_jobs_in": target.params.cluster.namespace if leaves_jobs else ""}
        last = None
        if any(duties.values()):
            last = prepared(notify(**source, model=registry.model, **duties), "notify", target)
        with dsl.ExitHandler(last) if last else nullcontext():
            asked = {"release_branch": registry.branch, "overrides": overrides, "from_scratch": from_scratch}
            add_tasks(prepared(resolve(**source, **asked), "resolve", target).output)

    return on_a_cluster
