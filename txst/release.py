"""What follows the DVC stages: registering the model, and putting it before the gate."""

import hashlib
import json
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from txst import planning
from txst.config import Params
from txst.errors import UserError
from txst.ops import events, git, graph, promotion
from txst.ops.curves import read_curves
from txst.ops.lineage import Lineage, RunRequest, Version, experiment_reason, same_as
from txst.ops.promotion import Verdict
from txst.ops.registry import Registry
from txst.ops.settings import flatten, read_yaml
from txst.ops.tracking import TrackedRun
from txst.ops.versioning import data_hash
from txst.ops.workspace import Workspace


def register(workspace: Workspace, params: Params) -> int:
    """The version for this run's data, settings, code and parent: the one there is, or a new one."""
    registry, identity = planning.registry_of(workspace, params), planning.pinned_identity(workspace)
    parent = planning.pinned_parent(workspace)
    known = [v for v in same_as(identity, registry.versions()) if v.lineage and v.lineage.parent == parent]
    version = known[0] if known else _new_version(workspace, params, registry, parent)
    TrackedRun.close(registry, version, identity)
    events.emit("note", text=f"version {version.number}" + (" is this model already" if known else ""))
    return version.number


def promote(workspace: Workspace, params: Params, number: int) -> Verdict:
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
        return verdict
    return examine(
        workspace, params, registry, version, wait_for_approval=params.gate.require_approval, experiment=experiment
    )


def examine(workspace: Workspace, params: Params, registry: Registry, version: Version, **rules: Any) -> Verdict:
    """Put `version` to the gate, and publish the verdict with both models' pictures."""
    from txst.evaluation.comparison import Comparison

    if not (workspace.build / "judge").is_dir():
        raise UserError("The gate needs this workspace's judge and photos. Build them with: txst run --until judge")
    comparison = Comparison(workspace.build, params, registry.download)
    verdict = promotion.put_to_gate(registry, version, comparison.decide, **rules)
    with tempfile.TemporaryDirectory() as folder:
        page = registry.download(version, Path(folder), "evaluation.html").read_text(encoding="utf-8")
    _write_reports(workspace, verdict, comparison.added_to(page, verdict))
    for name in ("verdict.json", "report.html"):
        registry.client.log_artifact(version.run_id, str(workspace.reports / name))
    return verdict


def require_painting(registry: Registry, params: Params, version: Version) -> None:
    """Even by force, a model that cannot load and paint must not become the champion."""
    from PIL import Image

    from txst.evaluation.comparison import Comparison

    stylizer = Comparison(registry.workspace.build, params, registry.download).load(version)
    stylizer.paint(Image.new("RGB", (64, 64), "grey"), stylizer.painter.space.style_embeddings[0])


def weights_hash(model: Path) -> str:
    with (model / "weights.safetensors").open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _new_version(workspace: Workspace, params: Params, registry: Registry, parent: int | None) -> Version:
    from txst.inference.packaging import package

    lineage, run = _lineage(workspace, registry, parent), TrackedRun(registry, planning.pinned_identity(workspace))
    metrics = json.loads((workspace.reports / "metrics.json").read_bytes())
    run.log_settings(lineage.settings)
    run.log_curves(read_curves(workspace.build))
    run.log_scores({name: value for name, value in flatten(metrics).items() if isinstance(value, float)})
    registry.client.set_tag(run.id, "mlflow.source.git.commit", lineage.git.commit or "")
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as name:
        folder = Path(name)
        package(workspace.model, folder / "model", with_open_clip=bool(params.clip.pretrained))
        files = {
            "grid.jpg": workspace.build / "evaluation" / "grid.jpg",
            "evaluation.html": workspace.build / "evaluation" / "report.html",
            "metrics.json": workspace.reports / "metrics.json",
            "dvc.lock": workspace.root / "dvc.lock",
        }
        for artifact, path in files.items():
            (folder / artifact).write_bytes(path.read_bytes())
        registry.client.log_artifacts(run.id, name)
    return registry.create_version(run.id, lineage)


def _lineage(workspace: Workspace, registry: Registry, parent: int | None) -> Lineage:
    request, identity = RunRequest.current(), planning.pinned_identity(workspace)
    styles = json.loads((workspace.model / "model.json").read_bytes())["styles"]
    ancestry = registry.version(parent) if parent else None
    if ancestry and ancestry.withdrawn:
        raise UserError(f"Version {parent}, which this model continues from, was withdrawn meanwhile. Run again.")
    seen = {name for style in styles for name in (style["name"], *style["aliases"])}
    return Lineage(
        fingerprint=identity.fingerprint,
        recipe=identity.recipe,
        parent=parent,
        git=request.git or git.state(workspace.root),
        overrides=request.overrides,
        settings=read_yaml(workspace.run_params),
        data={"data": data_hash(workspace), **graph.locked_hashes(workspace, "data/")},
        weights=weights_hash(workspace.model),
        styles=tuple(style["name"] for style in styles),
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
