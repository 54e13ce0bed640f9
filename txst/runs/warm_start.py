"""The stage `parent`: which registered version, if any, a training continues from."""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from txst.data.corrections import CORRECTIONS_FILE, Corrections
from txst.data.erasures import surviving_data
from txst.data.index import INDEX_FILE, Index
from txst.errors import UserError
from txst.ops import checksums, events
from txst.ops.dvc import versioning
from txst.ops.dvc.objects import EMPTY, MissingObject, Objects
from txst.ops.dvc.pinned import Identity, PinnedRun
from txst.ops.dvc.snapshots import Snapshot
from txst.ops.mlflow.lineage import Lineage, Version
from txst.ops.workspace import Workspace
from txst.ops.workspace.config import PipelineParams
from txst.ops.workspace.request import RunRequest
from txst.ops.workspace.yaml_files import check, flatten
from txst.project import Project
from txst.support.records import digest

# The batch is global, so these change only where the arithmetic is done.
_PLACEMENT_KEYS = (".processes", ".nodes", "runtime.device", "runtime.compile")


def training_config_hash(params: PipelineParams, weights_format: int) -> str:
    """A training may continue from a version with the same hash. The code is not part of it."""
    shaping = {
        key: value
        for key, value in flatten(params.pinned_values()).items()
        if key.partition(".")[0] in params.weight_sections and not key.endswith(_PLACEMENT_KEYS)
    }
    return digest([shaping, weights_format])


def params_of(project: Project, lineage: Lineage) -> PipelineParams:
    """A version's settings. One that is newer than the version gets the default of the version's own format."""
    stored = {key: value for key, value in lineage.settings.items() if key != "code"}
    return check(project.product.params, project.params.pinned_values() | stored, "the version's settings")


def choose_parent(
    identity: Identity,
    training_code: Mapping[str, str],
    versions: Sequence[Version],
    unfit: Callable[[Version], str | None] = lambda _: None,
) -> tuple[int | None, str]:
    """The version that training continues from, and why. `unfit` says why a champion cannot be a parent, if so."""
    usable = {version.number: version.lineage for version in versions if version.is_usable}
    # A training that was done before keeps its parent, so that DVC finds its stages up to date.
    for number in [*(version.number for version in identity.registered_among(versions)), *sorted(usable, reverse=True)]:
        lineage = usable[number]
        if lineage is None or lineage.parent not in (None, *usable):
            continue
        has_same_inputs = (lineage.recipe, lineage.data["data"]) == (identity.recipe, identity.data)
        has_same_code = training_code.items() <= lineage.settings.get("code", {}).items()
        if (has_same_inputs and has_same_code) or lineage.fingerprint == identity.fingerprint:
            return lineage.parent, f"this repeats the training of version {number}"
    champion = next((version for version in versions if "champion" in version.aliases), None)
    if champion is None:
        return None, "there is no champion"
    if champion.withdrawn:
        return None, "the champion is withdrawn"
    if champion.lineage is None or champion.lineage.recipe != identity.recipe:
        return None, "the training's settings or the weights' format differ from the champion's"
    if why := unfit(champion):
        return None, why
    changed = "code" if champion.lineage.data["data"] == identity.data else "data"
    return champion.number, f"only the {changed} differs from the champion's training"


def parent_for(project: Project, run: PinnedRun, data: str, from_scratch: bool) -> tuple[int | None, str]:
    if from_scratch:
        return None, "--from-scratch was given"
    code = {stage: run.code[stage] for stage in project.product.stages.training}
    versions = [_with_current_config_hash(project, version) for version in project.registry.versions()]
    return choose_parent(run.identity(data), code, versions, partial(_unfit, project))


def pin_parent(project: Project) -> None:
    workspace, from_scratch = project.workspace, RunRequest.current().from_scratch
    number, why = parent_for(project, PinnedRun.read(workspace), versioning.data_hash(workspace), from_scratch)
    if number is not None:
        from txst.versions import integrity

        if repaired := integrity.repair(project, project.registry.version(number)):
            why += f"; repaired version {number}: {checksums.describe(repaired)}"
    write_parent(project, workspace, number)
    events.emit("note", text=f"continues from version {number}: {why}" if number else f"from scratch: {why}")


def write_parent(project: Project, workspace: Workspace, number: int | None) -> None:
    shutil.rmtree(workspace.parent, ignore_errors=True)
    workspace.parent.mkdir(parents=True)
    if number is not None:
        from txst.versions.integrity import version_files

        with version_files(project) as files:
            shutil.copytree(files.download(project.registry.version(number)), workspace.parent / "model")
    (workspace.parent / "parent.json").write_text(json.dumps({"version": number}))


def _with_current_config_hash(project: Project, version: Version) -> Version:
    """Recomputes the training config hash, because the stored one covers only the settings of its own release."""
    with suppress(UserError):  # settings that this release rejects are a different config
        if lineage := version.lineage:
            recipe = training_config_hash(params_of(project, lineage), lineage.weights_format)
            return replace(version, lineage=lineage.model_copy(update={"recipe": recipe}))
    return version


def _unfit(project: Project, champion: Version) -> str | None:
    """A warm start would keep data in the weights that has since been removed."""
    if why := project.registry.refusal(champion):
        return f"the champion {why}"
    loss = champion.lineage and lost_since(project, champion.lineage)
    return f"since the champion's training, {loss}" if loss else None


def lost_since(project: Project, lineage: Lineage) -> str | None:
    """Describes the first thing removed from the data since the version's training. None if data was only added."""
    workspace = project.workspace
    with versioning.dvc(workspace) as repo:
        hashes = surviving_data(workspace, lineage.data["data"]), versioning.data_hash(workspace)
        try:
            before, now = (Snapshot(Objects(repo), md5) for md5 in hashes)
            losses = _lost_files(before, now)
            losses += (loss for kind in project.product.data.kinds for loss in _taken_out(before, now, kind))
        except MissingObject:
            return "DVC has lost the list of its data"
    return next(iter(losses), None)


def _lost_files(before: Snapshot, now: Snapshot) -> list[str]:
    """A collection's YAML file describes it, and holds no sample. An erasure leaves empty files in old data."""
    return [
        f"data/{path} was removed or changed"
        for path, md5 in before.files.items()
        if path.count("/") > 1 and not path.endswith(".yaml") and md5 not in (EMPTY, now.files.get(path))
    ]


def _taken_out(before: Snapshot, now: Snapshot, kind: str) -> list[str]:
    old_index, new_index = (Index.parse(side.read(f"{kind}/{INDEX_FILE}")) for side in (before, now))
    old, new = (Corrections.parse(side.read(f"{kind}/{CORRECTIONS_FILE}")).files for side in (before, now))
    old_labels, new_labels = ({path: correction.label for path, correction in side.items()} for side in (old, new))
    # A file that was excluded then was never learnt. A correction holds for every copy of a file.
    changed = {path for path, _ in old_labels.items() ^ new_labels.items() if old_labels.get(path, "") is not None}
    contents = set(before.files.values())
    losses = [f"{gone.name} was removed" for gone in new_index.excluded if gone not in old_index.excluded]
    for path in sorted(changed):
        if "/".join(path.split("/")[:2]) in before.collections or now.files.get(path) in contents:
            losses.append(f"data/{path} was excluded or relabelled")
    return losses
