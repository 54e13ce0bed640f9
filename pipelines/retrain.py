"""From folders of paintings and photos to a promoted model."""

from kfp.dsl.base_component import BaseComponent

from components.assembly import assemble
from txst.tasks import Graph, Target


def build(graph: Graph, until: str | None = None, target: Target | None = None) -> BaseComponent:
    """`graph` maps each DVC stage to those it needs, upstream first."""
    checks = [stage for stage in graph if stage.startswith("validate")]
    # Nothing trains until all the data has passed, though DVC ties stage1 to the photos alone.
    waiting = {stage: [*needs, *checks] if set(checks) & set(needs) else needs for stage, needs in graph.items()}
    return assemble("txst-retrain", waiting, until, target)
