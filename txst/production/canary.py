"""Starting, promoting and ending a canary."""

from txst.ops.mlflow.registry import Registry
from txst.ops.mlflow.servable import canary_of


def canary_share(registry: Registry) -> float | None:
    """The share of callers that the version with the alias `canary` gets. None if there is no canary."""
    model = registry.model()
    return canary.share if model and (canary := canary_of(model)) else None
