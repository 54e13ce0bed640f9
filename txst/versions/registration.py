"""Making a run's model a version in MLflow, with its lineage and with all that the gate needs to score it."""

import json
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from txst.errors import UserError
from txst.ops import checksums, events
from txst.ops.contracts import RESULTS_FOLDER
from txst.ops.dvc.locks import hashes_of, read_locks
from txst.ops.dvc.pinned import PinnedRun, pinned_identity, pinned_parent
from txst.ops.dvc.versioning import data_hash
from txst.ops.mlflow.lineage import Lineage, Version
from txst.ops.mlflow.registry import Registry, scores_tag
from txst.ops.mlflow.tracking import TrackedRun, log_scores
from txst.ops.usage import Usage, as_metrics
from txst.ops.workspace import git
from txst.ops.workspace.request import RunRequest
from txst.ops.workspace.yaml_files import flatten
from txst.project import Project
from txst.trainer.curves import read_curves
from txst.version import VERSION
from txst.versions import cards, descriptions, integrity, marking, withdrawal
from txst.versions.integrity import TEST_SET
from txst.workspace.template import workspace_id


def register(project: Project, used: Mapping[str, Usage]) -> int:
    """The version for this run's data, settings, code and parent: the existing one, or else a new one."""
    registry, identity, parent = project.registry, pinned_identity(project.workspace), pinned_parent(project.workspace)
    known = [v for v in identity.registered_among(registry.versions()) if v.lineage and v.lineage.parent == parent]
    version = known[0] if known else _new_version(project, parent, used)
    if version.lineage and not version.verdict:
        withdrawal.require_current(registry, version.lineage, version)
    registry.stamp(version)
    if not version.verdict:
        descriptions.describe(registry, version.number)
    TrackedRun.close(registry, version, identity.fingerprint)
    note = f"version {version.number}" + (" is this model already" if known else "")
    try:
        marking.mark_versions(registry, registry.versions())
    except UserError:  # a laptop may be offline, and has then pushed no result either
        note += "; DVC's remote cannot be reached, so the next run will mark it there"
    events.emit("note", text=note)
    return version.number


def facts(registry: Registry, number: int) -> dict[str, Any]:
    """What Kubeflow's UI shows of a version."""
    version = registry.version(number)
    metadata = {"model_uri": f"models:/{registry.name}/{number}", "version": number, "mlflow_run": version.run_id}
    if lineage := version.lineage:
        metadata |= {"git_commit": lineage.git.commit, "dvc_md5": lineage.data, "classes": len(lineage.classes)}
    return metadata


def _new_version(project: Project, parent: int | None, used: Mapping[str, Usage]) -> Version:
    workspace, registry, lineage = project.workspace, project.registry, _lineage(project, parent)
    withdrawal.require_current(registry, lineage)
    run = TrackedRun(registry, lineage.fingerprint).claimed()
    metrics = json.loads((workspace.reports / "metrics.json").read_bytes())
    run.log_settings(lineage.settings)
    run.log_curves(read_curves(workspace.build))
    scores = {name: value for name, value in flatten(metrics).items() if isinstance(value, float)}
    log_scores(registry.client, run.id, scores)
    registry.client.set_tag(run.id, "mlflow.source.git.commit", lineage.git.commit or "")
    card = cards.card_of_build(project, used)
    log_scores(registry.client, run.id, as_metrics(card.costs()))
    in_use = {f"data/{collection.kind}" for collection in card.collections}
    run.log_data({path: md5 for path, md5 in lineage.data.items() if path in in_use or not in_use})
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as name:
        folder = Path(name)
        (folder / TEST_SET).mkdir()
        _write_test_set(project, folder / TEST_SET)
        hashes = {
            "checksums": integrity.package(project, folder / integrity.MODEL),
            "test_set": checksums.write(folder / TEST_SET),
        }
        if (results := workspace.reports / RESULTS_FOLDER).is_dir():
            shutil.copytree(results, folder / RESULTS_FOLDER)
        shutil.copytree(workspace.build / "evaluation", folder, dirs_exist_ok=True, ignore=lambda *_: ["report.html"])
        shutil.copyfile(workspace.build / "evaluation" / "report.html", folder / "evaluation.html")
        shutil.copyfile(workspace.reports / "metrics.json", folder / "metrics.json")
        shutil.copyfile(workspace.dvc_lock, folder / "dvc.lock")
        (folder / cards.JSON).write_text(card.model_dump_json(indent=1), encoding="utf-8")
        registry.client.log_artifacts(run.id, name)
    headline = {name: scores[name] for name in project.product.model.headline_metrics if name in scores}
    return registry.create_version(run.id, lineage.model_copy(update=hashes), scores_tag(headline))


def _write_test_set(project: Project, out: Path) -> None:
    if write := project.product.gate.write_test_set:
        return write(project.workspace, project.params, out)
    for name in project.product.gate.inputs:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        source = project.workspace.root / name
        shutil.copytree(source, out / name) if source.is_dir() else shutil.copyfile(source, out / name)


def _lineage(project: Project, parent: int | None) -> Lineage:
    workspace, registry, product = project.workspace, project.registry, project.product
    classes = product.classes.trained(workspace) if product.classes else {}
    request, identity = RunRequest.current(), pinned_identity(workspace)
    ancestry = registry.version(parent) if parent else None
    if ancestry and ancestry.withdrawn:
        raise UserError(f"Version {parent}, which this model continues from, was withdrawn meanwhile. Run again.")
    seen = {name for trained, aliases in classes.items() for name in (trained, *aliases)}
    dependencies = hashes_of(*read_locks(workspace.dvc_lock).values(), section="deps")
    data = {path: md5 for path, md5 in dependencies.items() if path.startswith("data/")}
    return Lineage(
        release=VERSION,
        workspace=workspace_id(workspace),
        fingerprint=identity.fingerprint,
        recipe=identity.recipe,
        weights_format=product.stages.weights_format,
        parent=parent,
        git=request.git or git.state(workspace.root),
        overrides=request.overrides,
        settings={**PinnedRun.read(workspace).versioned, "gate": project.params.gate.model_dump(mode="json")},
        data={"data": data_hash(workspace), **data},
        weights=integrity.weights_hash(workspace.model),
        classes=tuple(classes),
        seen=tuple(sorted(seen.union(ancestry.lineage.seen if ancestry and ancestry.lineage else ()))),
    )
