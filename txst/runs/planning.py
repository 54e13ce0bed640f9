"""The stage `settings`, which pins a run's params and code hashes for DVC; and the dry run."""

from txst.errors import UserError
from txst.ops.dvc import graph
from txst.ops.dvc.pinned import PinnedRun, pinned_parent
from txst.ops.dvc.versioning import data_hash
from txst.ops.dvc.working_copy import unversioned_files
from txst.ops.workspace.request import RunRequest
from txst.ops.workspace.settings import settings_of
from txst.ops.workspace.yaml_files import write_yaml
from txst.project import Project
from txst.runs.code_hashes import function_hash
from txst.runs.warm_start import parent_for, training_config_hash
from txst.support.records import digest


def plan_run(project: Project) -> PinnedRun:
    stages, values = project.product.stages, project.params.pinned_values()
    recipe = training_config_hash(project.params, stages.weights_format)
    return PinnedRun(
        params=values,
        code={stage.__name__: function_hash(stage, stages.advisory_modules) for stage in stages.functions},
        recipe=recipe,
        checkpoint_key=digest([recipe, values.get("warm_start")]),
        team_sections=project.team_sections,
    )


def pin_settings(project: Project) -> None:
    if (sweeping := project.product.sweeping) and not RunRequest.current().sweep:
        for entry in settings_of(project.params):
            if entry.key in sweeping.settings and entry.value != entry.default:
                raise UserError(
                    f"{entry.key} would replace the gate's test set, so only a sweep sets it. Leave it out."
                )
    write_yaml(project.workspace.run_params, plan_run(project).content)


def dry_run(project: Project, request: RunRequest) -> dict[str, list[str]]:
    """Each stage that would run, and why. Changes nothing."""
    workspace, run = project.workspace, plan_run(project)
    stages = graph.read_graph(workspace)
    data = "edited by hand" if unversioned_files(workspace) else data_hash(workspace)
    parent, why = parent_for(project, run, data, request.from_scratch) if "parent" in stages else (None, "")
    stages = graph.until(stages, request.until)
    reasons = graph.staleness(workspace, stages, run.content, ["parent"] if parent != pinned_parent(workspace) else [])
    if why and (last := project.product.stages.training[-1]) in reasons:
        reasons[last].append(f"it continues from version {parent}, as {why}" if parent else f"from scratch, as {why}")
    if request.until not in graph.AFTER_ALL_STAGES:
        return reasons
    same = run.identity(data).registered_among(project.registry.versions())
    registered = [version for version in same if version.lineage and version.lineage.parent == parent]
    if not registered:
        reasons["register"] = ["no version has this data, these settings and this code"]
    if not (registered and registered[0].verdict):
        reasons["promote"] = ["the gate has not decided on this version"]
    return reasons
