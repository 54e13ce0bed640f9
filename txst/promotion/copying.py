"""Copying a version to a promotion target: its run, its files, its lineage and its verdicts. Safe to repeat."""

from pathlib import Path

from mlflow.entities import Param

from txst.errors import UserError
from txst.ops.mlflow.lineage import CopiedFrom, Lineage, Version
from txst.ops.mlflow.registry import Registry
from txst.ops.mlflow.tracking import log_scores
from txst.project import Project
from txst.promotion import moves
from txst.versions import cards, descriptions, integrity, verdicts

# Tags of the source that say nothing true of the copy, or that it gets anew.
_UNCOPIED_VERSION_TAGS = ("verdict", "txst.verdict", "parent")
_UNCOPIED_RUN_TAGS = ("txst.open", "txst.model", "mlflow.runName", descriptions.NOTE_TAG)


def require_passed(registry: Registry, version: Version) -> None:
    """Whoever promotes a version that waits for approval approves it, so that one may be copied too."""
    if not verdicts.awaits_approval(version) and (why := registry.refusal(version)):
        raise UserError(
            f"Version {version.number} {why} here, so it is not copied. First run `txst models promote "
            f'{version.number}`, or add --force --reason "TEXT".'
        )


def copy_version(project: Project, version: Version, target: Registry) -> Version:
    """Returns the copy, which may be an earlier one."""
    source, lineage = project.registry, version.lineage
    if lineage is None:
        raise UserError(f"txst did not register version {version.number}, so it has no lineage or test set to copy.")
    origin = CopiedFrom(model=source.name, version=version.number, run_id=version.run_id)
    copies = [v for v in target.versions() if v.lineage and v.lineage.copied_from == origin and not v.deleted]
    lineage = lineage.model_copy(update={"copied_from": origin})
    copy = copies[0] if copies else _new_copy(project, version, lineage, target)
    # A removal lists the target's versions after the source's. So either it has seen the copy, or this sees it.
    if removal := source.version(version.number).withdrawn_by:
        target.withdraw(copy, removal)
    target.stamp(copy)
    moves.refuse_withdrawn(target.version(copy.number))
    if not copy.verdict:
        target.client.update_run(copy.run_id, name=f"version {copy.number}")
        descriptions.describe(target, copy.number)
    if copy.number > target.aliases().get("challenger", 0):
        target.set_alias("challenger", copy.number)
    return copy


def _new_copy(project: Project, version: Version, lineage: Lineage, target: Registry) -> Version:
    source, experiment = project.registry, target.experiment_id()
    run = source.client.get_run(version.run_id)
    with integrity.version_files(project) as files:
        files.download(version)
        folder = files.folder / str(version.number)
        for artifact in source.client.list_artifacts(version.run_id):
            if artifact.path != integrity.MODEL:
                source.download(version, folder, artifact.path)
        _set_aside_first_verdict(folder)
        (folder / cards.JSON).write_text(cards.card_of(project, version).model_dump_json(indent=1), encoding="utf-8")
        tags = {key: value for key, value in run.data.tags.items() if key not in _UNCOPIED_RUN_TAGS}
        copy = target.client.create_run(experiment, run.info.start_time, tags | {"txst.model": target.name}).info.run_id
        target.client.log_artifacts(copy, str(folder))
    target.client.log_batch(copy, params=[Param(key, value) for key, value in run.data.params.items()])
    log_scores(target.client, copy, {name: value for name, value in run.data.metrics.items() if "/" not in name})
    target.client.log_inputs(copy, run.inputs.dataset_inputs)
    target.client.set_terminated(copy, end_time=run.info.end_time)
    tags = source.client.get_model_version(source.name, str(version.number)).tags
    kept = {k: v for k, v in tags.items() if k not in _UNCOPIED_VERSION_TAGS and not k.startswith("txst.lineage.")}
    if version.verdict and not version.verdicts:  # release 0.1 kept only the standing one
        kept["txst.verdict.0"] = version.verdict
    return target.create_version(copy, lineage, kept)


def _set_aside_first_verdict(folder: Path) -> None:
    """Moves the source's verdict into verdicts/first/, because the run's top level is for the target's verdict."""
    for name in (verdicts.VERDICT, verdicts.REPORT):
        if (folder / name).exists():
            (folder / "verdicts" / "first").mkdir(parents=True, exist_ok=True)
            (folder / name).rename(folder / "verdicts" / "first" / name)
