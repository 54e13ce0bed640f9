"""The stages `settings` and `parent`, which look outside DVC's graph and pin what they find; and the dry run."""

import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from pydantic import ValidationError

from txst.ops import checksums, events
from txst.ops.dvc import graph
from txst.ops.dvc.versioning import data_hash
from txst.ops.dvc.working_copy import unversioned_files
from txst.ops.mlflow.lineage import Version
from txst.ops.workspace import Workspace
from txst.ops.workspace.config import PipelineParams
from txst.ops.workspace.request import RunRequest
from txst.ops.workspace.yaml_files import flatten, write_yaml
from txst.runs.code_hashes import function_hash
from txst.ops.dvc.identity import choose_parent, same_as
from txst.runs.warm_start import lost_since
from txst.ops.dvc.pinned import PinnedRun, pinned_identity, pinned_parent
from txst.product import Product
from txst.support.records import digest
from txst.version import VERSION

if TYPE_CHECKING:
    from txst.ops.mlflow.registry import Registry

# Training stages use these to report, store and launch. None of them changes the weights.
_NON_WEIGHT_MODULES = (
    *("txst.ops", "txst.pipeline", "txst.errors", "txst.support.files", "txst.support.pages", "txst.support.progress", "txst.support.records"),
    *("txst.trainer.checkpoints", "txst.trainer.curves", "txst.trainer.launch"),
)
# The batch is global, so these change only where the arithmetic is done.
_PLACEMENT_KEYS = (".processes", ".nodes", "runtime.device", "runtime.compile")


def plan_run(product: Product) -> PinnedRun:
    recipe = _recipe(product, product.params)
    return PinnedRun(
        params=product.params.model_dump(mode="json", by_alias=True),
        code={stage.__name__: function_hash(stage, product.advisory_modules) for stage in product.stages},
        recipe=recipe,
        checkpoint_key=digest([recipe, _selected(product.params, product.warm_start_settings)]),
        team_sections=product.team_sections,
    )


def pin_settings(product: Product) -> None:
    write_yaml(product.workspace.run_params, plan_run(product).content)


def pin_parent(product: Product) -> None:
    identity, from_scratch = pinned_identity(product.workspace), RunRequest.current().from_scratch
    number, why = choose_parent(identity, _comparable_versions(product), from_scratch, partial(_unfit, product))
    if number is not None:
        from txst.versions import integrity

        if repaired := integrity.repair(product, product.registry.version(number)):
            why += f"; repaired version {number}: {checksums.describe(repaired)}"
    write_parent(product.workspace, product.registry, number)
    events.emit("note", text=f"continues from version {number}: {why}" if number else f"from scratch: {why}")


def write_parent(workspace: Workspace, registry: "Registry", number: int | None) -> None:
    shutil.rmtree(workspace.parent, ignore_errors=True)
    workspace.parent.mkdir(parents=True)
    if number is not None:
        from txst.versions.integrity import version_files

        with version_files(registry) as files:
            shutil.copytree(files.download(registry.version(number)), workspace.parent / "model")
    (workspace.parent / "parent.json").write_text(json.dumps({"version": number}))


def dry_run(product: Product, request: RunRequest) -> dict[str, list[str]]:
    """Each stage that would run, and why. Changes nothing."""
    workspace, run, versions = product.workspace, plan_run(product), _comparable_versions(product)
    stages = graph.read_graph(workspace)
    identity = run.identity("edited by hand" if unversioned_files(workspace) else data_hash(workspace))
    unfit = partial(_unfit, product)
    parent, why = choose_parent(identity, versions, request.from_scratch, unfit) if "parent" in stages else (None, "")
    stages = stages if request.releases else graph.until(stages, request.until or "")
    reasons = graph.staleness(workspace, stages, run.content, ["parent"] if parent != pinned_parent(workspace) else [])
    if why and (last := product.training_stages[-1]) in reasons:
        reasons[last].append(f"it continues from version {parent}, as {why}" if parent else f"from scratch, as {why}")
    registered = [v for v in same_as(identity, versions) if v.lineage and v.lineage.parent == parent]
    if request.releases and not registered:
        reasons["register"] = ["no version has this data, these settings and this code"]
    if request.releases and not (registered and registered[0].verdict):
        reasons["promote"] = ["the gate has not decided on this version"]
    return reasons


def _unfit(product: Product, champion: Version) -> str | None:
    if why := product.registry.refusal(champion):
        return f"the champion {why}"
    loss = champion.lineage and lost_since(product, champion.lineage)
    return f"since the champion's training, {loss}" if loss else None


def _recipe(product: Product, params: PipelineParams) -> str:
    ignored = (*_NON_WEIGHT_MODULES, *product.non_weight_modules, *product.advisory_modules)
    code = [function_hash(stage, ignored) for stage in product.stages if stage.__name__ in product.training_stages]
    return digest([_selected(params, product.weight_settings), code])


def _selected(params: PipelineParams, sections: Sequence[str]) -> dict[str, object]:
    settings = flatten(params.model_dump(mode="json", by_alias=True)).items()
    return {
        key: value for key, value in settings if key.split(".")[0] in sections and not key.endswith(_PLACEMENT_KEYS)
    }


def _comparable_versions(product: Product) -> list[Version]:
    """The registry's versions, with the recipe of each that another release made worked out again under this one.

    Every release can continue from earlier releases' weights, so between releases only the settings are compared.
    """
    versions, current = product.registry.versions(), product.params.model_dump(mode="json", by_alias=True)
    for place, version in enumerate(versions):
        if (lineage := version.lineage) and lineage.release != VERSION:
            stored = {key: value for key, value in lineage.settings.items() if key in product.weight_settings}
            with suppress(ValidationError):  # settings that this release cannot take are not the same recipe
                params = type(product.params).model_validate(current | stored)  # which fills in newer keys' defaults
                updated = lineage.model_copy(update={"recipe": _recipe(product, params)})
                versions[place] = replace(version, lineage=updated)
    return versions
