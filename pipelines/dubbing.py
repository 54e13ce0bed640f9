"""From a corpus of dubbing scripts to a promoted translation model."""

from kfp.dsl.base_component import BaseComponent

from components.assembly import assemble
from txst.tasks import Graph, Target


def build(graph: Graph, until: str | None = None, target: Target | None = None) -> BaseComponent:
    """`graph` maps each DVC stage to those it needs, upstream first."""
    return assemble("txst-dubbing", graph, until, target)
