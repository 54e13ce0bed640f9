"""Marking a registry's versions in DVC's cache and remote."""

import socket
from collections.abc import Iterable
from pathlib import PurePosixPath

from txst.errors import without_credentials
from txst.ops.dvc import marks, versioning
from txst.ops.mlflow.lineage import Version
from txst.ops.mlflow.registry import Registry
from txst.versions.outputs import output_hashes


def mark_versions(registry: Registry, versions: Iterable[Version]) -> None:
    """Writes the marks that are missing."""
    present = [(version, version.lineage) for version in versions if version.lineage and not version.deleted]
    if not present:
        return
    registry_id, where = registry.history_run(), f"{socket.gethostname()}:{registry.workspace.root}"
    if registry.is_shared:
        where = without_credentials(registry.uri)
    with versioning.dvc(registry.workspace) as repo:
        stores = list(marks.stores_of(repo))
    for store in stores:
        marked = {PurePosixPath(file.name).stem for file in store.files(f"{marks.FOLDER}/{registry_id}")}
        for version, lineage in present:
            if version.run_id not in marked:
                title = f"version {version.number} of {registry.name} at {where}"
                hashes = sorted({lineage.data["data"], *output_hashes(registry, version).values()})
                marks.Mark(registry=registry_id, run_id=version.run_id, title=title, hashes=hashes).write(store)
