"""`txst gc`: freeing what no version in use, no branch and no unfinished run needs."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from txst.cleanup import run_artifacts
from txst.cleanup.deletions import Deletion, in_store
from txst.cleanup.dvc_stores import DvcStores
from txst.cleanup.ownership import Ownership, spared_for_others
from txst.ops.dvc import versioning
from txst.ops.dvc.objects import MissingObject
from txst.ops.dvc.snapshots import Snapshot
from txst.ops.dvc.storage import Store
from txst.ops.dvc.transaction import JOURNAL
from txst.ops.kubeflow import claims
from txst.ops.mlflow.history import ChampionHistory, rollback_target
from txst.ops.mlflow.lineage import Version
from txst.ops.mlflow.registry import Registry
from txst.ops.workspace import git
from txst.project import Project
from txst.runs import planning
from txst.support.console import counted, progress_bar, some
from txst.support.files import write_atomically
from txst.versions.verdicts import awaits_approval

# The objects that gc is deleting. A folder's listing goes before its files, so after a kill only this file names them.
PENDING = Path(JOURNAL).with_name("gc.json")


@dataclass(frozen=True)
class Plan:
    kept: dict[str, list[str]]  # why, by version
    running: list[str]  # the ids of unfinished runs on a cluster
    deletions: list[Deletion]
    objects: set[str]
    left: list[str]  # what is not provably this workspace's alone


def plan(project: Project, stores: DvcStores, keep: int, *, unshared: bool = False) -> Plan:
    workspace, cluster = project.workspace, project.params.cluster
    git.git(workspace.root, "fetch", "-q", "--all", "--prune")
    ownership, heads = Ownership(project, stores, unshared=unshared), stores.at_heads("data.dvc", "dvc.lock")
    branches = {name.rpartition("origin/")[2] for name in heads} - {project.params.registry.branch}
    kept = _kept(ownership.versions, keep, branches)

    needed, remaining = stores.of_other_files(), []
    before, why = time.time() - claims.lifetime(cluster), f"freed by txst gc on {datetime.now(UTC):%Y-%m-%d}"
    deletions: list[Deletion] = []
    listed = [(registry, version) for registry, versions in ownership.versions.items() for version in versions]
    with progress_bar("Reading the versions") as progress:
        for done, (registry, version) in enumerate(listed):
            progress(done, len(listed))
            if version.lineage and version.title in kept and not version.deleted:
                needed |= {version.lineage.data["data"], *ownership.results[version.title]}
                remaining.append(version)
            elif version.lineage:  # one that txst did not register is never touched
                deletions += run_artifacts.version_files(registry, version, why)
    needed |= ownership.foreign_results | {v.lineage.data["data"] for v in ownership.foreign_versions if v.lineage}
    deletions += ownership.unregistered_runs(before)

    data, pending = ownership.data, _pending(project)
    running = claims.read(stores.beside_data, cluster) if stores.beside_data else {}
    needed = needed.union(*heads.values(), *running.values(), *map(stores.in_file, ("data.dvc", "dvc.lock")))
    needed |= {ownership.replaced.get(md5, md5) for md5 in needed}
    garbage = (ownership.known | pending) - stores.expanded(needed)
    # An old listing of data/ is small, and lets a clone that is behind catch up.
    garbage -= {md5 for md5 in data if stores.expanded([md5]) & garbage == {md5}}
    foreign = [version.title for version in ownership.foreign_versions]
    left = [f"The versions {some(foreign)}, which are not provably this workspace's."] if foreign else []
    for store in stores.all:
        theirs = ownership.needed_by_others(store, pending)
        deletions += store.deletions("old data and results", garbage - theirs.keys())
        if line := spared_for_others(store, garbage, theirs):
            left.append(line)
        if not store.is_private and (unknown := store.objects.keys() - ownership.known - pending):
            left.append(f"{counted(len(unknown), 'file')} in {store.title} that no commit, version or run here names.")
    deletions += ownership.stale_marks(remaining)
    deletions += _checkpoints(project, stores, before)
    deletions += _task_files(stores, needed & data, before, running.keys())
    return Plan(kept, list(running), deletions, garbage, left)


def collect(project: Project, plan: Plan) -> None:
    journal = project.workspace.root / PENDING
    write_atomically(journal, json.dumps(sorted(plan.objects)))
    (journal.parent / ".gitignore").write_text("*\n")
    for deletion in plan.deletions:
        deletion.run()
    journal.unlink()


def _kept(versions: Mapping[Registry, list[Version]], keep: int, branches: Set[str]) -> dict[str, list[str]]:
    kept: dict[str, list[str]] = defaultdict(list)
    for registry, listed in versions.items():
        for version, why in _worth_keeping(registry, listed, keep, branches):
            kept[version.title].append(why)
            if version.lineage and version.lineage.copied_from:
                kept[str(version.lineage.copied_from.version)].append(f"copied as version {version.title}")
    # A run with nothing new pins the same parent again. Without it, it would train anew, and might undo a rollback.
    trained = next(iter(versions.values()))  # the promotion targets follow the workspace's own registry
    present = {version.number for version in trained if not version.deleted}
    for version in [version for version in trained if version.title in kept]:
        if version.lineage and version.lineage.parent in present and str(version.lineage.parent) not in kept:
            kept[str(version.lineage.parent)].append(f"version {version.number} continues from it")
    return {title: kept[title] for title in sorted(kept, key=lambda title: (len(title), title))}


def _worth_keeping(
    registry: Registry, versions: Sequence[Version], keep: int, branches: Set[str]
) -> Iterator[tuple[Version, str]]:
    present = [version for version in versions if not version.deleted]
    previous, champion = rollback_target(ChampionHistory(registry).changes()), registry.aliases().get("champion", 0)
    baseline = registry.ancestors(registry.version(champion))[-1:] if champion else []
    newest = {version.lineage.git.branch: version for version in present if version.lineage}
    for version in present:
        reasons = {
            **dict.fromkeys(version.aliases, True),
            "the rollback target": version.number == previous and not version.withdrawn,
            f"one of the last {keep}": version in present[-keep:],
            "awaiting approval": awaits_approval(version) and version.number > champion,
            "the gate's from-scratch baseline": version.number in baseline and not version.withdrawn,
            **{f"copied as version {copy.version} of {copy.name}": True for copy in registry.copies(version.run_id)},
            "not registered by txst": version.lineage is None,
            **{f"the last of the branch {name}": newest.get(name) is version for name in branches},
        }
        yield from ((version, why) for why, applies in reasons.items() if applies)


def _pending(project: Project) -> set[str]:
    with suppress(FileNotFoundError, ValueError):
        return set(json.loads((project.workspace.root / PENDING).read_bytes()))
    return set()


def _checkpoints(project: Project, stores: DvcStores, before: float) -> Iterator[Deletion]:
    """The next run's checkpoint stays. So do recent ones in a shared store, where another machine may be training."""
    upcoming = planning.plan_run(project).checkpoint_name(versioning.data_hash(project.workspace))
    for place, store, is_shared in checkpoint_stores(project, stores):
        old = [file for file in store.files("checkpoints") if file.modified < before or not is_shared]
        yield from in_store(place, "checkpoints", store, [file for file in old if upcoming not in file.name])


