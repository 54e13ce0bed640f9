"""What follows the DVC stages: registering the model, and putting it before the gate."""

import hashlib
import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from txst import planning
from txst.errors import UserError
from txst.ops import events, git, graph, on_change, promotion
from txst.ops.curves import read_curves
from txst.ops.lineage import Lineage, RunRequest, Version, experiment_reason, recipe_of, same_as
from txst.ops.params import PipelineParams
from txst.ops.promotion import Verdict
from txst.ops.registry import Registry
from txst.ops.settings import flatten, read_yaml
from txst.ops.tracking import TrackedRun
from txst.ops.versioning import data_hash
from txst.ops.workspace import Workspace
from txst.products import module_of


def register(workspace: Workspace, params: PipelineParams) -> int:
    """The version for this run's data, settings, code and parent: the one there is, or a new one."""
    registry, identity = planning.registry_of(workspace, params), planning.pinned_identity(workspace)
    parent = planning.pinned_parent(workspace)
    known = [v for v in same_as(identity, registry.versions()) if v.lineage and v.lineage.parent == parent]
    version = known[0] if known else _new_version(workspace, params, registry, parent)
    registry.stamp(version)
    TrackedRun.close(registry, version, identity)
    events.emit("note", text=f"version {version.number}" + (" is this model already" if known else ""))
    return version.number


def promote(workspace: Workspace, params: PipelineParams, number: int) -> Verdict:
    """The pipeline's last task. A version is decided on once, so a rerun never undoes a rollback."""
    registry, request = planning.registry_of(workspace, params), RunRequest.current()
    version, state = registry.version(number), request.git or git.state(workspace.root)
    experiment = (
        experiment_reason(request.overrides, state, params.registry.branch) if workspace.has_tracking_server else None
    )
    if not experiment and number > registry.aliases().get("challenger", 0):
        registry.set_alias("challenger", number)
    if verdict := promotion.standing_verdict(registry, version):
        events.emit("note", text="decided before")
        _restore_reports(workspace, registry, version, verdict)
    else:
        waits = params.gate.require_approval
        verdict = examine(workspace, params, registry, version, wait_for_approval=waits, experiment=experiment)
    if not experiment:
        on_change.announce(registry)
    return verdict


def examine(
    workspace: Workspace, params: PipelineParams, registry: Registry, version: Version, **rules: Any
) -> Verdict:
    """Put `version` to the gate, and publish the verdict with both models' pictures."""
    delivery = module_of(workspace, "delivery")
    if not all((workspace.root / path).exists() for path in delivery.GATE_READS):
        raise UserError(f"The gate needs a run's held-out data. Get it with: txst models fetch {version.number}")
    comparison = delivery.comparison(workspace.build, params, registry.download)
    verdict = promotion.put_to_gate(registry, version, comparison.decide, **rules)
    if not verdict.promoted and promotion.has_reigned(registry, version):
        return verdict  # its reports are those that it served under
    with tempfile.TemporaryDirectory() as folder:
        page = registry.download(version, Path(folder), "evaluation.html").read_text(encoding="utf-8")
    _write_reports(workspace, verdict, comparison.added_to(page, verdict))
    for name in ("verdict.json", "report.html"):
        registry.client.log_artifact(version.run_id, str(workspace.reports / name))
    return verdict


def is_decided(workspace: Workspace, params: PipelineParams, number: int) -> bool:
    registry = planning.registry_of(workspace, params)
    return promotion.standing_verdict(registry, registry.version(number)) is not None


def require_working(registry: Registry, params: PipelineParams, version: Version) -> None:
    """Even by force, a model that cannot load and work must not become the champion."""
    delivery = module_of(registry.workspace, "delivery")
    delivery.comparison(registry.workspace.build, params, registry.download).try_out(version)


def fetch_lock(registry: Registry, version: Version) -> None:
    """Put the dvc.lock of the run that made `version` into the workspace."""
    with registry.workspace.locked(), tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(registry.download(version, Path(folder), "dvc.lock"), registry.workspace.root / "dvc.lock")


def weights_hash(model: Path) -> str:
    total = hashlib.sha256()
    for path in sorted(model.rglob("*.safetensors")):
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def _new_version(workspace: Workspace, params: PipelineParams, registry: Registry, parent: int | None) -> Version:
    lineage, run = (
        _lineage(workspace, params, registry, parent),
        TrackedRun(registry, planning.pinned_identity(workspace)),
    )
    metrics = json.loads((workspace.reports / "metrics.json").read_bytes())
    run.log_settings(lineage.settings)
    run.log_curves(read_curves(workspace.build))
    run.log_scores({name: value for name, value in flatten(metrics).items() if isinstance(value, float)})
    registry.client.set_tag(run.id, "mlflow.source.git.commit", lineage.git.commit or "")
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as name:
        folder = Path(name)
        module_of(workspace, "delivery").package(workspace.model, folder / "model", params)
        shutil.copytree(workspace.build / "evaluation", folder, dirs_exist_ok=True, ignore=lambda *_: ["report.html"])
        files = {
            "evaluation.html": workspace.build / "evaluation" / "report.html",
            "metrics.json": workspace.reports / "metrics.json",
            "dvc.lock": workspace.root / "dvc.lock",
        }
        for artifact, path in files.items():
            (folder / artifact).write_bytes(path.read_bytes())
        registry.client.log_artifacts(run.id, name)
    return registry.create_version(run.id, lineage)


def _lineage(workspace: Workspace, params: PipelineParams, registry: Registry, parent: int | None) -> Lineage:
    request, identity = RunRequest.current(), planning.pinned_identity(workspace)
    styles = module_of(workspace, "delivery").styles_of(workspace.model)
    ancestry = registry.version(parent) if parent else None
    if ancestry and ancestry.withdrawn:
        raise UserError(f"Version {parent}, which this model continues from, was withdrawn meanwhile. Run again.")
    seen = {name for style, aliases in styles.items() for name in (style, *aliases)}
    return Lineage(
        fingerprint=identity.fingerprint,
        recipe=identity.recipe,
        parent=parent,
        git=request.git or git.state(workspace.root),
        overrides=request.overrides,
        settings={**recipe_of(read_yaml(workspace.run_params)), "gate": params.gate.model_dump(mode="json")},
        data={"data": data_hash(workspace), **graph.locked_hashes(workspace, "data/")},
        weights=weights_hash(workspace.model),
        styles=tuple(styles),
        seen=tuple(sorted(seen.union(ancestry.lineage.seen if ancestry and ancestry.lineage else ()))),
    )


def _restore_reports(workspace: Workspace, registry: Registry, version: Version, verdict: Verdict) -> None:
    """The page with both models' pictures, if it still tells the truth; else the evaluation with the verdict alone."""
    from txst.pages import with_verdict

    page = with_verdict((workspace.build / "evaluation" / "report.html").read_text(encoding="utf-8"), verdict)
    with tempfile.TemporaryDirectory() as folder, suppress(UserError):
        published = Verdict.model_validate_json(registry.download(version, Path(folder), "verdict.json").read_bytes())
        if published.outcome == verdict.outcome:
            page, verdict = (
                registry.download(version, Path(folder), "report.html").read_text(encoding="utf-8"),
                published,
            )
    _write_reports(workspace, verdict, page)


def _write_reports(workspace: Workspace, verdict: Verdict, page: str) -> None:
    workspace.reports.mkdir(exist_ok=True)
    (workspace.reports / "verdict.json").write_text(verdict.model_dump_json(indent=1), encoding="utf-8")
    (workspace.reports / "report.html").write_text(page, encoding="utf-8")
