"""What follows the DVC stages: registering the model, and running the gate on it."""

import hashlib
import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from txst.errors import UserError
from txst.ops import events
from txst.ops.dvc import graph
from txst.ops.dvc.versioning import data_hash
from txst.ops.mlflow.lineage import Lineage, Version
from txst.ops.mlflow.registry import Registry
from txst.ops.mlflow.tracking import TrackedRun
from txst.ops.workspace import Workspace, git
from txst.ops.workspace.request import RunRequest
from txst.ops.workspace.yaml_files import flatten
from txst.pipeline import on_change, promotion, validation
from txst.pipeline.gate import Verdict
from txst.pipeline.identity import same_as
from txst.pipeline.pinned import PinnedRun, pinned_identity, pinned_parent
from txst.pipeline.product import Product
from txst.trainer.curves import read_curves
from txst.version import VERSION


def register(product: Product) -> int:
    """The version for this run's data, settings, code and parent: the existing one, or else a new one."""
    registry, identity, parent = product.registry, pinned_identity(product.workspace), pinned_parent(product.workspace)
    known = [v for v in same_as(identity, registry.versions()) if v.lineage and v.lineage.parent == parent]
    version = known[0] if known else _new_version(product, parent)
    registry.stamp(version)
    TrackedRun.close(registry, version, identity.fingerprint)
    events.emit("note", text=f"version {version.number}" + (" is this model already" if known else ""))
    return version.number


def promote(product: Product, number: int) -> Verdict:
    """The pipeline's last task. A version is gated only once, so a rerun never undoes a rollback."""
    workspace, params, registry, request = product.workspace, product.params, product.registry, RunRequest.current()
    version, experiment = registry.version(number), None
    if workspace.has_tracking_server:
        state = request.git or git.state(workspace.root)
        experiment = promotion.experiment_reason(request.overrides, state, params.registry.branch)
    if not experiment and number > registry.aliases().get("challenger", 0):
        registry.set_alias("challenger", number)
    if verdict := promotion.standing_verdict(registry, version):
        events.emit("note", text="decided before")
        _restore_reports(workspace, registry, version, verdict)
    else:
        verdict = run_gate(product, version, wait_for_approval=params.gate.require_approval, experiment=experiment)
    if not experiment:
        on_change.announce(registry)
    return verdict


def run_gate(
    product: Product,
    version: Version,
    *,
    wait_for_approval: bool = False,
    experiment: str | None = None,
    remark: str = "",
) -> Verdict:
    """Compares `version` with the champion, and publishes the verdict with its report."""
    workspace, registry = product.workspace, product.registry
    if not all((workspace.root / path).exists() for path in product.gate_inputs):
        raise UserError(f"The gate needs a run's held-out data. Get it with: txst models fetch {version.number}")
    comparison = product.comparison(registry.download)
    verdict = promotion.put_to_gate(
        registry, version, comparison.decide, wait_for_approval=wait_for_approval, experiment=experiment, remark=remark
    )
    if not verdict.promoted and promotion.was_champion(registry, version):
        return verdict  # a former champion keeps the reports from its promotion
    with tempfile.TemporaryDirectory() as folder:
        page = registry.download(version, Path(folder), "evaluation.html").read_text(encoding="utf-8")
    _write_reports(workspace, verdict, comparison.added_to(page, verdict))
    for name in ("verdict.json", "report.html"):
        registry.client.log_artifact(version.run_id, str(workspace.reports / name))
    return verdict


def is_decided(product: Product, number: int) -> bool:
    return promotion.standing_verdict(product.registry, product.registry.version(number)) is not None


def require_working(product: Product, version: Version) -> None:
    """Even by force, a model that cannot load and work must not become the champion."""
    product.comparison(product.registry.download).smoke_test(version)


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


def _new_version(product: Product, parent: int | None) -> Version:
    workspace, registry, lineage = product.workspace, product.registry, _lineage(product, parent)
    run = TrackedRun(registry, lineage.fingerprint)
    metrics = json.loads((workspace.reports / "metrics.json").read_bytes())
    run.log_settings(lineage.settings)
    run.log_curves(read_curves(workspace.build))
    run.log_scores({name: value for name, value in flatten(metrics).items() if isinstance(value, float)})
    registry.client.set_tag(run.id, "mlflow.source.git.commit", lineage.git.commit or "")
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as name:
        folder = Path(name)
        product.package(folder / "model")
        if (results := workspace.reports / validation.FOLDER).is_dir():
            shutil.copytree(results, folder / validation.FOLDER)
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


def _lineage(product: Product, parent: int | None) -> Lineage:
    workspace, registry, classes = product.workspace, product.registry, product.trained_classes()
    request, identity = RunRequest.current(), pinned_identity(workspace)
    ancestry = registry.version(parent) if parent else None
    if ancestry and ancestry.withdrawn:
        raise UserError(f"Version {parent}, which this model continues from, was withdrawn meanwhile. Run again.")
    seen = {name for trained, aliases in classes.items() for name in (trained, *aliases)}
    return Lineage(
        release=VERSION,
        fingerprint=identity.fingerprint,
        recipe=identity.recipe,
        parent=parent,
        git=request.git or git.state(workspace.root),
        overrides=request.overrides,
        settings={**PinnedRun.read(workspace).versioned, "gate": product.params.gate.model_dump(mode="json")},
        data={"data": data_hash(workspace), **graph.locked_hashes(workspace, "data/")},
        weights=weights_hash(workspace.model),
        classes=tuple(classes),
        seen=tuple(sorted(seen.union(ancestry.lineage.seen if ancestry and ancestry.lineage else ()))),
    )


def _restore_reports(workspace: Workspace, registry: Registry, version: Version, verdict: Verdict) -> None:
    """The published report if its outcome still holds, and else this run's evaluation with the verdict added."""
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
