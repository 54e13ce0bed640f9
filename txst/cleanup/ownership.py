"""What a cleanup may delete: the versions and stored objects that belong to this workspace and to nobody else."""

from collections.abc import Iterable, Iterator, Set
from functools import cached_property

from txst.cleanup.deletions import Deletion, in_store
from txst.cleanup.dvc_stores import DvcHoldings, ObjectStore
from txst.cleanup.run_artifacts import results_of
from txst.data import erasures
from txst.errors import UserError, without_credentials
from txst.ops.dvc.objects import MissingObject
from txst.ops.dvc.snapshots import Snapshot
from txst.ops.mlflow.lineage import HISTORY_TAG, Version
from txst.ops.mlflow.registry import Registry
from txst.ops.workspace import git
from txst.project import Project
from txst.workspace.template import workspace_id

UNSHARED = "--unshared"


class Ownership:
    """Making one changes nothing, and raises UserError if the registry is absent or another workspace's."""

    def __init__(self, project: Project, holdings: DvcHoldings, *, unshared: bool = False) -> None:
        """`unshared` is the user's word that no other registry or project needs anything in DVC's stores."""
        self.workspace, self.holdings, self.unshared = project.workspace, holdings, unshared
        self.replaced, self._id = erasures.replacements(self.workspace), workspace_id(self.workspace)
        self._committed_data = holdings.in_history("data.dvc")
        listed = {registry: registry.versions() for registry in project.registry.with_targets()}
        self.versions = {registry: list(filter(self._is_own, found)) for registry, found in listed.items()}
        self.strangers = {
            registry: [version for version in found if version.lineage and not self._is_own(version)]
            for registry, found in listed.items()
        }
        self._require_own(project.registry)
        models = filter(None, (registry.model() for registry in listed))
        self._registries = {model.tags.get(HISTORY_TAG) for model in models}
        self._held: dict[str, dict[str, str]] = {}

    @cached_property
    def results(self) -> dict[str, set[str]]:
        """The hashes in each version's dvc.lock, by its title."""
        return {v.title: results_of(registry, v) for registry, own in self.versions.items() for v in own if v.lineage}

    @cached_property
    def data(self) -> set[str]:
        """The hash of each state that data/ has had."""
        trained = {version.lineage.data["data"] for own in self.versions.values() for version in own if version.lineage}
        return {own for md5 in self._committed_data | trained for own in (md5, self.replaced.get(md5, md5))}

    @cached_property
    def unregistered_results(self) -> set[str]:
        """What dvc.lock has ever named, and what stages have made from nothing but this workspace's data."""
        records = [record for store in self.holdings.stores for record in store.records.values()]
        made, found = set().union(*(record.outputs for record in records)), self.holdings.in_history("dvc.lock")
        traced = {record: record.data | (record.hashes - record.outputs) & made for record in records}
        own = found.union(self._data_folders(), *self.results.values())
        while ready := [record for record, inputs in traced.items() if inputs and inputs <= own]:
            for record in ready:
                found |= record.hashes
                del traced[record]
            own |= found
        return found

    @cached_property
    def known(self) -> set[str]:
        """Every object that this workspace's commits, versions and runs account for."""
        return self.holdings.expanded(self.data.union(self.unregistered_results, *self.results.values()))

    def held_by_others(self, store: ObjectStore, also_own: Set[str] = frozenset()) -> dict[str, str]:
        """Each object that something of somebody else's names, with the name of that.

        `also_own` is what an interrupted cleanup has recorded, after the files that named it may have gone.
        """
        if store.title not in self._held:
            holders = [] if self.unshared else list(self._holders(store, self.known | also_own))
            self._held[store.title] = {md5: name for name, named in holders for md5 in self.holdings.expanded(named)}
        return self._held[store.title]

    def stale_marks(self, remaining: Iterable[Version]) -> Iterator[Deletion]:
        runs = {version.run_id for version in remaining}
        for store in self.holdings.stores:
            own = (
                f for f, mark in store.marks.items() if mark.registry in self._registries and mark.run_id not in runs
            )
            yield from in_store(store.title, "marks of deleted versions", store.store, own)

    def _holders(self, store: ObjectStore, own: Set[str]) -> Iterator[tuple[str, Set[str]]]:
        if not store.is_private:
            for md5, file in store.objects.items():
                if md5.endswith(".dir") and md5 not in own:
                    yield f"the folder listing {store.store.path(file.name)}", {md5}
            for file, record in store.records.items():
                if not record.hashes <= own:
                    yield f"the stage record {store.store.path(file.name)}", record.hashes
        for mark in store.marks.values():
            if mark.registry not in self._registries:
                yield mark.title, {*mark.hashes, *(self.replaced.get(md5, md5) for md5 in mark.hashes)}

    def _data_folders(self) -> Iterator[str]:
        """Stages depend on data/KIND, whose hash no file records."""
        for md5 in filter(self.holdings.holds, self.data):
            try:
                yield from Snapshot(self.holdings.objects, md5).kind_hashes()
            except MissingObject:
                continue

    def _is_own(self, version: Version) -> bool:
        """A version that txst did not register counts, so that it is listed as kept. Its files are never deleted."""
        if (lineage := version.lineage) is None:
            return True
        if lineage.workspace and self._id:
            return lineage.workspace == self._id
        return lineage.data["data"] in self._committed_data or bool(
            lineage.git.commit and git.file_at(self.workspace.root, lineage.git.commit, "data.dvc")
        )

    def _require_own(self, registry: Registry) -> None:
        if any(version.lineage for version in self.versions[registry]):
            return
        where = without_credentials(registry.uri) if registry.is_shared else "this folder's own registry"
        remedy = "Nothing was deleted. Check registry.uri, registry.model and MLFLOW_TRACKING_URI."
        if self.strangers[registry]:
            raise UserError(f'The versions of "{registry.name}" in {where} are another workspace\'s. {remedy}')
        may_have_trained = (
            self.holdings.remotes or git.git(self.workspace.root, "remote") or self.holdings.in_history("dvc.lock")
        )
        if may_have_trained and not self.unshared:
            raise UserError(
                f'There is no version of "{registry.name}" in {where}, so txst cannot tell what your models need. '
                f"{remedy} If no clone has ever registered a version, add {UNSHARED}."
            )