def checkpoint_stores(project: Project, stores: DvcStores) -> Iterator[tuple[str, Store, bool]]:
    """Each store that may hold checkpoints, with its title and whether other machines use it."""
    yield "this workspace", Store.at(str(project.workspace.scratch)), False
    if stores.beside_data:
        yield stores.remotes[0].title, stores.beside_data, True
    if url := project.params.checkpoints.url:
        yield url, Store.at(url), True


def _task_files(stores: DvcStores, data: Set[str], before: float, running: Set[str]) -> Iterator[Deletion]:
    """Expired claims, and caches of decoded collections other than the newest for each collection still needed."""
    if not (store := stores.beside_data):
        return
    collections = set()
    for md5 in data:
        with suppress(MissingObject):
            snapshot = Snapshot(stores.objects, md5)
            collections |= {snapshot.hash_of(path).removesuffix(".dir") for path in snapshot.collections}
    decoded = sorted(store.files("decoded"), key=lambda file: file.modified)
    newest = {Path(file.name).stem: Path(file.name).parent for file in decoded}
    wanted = {folder / stem for stem, folder in newest.items() if stem in collections}
    idle = [file for file in decoded if not (running and file.modified > before)]
    stale = [file for file in idle if Path(file.name).with_suffix("") not in wanted]
    expired = [f for f in store.files(claims.FOLDER) if f.name.split("/")[1] not in running and f.modified < before]
    # A listing says that its database is there, so the listings go first.
    listings, place = [file for file in stale if file.name.endswith(".json")], stores.remotes[0].title
    databases = [file for file in stale if not file.name.endswith(".json")]
    yield from in_store(place, "lists of decoded collections", store, listings)
    yield from in_store(place, "decoded collections, and failed runs' claims", store, databases + expired)
