"""`txst data erase`: deleting every copy of a class or a collection, and the weights that saw it.

The receipt is committed before anything is deleted, and lists every object. So a killed erasure can be repeated, and
another clone can erase its copies, even after the manifests that named each file's class are gone.
"""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from txst.cleanup import erased_copies, run_artifacts
from txst.cleanup.deletions import Deletion, in_store
from txst.cleanup.dvc_stores import DvcStores
from txst.cleanup.erased_data import ANY_CLASS, ErasedData
from txst.cleanup.garbage import checkpoint_stores
from txst.cleanup.ownership import UNSHARED, Ownership, spared_for_others
from txst.cleanup.removal import find_class, remove_class
from txst.data import collections, sharing
from txst.data.erasures import Receipt
from txst.data.index import Exclusion
from txst.data.names import fold
from txst.errors import UserError, without_credentials
from txst.ops.dvc import versioning, working_copy
from txst.ops.dvc.locks import hashes_of, read_locks, write_lock
from txst.ops.dvc.objects import EMPTY
from txst.ops.kubeflow import claims
from txst.ops.mlflow.lineage import ClassRemoval, Version
from txst.ops.mlflow.registry import Registry
from txst.ops.workspace import git
from txst.project import Project
from txst.support.console import counted, some

OUT_OF_REACH = (
    "Other clones. In each, run `git pull` and this command.",
    "Exports, downloaded models, running servers, and what the models have made.",
    "Backups, a bucket's earlier object versions, and the source of the delivery.",
    "Kubeflow's artifact store, whose reports show some of the data. Delete the runs there.",
    "Altered copies that are filed under another name, and files that you keep in git.",
    "File names, which stay in listings, manifests and this receipt.",
)


