"""`txst data remove`: taking a collection or a class out of training. Its files stay in DVC until they are erased."""

import shlex
from contextlib import suppress
from dataclasses import dataclass

from txst.cleanup.dvc_stores import DvcStores
from txst.data.collections import check_out_indexes
from txst.data.index import INDEX_FILE, Exclusion
from txst.data.names import fold
from txst.errors import UserError
from txst.ops.dvc import transaction
from txst.ops.dvc.versioning import dvc
from txst.ops.mlflow.lineage import Version
from txst.ops.workspace import git
from txst.product import Classes
from txst.project import Project
from txst.versions.withdrawal import withdraw_versions


@dataclass(frozen=True)
class Removal:
    """What was removed: a collection, or one class from all collections."""

    collection: str | None = None
    held: tuple[str, ...] = ()  # the classes that the collection held
    excluded: Exclusion | None = None
    withdrawn: tuple[Version, ...] = ()  # the versions that were trained on the excluded class


def remove(project: Project, name: str) -> Removal:
    """`name` is a collection, as NAME or KIND/NAME, or else a class. Hold the workspace's lock."""
    workspace, known = project.workspace, check_out_indexes(project)
    entries = [(kind, entry) for kind, index in known.items() for entry in index.collections]
    matches = [(kind, entry) for kind, entry in entries if name in (entry.name, f"{kind}/{entry.name}")]
    if len(matches) > 1:
        raise UserError(f'"{name}" is ambiguous. Say {" or ".join(f"{kind}/{name}" for kind, _ in matches)}.')
    if not matches:
        return remove_class(project, name)
    kind, entry = matches[0]
    index, folder = known[kind], workspace.data / kind
    if "/" not in name and any(fold(held) == fold(name) for other in index.collections for held in other.classes):
        # The name is a class's too. Removing only the files would leave models that learnt it in service.
        return remove_class(project, name)
    if "/" not in name and (meant := _class_named(project, name)):
        raise UserError(
            f'"{name}" is a collection, and also names {meant}. To exclude {meant} for good and withdraw the versions '
            f"that saw it: txst data remove {shlex.quote(meant)}\n"
            f"To take away only these files: txst data remove {shlex.quote(f'{kind}/{name}')}"
        )
    paths = [folder / entry.name, folder / INDEX_FILE]
    with transaction.changing_data(workspace, f"Remove {kind}: {entry.name}", paths):
        remaining = tuple(other for other in index.collections if other.name != entry.name)
        index.model_copy(update={"collections": remaining}).write(folder)
    return Removal(collection=f"{kind}/{entry.name}", held=tuple(entry.classes))


def _class_named(project: Project, name: str) -> str | None:
    with suppress(UserError):
        return find_class(project, name).name
    return None


def find_class(project: Project, name: str) -> Exclusion:
    return _classes(project, name).find(project, name)


def remove_class(project: Project, name: str) -> Removal:
    """Excludes a class from all collections, and withdraws the versions that were trained on it."""
    workspace, indexes, classes = project.workspace, check_out_indexes(project), _classes(project, name)
    removed = classes.find(project, name)
    message = f"Remove the {classes.noun} {removed.name}"
    kinds = (removed.kind,) if removed.kind else classes.kinds
    exclusions = {kind: removed.model_copy(update={"kind": kind}) for kind in kinds}
    new = {kind: exclusion for kind, exclusion in exclusions.items() if exclusion not in indexes[kind].excluded}
    # The registry goes first. If it cannot be reached, nothing has changed and the command can be run again.
    affected = withdraw_versions(project.registry, removed, message if new else None)
    for kind, exclusion in new.items():
        index, folder = indexes[kind], workspace.data / kind
        with transaction.changing_data(workspace, message, [folder / INDEX_FILE]):
            others = tuple(other for other in index.excluded if fold(other.name) != fold(removed.name))
            index.model_copy(update={"excluded": (*others, exclusion)}).write(folder)
    return Removal(excluded=removed, withdrawn=tuple(affected))


def require_registry_reached(project: Project, name: str) -> None:
    """A clone that lacks the team's registry has withdrawn nothing, so the class would stay in service."""
    if project.registry.model():
        return
    with dvc(project.workspace) as repo:
        stores = DvcStores(project.workspace, repo)
        data = stores.in_history("data.dvc")
        marked = any(data.intersection(mark.hashes) for store in stores.all for mark in store.marks.values())
    if marked or git.git(project.workspace.root, "log", "-1", "--format=%H", "--", "dvc.lock"):
        raise UserError(
            f"No version was withdrawn: this workspace has trained models, but its registry is not here. Repeat "
            f"`txst data remove {shlex.quote(name)}` with registry.uri set, or after `git pull` where the registry is."
        )


def _classes(project: Project, name: str) -> Classes:
    if not project.product.classes:
        raise UserError(f'No collection is named "{name}". Give one as KIND/NAME; see `txst data list`.')
    return project.product.classes
