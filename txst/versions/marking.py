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
    own = registry.history_run()
    where = (
        without_credentials(registry.uri) if registry.is_shared else f"{socket.gethostname()}:{registry.workspace.root}"
    )
    with versioning.dvc(registry.workspace) as repo:
        stores = list(marks.stores_of(repo))
    for store in stores:
        marked = {PurePosixPath(file.name).stem for file in store.files(f"{marks.FOLDER}/{own}")}
        for version, lineage in present:
            if version.run_id not in marked:
                title = f"version {version.number} of {registry.name} at {where}"
                hashes = sorted({lineage.data["data"], *output_hashes(registry, version).values()})
                marks.Mark(registry=own, run_id=version.run_id, title=title, hashes=hashes).write(store)