class Erasure:
    """Constructing it only plans. Hold the workspace's lock from then until `run` has ended."""

    def __init__(self, project: Project, stores: DvcStores, name: str, *, unshared: bool = False) -> None:
        self.project, self.workspace, self.stores = project, project.workspace, stores
        git.git(self.workspace.root, "fetch", "-q", "--all", "--prune")
        if sharing.is_behind(self.workspace):
            raise UserError("This clone lacks a colleague's commits, which may hold more copies. Run `git pull` first.")
        is_collection = "/" in name and name.partition("/")[0] in project.product.data.kinds
        self.collection = name.rstrip("/") if is_collection else None
        self.sought = Exclusion(name=self.collection) if self.collection else find_class(project, name)
        path = Receipt.path(self.workspace, self.sought.name)
        self.receipt = Receipt.read(path) if path.exists() else None
        self.ownership = Ownership(project, stores, unshared=unshared)
        self.versions, self.replaced = self.ownership.versions, self.ownership.replaced
        now = versioning.data_hash(self.workspace)
        # A state that an unfinished erasure has replaced may still be there.
        self.states = {*filter(stores.has, self.ownership.data), now}
        self.data = ErasedData(project, stores.objects, self.sought, self.collection, self.states, now)
        if self.collection and not (self.data.items or self.receipt):
            raise UserError(f"No state of the data has a collection {self.collection}. See `txst data list`.")

    @cached_property
    def running(self) -> dict[str, set[str]]:
        store = self.stores.beside_data
        return claims.read(store, self.project.params.cluster) if store else {}

    @cached_property
    def exposed(self) -> list[tuple[Registry, Version]]:
        """The versions whose weights saw the files, themselves or through an ancestor."""
        numbers, exposed = set(), []
        for registry, versions in self.versions.items():
            for version in versions:
                if (lineage := version.lineage) is None:
                    continue
                under = self.data.exposure.get(self.replaced.get(md5 := lineage.data["data"], md5), set())
                under = set(map(fold, under | self.data.exposure.get(md5, set())))
                saw_it = self.sought.matches(lineage.seen) or under & {ANY_CLASS, *map(fold, lineage.classes)}
                if saw_it or lineage.parent in numbers or self._is_on_receipt(version):
                    numbers.add(version.original_number)
                    exposed.append((registry, version))
        return exposed

    def require_out_of_service(self) -> None:
        aliases = {registry: registry.aliases() for registry in self.versions}
        for registry, version in self.exposed:
            for copy in registry.copies(version.run_id):
                for alias, number in registry.client.get_registered_model(copy.name).aliases.items():
                    if str(number) == str(copy.version):
                        raise UserError(
                            f"Version {version.title} saw {self.sought.name}, and MLflow has a copy of it in service "
                            f"as {copy.name}@{alias}. Move or delete that alias first."
                        )
            serving = [a for a, number in aliases[registry].items() if number == version.number and a != "challenger"]
            if serving and not version.withdrawn:  # no alias serves a withdrawn version
                copies = f"exclude {some(list(self.data.elsewhere), 3)}, " if self.data.elsewhere else ""
                way = (
                    f"Promote a version that did not, with --to {registry.label}, or roll back there."
                    if registry.label
                    else f"First roll back to a version that did not, or {copies}run `txst data remove` on it "
                    "and then `txst run`."
                )
                raise UserError(
                    f"Version {version.title} saw {self.sought.name}, and is in service as {serving[0]}. {way}"
                )

    @property
    def is_new(self) -> bool:
        """Whether the shared stores may hold more than the receipt names."""
        has_undeleted = any(not version.deleted for _, version in self.exposed)
        return not (self.receipt and self.receipt.finished) or self.data.now in self.data.items or has_undeleted

    @cached_property
    def erased(self) -> set[str]:
        return self.data.erased_objects | set(self.receipt.objects if self.receipt else ())

    @cached_property
    def objects(self) -> set[str]:
        """The erased objects, and every stage result that no remaining version needs, since any may show the files."""
        stores, gone = self.stores, {version.title for _, version in self.exposed}
        remaining, results = stores.of_other_files() | {EMPTY}, set(self.ownership.unregistered_results)
        for title, hashes in self.ownership.results.items():
            (results if title in gone else remaining).update(hashes)
        remaining |= self.ownership.foreign_results
        unneeded = stores.expanded(results) if self.is_new else set()
        unneeded.update(self.receipt.results if self.receipt else ())
        return self.erased | set(filter(stores.has, unneeded - stores.expanded(remaining | self.states)))

    def deletions(self) -> list[Deletion]:
        files = {*self.data.files, *(self.receipt.files if self.receipt else ())}
        names = {part for file in files for part in file.split("/")[2:]}
        steps = list(erased_copies.in_data(self.project, self.stores, self.erased))
        steps += erased_copies.in_inbox(self.project, self.erased, names)
        if self.is_new or not self._marker.exists():
            steps += erased_copies.derived(self.project)
        for registry, version in self.exposed:
            steps += run_artifacts.version_files(registry, version, f"{self.sought.name} was erased")
        if self.is_new:
            steps += self._shared_leftovers()
        return [*steps, *self._stored_objects(), *self.ownership.stale_marks(self._remaining_versions())]

    def held_by_others(self) -> list[str]:
        """Describes the copies that other projects need too. While there are any, the erasure is unfinished."""
        lines = []
        remedy = f"Erase it there as well, and repeat this command. If no other project uses them, add {UNSHARED}."
        for store in self.stores.all:
            if line := spared_for_others(store, self.objects, self._needed_by_others[store.title]):
                lines.append(f"{line} {remedy}")
        foreign = (version for version in self.ownership.foreign_versions if not version.deleted)
        if titles := [v.title for v in foreign if v.lineage and self.sought.matches(v.lineage.seen)]:
            lines.append(f"The versions {some(titles)} saw it, and are not provably this workspace's.")
        return lines

    def not_reached(self) -> list[str]:
        heads = self.stores.at_heads("data.dvc")
        branch = git.git(self.workspace.root, "branch", "--show-current")
        stale = {name for name, hashes in heads.items() if hashes & self.data.items.keys()} - {
            branch,
            f"origin/{branch}",
        }
        lines = self.held_by_others()
        lines += [f"The run {run} on Kubeflow is unfinished. Repeat this command after it." for run in self.running]
        if stale:
            lines.append(
                f"The data.dvc of {some(sorted(stale))} names erased files. Merge this branch there, "
                "or put in the hash that `replaced` in the receipt gives."
            )
        if unknown := self._unrecorded():
            lines.append(f"{len(unknown):,} objects in DVC's remote that no commit, version or run here names.")
        if shared := [f"{path}, which another collection has too" for path in self._shared_files()]:
            lines.append(f"Left in place: {some(shared, 5)}.")
        return [*lines, *self.data.unreadable, *OUT_OF_REACH]

    def run(self) -> tuple[Receipt, list[str]]:
        """Returns the receipt, and the steps that failed."""
        self._withdraw()
        if versioning.data_hash(self.workspace) != self.data.now:  # excluding the class made one more state of data/
            self.stores.refresh()
            return Erasure(self.project, self.stores, self.sought.name, unshared=self.ownership.unshared).run()
        workspace, deletions, not_reached = self.workspace, self.deletions(), self.not_reached()
        is_shared, receipt = bool(self.held_by_others()), self._begin()
        failures = []
        for deletion in deletions:
            try:
                deletion.run()
                receipt.deleted.append(str(deletion))
            except Exception as error:  # the storage libraries share no base class
                failures.append(without_credentials(f"{deletion}: {error}"))
        failures = failures or self._still_stored()
        self._forget_results()
        working_copy.remove_empty_folders(workspace)
        if not failures:
            self._marker.parent.mkdir(exist_ok=True)
            self._marker.touch()
        if self.is_new or failures or is_shared:
            receipt.not_reached = [*failures, *not_reached]
            receipt.finished = None if failures or is_shared or self.running else _now()
        self._publish(receipt, f"Record the erasure of {receipt.name}")
        return receipt, failures

    def _withdraw(self) -> None:
        name, who = self.sought.name, git.user(self.workspace.root)
        collections.check_out_indexes(self.project)
        if self.is_new and not self.collection:
            remove_class(self.project, name)
        removal = ClassRemoval(name=name, aliases=self.sought.aliases, who=who, when=_now(), commit_message="")
        for registry, version in self.exposed:
            registry.withdraw(registry.version(version.number), removal)
        self.require_out_of_service()  # a withdrawn version cannot be promoted, so this holds from now on

    def _begin(self) -> Receipt:
        """Commits and pushes the receipt, and the data without the files. Nothing is deleted yet."""
        workspace, data, name, objects = self.workspace, self.data, self.sought.name, self.stores.objects
        blank = Receipt(name=name, who=git.user(workspace.root), started=_now())
        receipt = (self.receipt or blank).model_copy(deep=True)
        receipt.replaced = data.rewrite(receipt.replaced)
        pairs = sorted(receipt.replaced.items(), key=lambda pair: pair[0].endswith(".dir"))
        for remote in self.stores.remotes:
            stand_ins = [new for old, new in pairs if old in remote.objects]
            for md5 in [EMPTY, *stand_ins] if stand_ins else ():
                if md5 not in remote.objects and objects.cached(md5).exists():
                    remote.upload(md5, objects.cached(md5))
        receipt.finished = None if self.is_new else receipt.finished
        receipt.objects = sorted(self.erased)
        receipt.results = sorted({*receipt.results, *(self.objects - self.erased)})
        receipt.files = sorted({*receipt.files, *data.files})
        receipt.versions = list(dict.fromkeys([*receipt.versions, *(version.title for _, version in self.exposed)]))
        receipt.runs = sorted({*receipt.runs, *(version.run_id for _, version in self.exposed)})
        receipt.write(workspace)
        if data.now in data.items:
            versioning.set_data(workspace, data.current_state(receipt.replaced))
        self._publish(receipt, f"Erase {name}")
        working_copy.catch_up(workspace)
        return receipt

    def _publish(self, receipt: Receipt, message: str) -> None:
        root = self.workspace.root
        tracked = git.git(root, "ls-files", "dvc.lock").split()
        git.commit(root, message, str(receipt.write(self.workspace)), "data.dvc", *tracked)
        if sharing.is_shared(self.workspace):
            sharing.push(self.workspace)

    def _forget_results(self) -> None:
        """Drops the stages with deleted outputs from dvc.lock, or else `dvc pull` would ask for those."""
        if (path := self.workspace.dvc_lock).exists():
            lock = read_locks(path)
            kept = {stage: entry for stage, entry in lock.items() if self.objects.isdisjoint(hashes_of(entry).values())}
            if kept != lock:
                write_lock(path, kept)

    def _shared_leftovers(self) -> Iterator[Deletion]:
        for place, store, is_shared in checkpoint_stores(self.project, self.stores):
            yield from in_store(place, "checkpoints", store, store.files("checkpoints") if is_shared else ())
        if beside := self.stores.beside_data:
            decoded = sorted(beside.files("decoded"), key=lambda file: not file.name.endswith(".json"))
            yield from in_store(self.stores.remotes[0].title, "decoded collections", beside, decoded)
        yield from self.ownership.unregistered_runs(time.time())

    def _stored_objects(self) -> Iterator[Deletion]:
        what = "the files, and results that no remaining version needs"
        for store in self.stores.all:
            yield from store.deletions(what, self.objects - self._needed_by_others[store.title].keys())

    def _still_stored(self) -> list[str]:
        """Lists the stores and the versions' files again, because a store may accept a deletion and keep the file."""
        self.stores.refresh()
        steps = list(self._stored_objects())
        for registry, version in self.exposed:
            steps += run_artifacts.version_files(registry, registry.version(version.number), "")
        return [f"{step.place} still has {counted(len(step.sizes), 'file')} that it should not." for step in steps]

    @cached_property
    def _needed_by_others(self) -> dict[str, dict[str, str]]:
        """By the store's title. It is read once, before the erasure adds listings of its own to the stores."""
        receipt = self.receipt
        recorded = {*receipt.objects, *receipt.results, *receipt.replaced.values()} if receipt else set()
        return {store.title: self.ownership.needed_by_others(store, recorded) for store in self.stores.all}

    def _is_on_receipt(self, version: Version) -> bool:
        """A receipt of release 0.2 has only the versions' numbers."""
        if not self.receipt:
            return False
        return version.run_id in self.receipt.runs if self.receipt.runs else version.title in self.receipt.versions

    def _remaining_versions(self) -> list[Version]:
        gone = {version.run_id for _, version in self.exposed}
        return [version for versions in self.versions.values() for version in versions if version.run_id not in gone]

    @property
    def _marker(self) -> Path:
        """A file whose presence shows that this clone has deleted its caches since the erasure."""
        return self.workspace.scratch / "erased" / Receipt.path(self.workspace, self.sought.name).stem

    def _shared_files(self) -> list[str]:
        if not self.collection:
            return []
        files = self.stores.objects.listing(self.data.now)
        paths = (item.path for item in self.data.items.get(self.data.now, ()))
        return sorted(path for path in paths if (files[path], "") in self.data.spared and files[path] != EMPTY)

    def _unrecorded(self) -> set[str]:
        stores = self.stores
        known = self.ownership.known | stores.expanded(stores.of_other_files()) | self.objects | {EMPTY}
        return {md5 for remote in stores.remotes for md5 in remote.objects} - known


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
