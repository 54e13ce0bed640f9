"""Withdrawing the versions that were trained on a removed class, and keeping out new ones from an outdated clone."""

import shlex
from datetime import UTC, datetime

from txst.data.index import Exclusion
from txst.errors import UserError
from txst.ops.kubeflow import checkout
from txst.ops.mlflow.lineage import ClassRemoval, Lineage, Version
from txst.ops.mlflow.registry import Registry
from txst.ops.workspace import git
from txst.versions import descriptions


def withdraw_versions(registry: Registry, removed: Exclusion, commit_message: str | None) -> list[Version]:
    """`commit_message` is that of the commit which will exclude the class, or None if it is excluded already."""
    removal = ClassRemoval(
        name=removed.name,
        aliases=removed.aliases,
        who=git.user(registry.workspace.root),
        when=datetime.now(UTC).isoformat(),
        commit_message=commit_message or "",
    )
    registries = registry.with_targets()
    for each in registries:  # so that one which cannot be reached leaves them all as they were
        each.model()
    # The removal is recorded before the versions are listed, and a run reads the removals after registering.
    # So whichever of the two comes second sees the other.
    if commit_message:
        registry.record_removal(removal)
    affected = []
    for each in registries:
        for version in each.versions():
            if version.lineage and removed.matches(version.lineage.seen):
                each.withdraw(version, removal)
                descriptions.describe(each, version.number)
                affected.append(version)
    return affected


def require_current(registry: Registry, lineage: Lineage, version: Version | None = None) -> None:
    """Refuses a model of a removed class, unless its commit follows the removal, and so allows the class again."""
    for removal in registry.removals():
        saw_it = Exclusion(name=removal.name, aliases=removal.aliases).matches(lineage.seen)
        if saw_it and not _is_in_history(registry, removal, lineage.git.commit or "HEAD"):
            if version:
                registry.withdraw(version, removal)
            raise UserError(
                f"This model was trained on {removal.name}, which {removal.who} removed on {removal.when[:10]}. "
                f"Get that change with `git pull`, or make it here with: "
                f"txst data remove {shlex.quote(removal.name)}"
            )


def _is_in_history(registry: Registry, removal: ClassRemoval, commit: str) -> bool:
    """Looks for the removal's commit by its message and time, which survive a rebase or a squash."""
    root = registry.workspace.root
    checkout.fetch_history(root, commit)
    times = git.git(root, "log", "--format=%at", "--fixed-strings", f"--grep={removal.commit_message}", commit)
    return any(int(time) >= int(datetime.fromisoformat(removal.when).timestamp()) for time in times.split())
