"""Release 0.1's functions whose arguments have changed, or that a library has replaced."""

from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from txst.ops.workspace import Workspace
from txst.ops.workspace.config import PipelineParams
from txst.pipeline import collections, doctor, planning
from txst.pipeline import scaffold as scaffolding
from txst.pipeline.pinned import PinnedRun
from txst.products import DEFAULT, product_named, product_of


def _taking_a_workspace(function: Callable[..., Any], *, pinned: bool = False) -> Callable[..., Any]:
    """`function` now takes a product, where it took a workspace and perhaps its params and registry."""

    def adapted(workspace: Workspace, *arguments: Any, **options: Any) -> Any:
        from txst.ops.mlflow.registry import Registry

        product, rest = product_of(workspace, pinned=pinned), list(arguments)
        for attribute, kind in (("params", PipelineParams), ("registry", Registry)):
            if rest and isinstance(rest[0], kind):
                setattr(product, attribute, rest.pop(0))
        return function(product, *rest, **options)

    return adapted


def _later(name: str) -> Callable[..., Any]:
    """Importing the release code loads MLflow, which the other functions here do without."""
    module, _, function = name.partition(":")
    return lambda *arguments, **options: getattr(import_module(module), function)(*arguments, **options)


indexes = _taking_a_workspace(collections.indexes)
add = _taking_a_workspace(collections.add)
remove = _taking_a_workspace(collections.remove)
run_checks = _taking_a_workspace(doctor.run_checks)
pin_settings = _taking_a_workspace(planning.pin_settings)
pin_parent = _taking_a_workspace(planning.pin_parent, pinned=True)
pinned_params = _taking_a_workspace(lambda product: product.params, pinned=True)
registry_of = _taking_a_workspace(lambda product: product.registry)
register = _taking_a_workspace(_later("txst.pipeline.registration:register"))
promote = _taking_a_workspace(_later("txst.pipeline.release:promote"))
run_gate = _taking_a_workspace(_later("txst.pipeline.release:run_gate"))
is_decided = _taking_a_workspace(_later("txst.pipeline.release:is_decided"))
reproduce = _taking_a_workspace(_later("txst.pipeline.reproduction:reproduce"))


def require_working(registry: Any, params: Any, version: Any) -> None:
    _taking_a_workspace(_later("txst.pipeline.release:require_working"))(registry.workspace, params, registry, version)


def init(root: Path, profile: str, *, sample: bool, pipeline: str = DEFAULT) -> Workspace:
    return scaffolding.init(root, product_named(pipeline), profile, sample=sample)


def scaffold(root: Path, settings: dict[str, Any]) -> Workspace:
    return scaffolding.scaffold(root, product_named(settings.get("pipeline", DEFAULT)), settings)


def read_params(workspace: Workspace, overrides: Sequence[str] = ()) -> Any:
    return product_of(workspace, overrides).params


def run_settings(workspace: Workspace, overrides: Sequence[str]) -> dict[str, Any]:
    return planning.plan_run(product_of(workspace, overrides)).content


def dry_run(workspace: Workspace, request: Any) -> dict[str, list[str]]:
    return planning.dry_run(product_of(workspace, request.overrides), request)


def recipe_of(settings: dict[str, Any]) -> dict[str, Any]:
    return PinnedRun(settings, settings.get("code", {}), "", "").versioned


def at_most(successes: int, tries: int, chance: float) -> float:
    from scipy.stats import binom

    return float(binom.cdf(successes, tries, chance))
