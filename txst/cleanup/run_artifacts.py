"""What a registry's runs hold, and deleting it. A version stays in the registry, with its lineage and its card."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from mlflow.entities import Run, ViewType
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from txst.cleanup.deletions import Deletion
from txst.errors import UserError, without_credentials
from txst.ops.dvc.objects import hashes_in
from txst.ops.dvc.storage import PARALLEL_REQUESTS
from txst.ops.mlflow.lineage import DELETED_TAG, Version
from txst.ops.mlflow.registry import Registry
from txst.versions import cards, descriptions, verdicts

KEPT = frozenset({"dvc.lock", "metrics.json", verdicts.VERDICT, cards.JSON, cards.MARKDOWN})  # small, and only text


def results_of(registry: Registry, version: Version) -> set[str]:
    """The hashes in its run's dvc.lock."""
    return hashes_in(registry.read_text(version, "dvc.lock") or "")


def version_files(registry: Registry, version: Version, why: str) -> Iterator[Deletion]:
    """The version is tagged as deleted first, so that nothing mistakes it for a damaged one and repairs it."""

    def delete() -> None:
        if not version.deleted:
            registry.tag(version.number, DELETED_TAG, why)
        try:
            _delete(registry, version.run_id)
        except UserError:
            if not version.deleted and _sizes(registry, version.run_id) == sizes:  # it is still whole
                registry.untag(version.number, DELETED_TAG)
            raise
        finally:
            descriptions.describe(registry, version.number)

    if (sizes := _sizes(registry, version.run_id)) or not version.deleted:
        yield Deletion(_title(registry), f"version {version.number}", sizes, delete)


def unregistered_runs(registry: Registry, versions: list[Version], before: float) -> Iterator[Deletion]:
    """The files of runs that began before that time and left no version, or whose version was deleted in MLflow."""
    registered = {version.run_id for version in versions}
    for run in _runs(registry):
        is_old = max(run.info.start_time, run.info.end_time or 0) / 1000 < before
        is_unused = is_old and run.info.run_id not in registered and not registry.copies(run.info.run_id)
        if is_unused and (sizes := _sizes(registry, run.info.run_id)):
            delete = partial(_delete, registry, run.info.run_id)
            yield Deletion(_title(registry), f"run {run.info.run_id}, which has no version", sizes, delete)


def _runs(registry: Registry) -> Iterator[Run]:
    if not (registry.model() and (experiment := registry.client.get_experiment_by_name(registry.settings.experiment))):
        return
    query, token = f"tags.`txst.model` = '{registry.name}'", None
    while True:
        page = registry.client.search_runs([experiment.experiment_id], query, ViewType.ALL, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _sizes(registry: Registry, run_id: str) -> dict[str, int]:
    """MLflow lists one folder in each request, and a version has dozens. So each level is listed in parallel."""
    repository, sizes = _artifacts(registry, run_id), dict[str, int]()
    entries = [entry for entry in repository.list_artifacts() if entry.path not in KEPT]
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        while entries:
            sizes |= {entry.path: entry.file_size or 0 for entry in entries if not entry.is_dir}
            folders = [entry.path for entry in entries if entry.is_dir]
            entries = [entry for listed in pool.map(repository.list_artifacts, folders) for entry in listed]
    return sizes


def _artifacts(registry: Registry, run_id: str) -> ArtifactRepository:
    return get_artifact_repository(registry.client.get_run(run_id).info.artifact_uri, registry.uri)


def _delete(registry: Registry, run_id: str) -> None:
    repository = _artifacts(registry, run_id)
    for entry in repository.list_artifacts():
        if entry.path not in KEPT:
            try:
                repository.delete_artifacts(entry.path)
            except Exception as error:  # the storage libraries share no base class
                place, cause = (without_credentials(str(part))[:300] for part in (repository.artifact_uri, error))
                raise UserError(f"Cannot delete from {place}: {cause}\nGet permission, and try again.") from error


def _title(registry: Registry) -> str:
    return f"MLflow, {registry.label}" if registry.label else "MLflow"
