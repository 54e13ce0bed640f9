"""What a cleanup may delete: the versions and stored objects that belong to this workspace and to nobody else."""

from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from functools import cached_property

from txst.cleanup import run_artifacts
from txst.cleanup.deletions import Deletion, in_store
from txst.cleanup.dvc_stores import DvcStores, ObjectStore
from txst.cleanup.run_artifacts import results_of
from txst.data import erasures
from txst.errors import UserError, without_credentials
from txst.ops.dvc.objects import MissingObject
from txst.ops.dvc.snapshots import Snapshot
from txst.ops.mlflow.lineage import HISTORY_TAG, Version
from txst.ops.mlflow.registry import Registry
from txst.ops.workspace import git
from txst.project import Project
from txst.support.console import counted, some
from txst.workspace.template import workspace_id

UNSHARED = "--unshared"


def spared_for_others(store: ObjectStore, unwanted: Set[str], needed: Mapping[str, str]) -> str | None:
    """A sentence on the `unwanted` objects that stay in the store. `needed` is from `Ownership.needed_by_others`."""
    if not (spared := unwanted & needed.keys() & store.objects.keys()):
        return None
    return f"{counted(len(spared), 'file')} in {store.title}, needed by {some(sorted({needed[m] for m in spared}), 3)}."


class Ownership:
    """Constructing it changes nothing, and raises UserError if the registry is absent or another workspace's."""

    def __init__(self, project: Project, stores: DvcStores, *, unshared: bool = False) -> None:
        """`unshared` is the user's word that no other registry or project needs anything in DVC's stores."""
        self.workspace, self.stores, self.unshared = project.workspace, stores, unshared
        self.replaced, self._id = erasures.replacements(self.workspace), workspace_id(self.workspace)
        self._committed_data = stores.in_history("data.dvc")
        listed = {registry: registry.versions() for registry in project.registry.with_targets()}
        self.versions = {
            registry: list(filter(self._belongs_here, in_registry)) for registry, in_registry in listed.items()
        }
        self._foreign = {
            registry: [version for version in in_registry if version.lineage and not self._belongs_here(version)]
            for registry, in_registry in listed.items()
        }
        self.foreign_versions = [version for versions in self._foreign.values() for version in versions]
        self._require_our_registry(project.registry)
        models = filter(None, (registry.model() for registry in listed))
        self._registries = {model.tags.get(HISTORY_TAG) for model in models}

    @cached_property
    def results(self) -> dict[str, set[str]]:
        """The hashes in each version's dvc.lock, by its title."""
        return {v.title: results_of(registry, v) for registry, ours in self.versions.items() for v in ours if v.lineage}

    @cached_property
    def foreign_results(self) -> set[str]:
        """The hashes in the dvc.lock of the versions that are not provably this workspace's."""
        return {md5 for registry, theirs in self._foreign.items() for v in theirs for md5 in results_of(registry, v)}

    @cached_property
    def data(self) -> set[str]:
        """The hash of each state that data/ has had."""
        trained = {v.lineage.data["data"] for ours in self.versions.values() for v in ours if v.lineage}
        return {state for md5 in self._committed_data | trained for state in (md5, self.replaced.get(md5, md5))}

    @cached_property
    def unregistered_results(self) -> set[str]:
        """What dvc.lock has ever named, and what stages have made from nothing but this workspace's data."""
        records = [record for store in self.stores.all for record in store.records.values()]
        made, results = set().union(*(record.outputs for record in records)), self.stores.in_history("dvc.lock")
        traced = {record: record.data | (record.hashes - record.outputs) & made for record in records}
        ours = results.union(self._data_folders(), *self.results.values())
        while ready := [record for record, inputs in traced.items() if inputs and inputs <= ours]:
            for record in ready:
                results |= record.hashes
                del traced[record]
            ours |= results
        return results

    @cached_property
    def known(self) -> set[str]:
        """Every object that this workspace's commits, versions and runs account for."""
        return self.stores.expanded(self.data.union(self.unregistered_results, *self.results.values()))

    def needed_by_others(self, store: ObjectStore, journalled: Set[str]) -> dict[str, str]:
        """Each object that another project's listing, stage record or mark refers to, and which of those does.

        `journalled` has the hashes that an interrupted cleanup recorded as ours before it deleted their sources.
        """
        referrers = () if self.unshared else self._referrers(store, self.known | journalled)
        return {md5: name for name, hashes in referrers for md5 in self.stores.expanded(hashes)}

    def unregistered_runs(self, before: float) -> Iterator[Deletion]:
        for registry, versions in self.versions.items():
            if not self._foreign[registry]:  # else a run with no version may be another workspace's
                yield from run_artifacts.unregistered_runs(registry, versions, before)

    def stale_marks(self, remaining: Iterable[Version]) -> Iterator[Deletion]:
        runs = {version.run_id for version in (*remaining, *self.foreign_versions)}
        for store in self.stores.all:
            stale = [f for f, m in store.marks.items() if m.registry in self._registries and m.run_id not in runs]
            yield from in_store(store.title, "marks of deleted versions", store.storage, stale)

    def _referrers(self, store: ObjectStore, ours: Set[str]) -> Iterator[tuple[str, Set[str]]]:
        if not store.is_private:
            for md5, file in store.objects.items():
                if md5.endswith(".dir") and md5 not in ours:
                    yield f"the folder listing {store.storage.path(file.name)}", {md5}
            for file, record in store.records.items():
                if not record.hashes <= ours:
                    yield f"the stage record {store.storage.path(file.name)}", record.hashes
        for mark in store.marks.values():
            if mark.registry not in self._registries:
                yield mark.title, {*mark.hashes, *(self.replaced.get(md5, md5) for md5 in mark.hashes)}

    def _data_folders(self) -> Iterator[str]:
        """Stages depend on data/KIND, whose hash no file records."""
        for md5 in filter(self.stores.has, self.data):
            with suppress(MissingObject):
                yield from Snapshot(self.stores.objects, md5).kind_hashes()

    def _belongs_here(self, version: Version) -> bool:
        """A version that txst did not register counts, so that it is listed as kept. Its files are never deleted."""
        if (lineage := version.lineage) is None:
            return True
        if lineage.workspace and self._id:
            return lineage.workspace == self._id
        has_our_commit = lineage.git.commit and git.file_at(self.workspace.root, lineage.git.commit, "data.dvc")
        return lineage.data["data"] in self._committed_data or bool(has_our_commit)

    def _require_our_registry(self, registry: Registry) -> None:
        if any(version.lineage for version in self.versions[registry]):
            return
        where = without_credentials(registry.uri) if registry.is_shared else "this folder's own registry"
        remedy = "Nothing was deleted. Check registry.uri, registry.model and MLFLOW_TRACKING_URI."
        if self._foreign[registry]:
            raise UserError(f'The versions of "{registry.name}" in {where} are another workspace\'s. {remedy}')
        has_remote = self.stores.remotes or git.git(self.workspace.root, "remote")
        may_have_trained = has_remote or self.stores.in_history("dvc.lock")
        if may_have_trained and not self.unshared:
            raise UserError(
                f'There is no version of "{registry.name}" in {where}, so txst cannot tell what your models need. '
                f"{remedy} If no clone has ever registered a version, add {UNSHARED}."
            )
