"""The outputs of the run that made a version, fetched by the hashes in that run's dvc.lock."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from txst.data.erasures import surviving_data
from txst.errors import UserError, report_corruption
from txst.ops.dvc.locks import output_hashes_in
from txst.ops.dvc.objects import MissingObject, Objects, overlaps
from txst.ops.dvc.versioning import dvc
from txst.ops.mlflow.lineage import Version
from txst.ops.mlflow.registry import Registry


def output_hashes(registry: Registry, version: Version) -> dict[str, str]:
    """DVC's hash of data/ and of each stage output, by path."""
    with tempfile.TemporaryDirectory() as folder:
        lock = registry.download(version, Path(folder), "dvc.lock")
        with report_corruption(Path(f"The dvc.lock of version {version.number}"), "Train a new version."):
            recorded = output_hashes_in(lock)
    hashes = {path: md5 for path, md5 in recorded.items() if not path.startswith("/") and ".." not in path}
    if version.lineage:
        hashes["data"] = surviving_data(registry.workspace, version.lineage.data["data"])
    return hashes


def restore_outputs(registry: Registry, version: Version, paths: Iterable[str], root: Path) -> None:
    """Writes `paths` under `root`, as in a workspace. The workspace itself is neither read nor changed."""
    outputs = {root / path: md5 for path, md5 in output_hashes(registry, version).items()}
    wanted = [root / path for path in paths]
    for path in wanted:
        if not overlaps(path, outputs):
            raise UserError(f"The run of version {version.number} made no {path.relative_to(root)}.")
    with dvc(registry.workspace) as repo:
        objects = Objects(repo)
        try:
            for file, md5 in objects.files(outputs, wanted).items():
                objects.copy(md5, file, str(file.relative_to(root)))
        except MissingObject as error:
            raise UserError(
                f"The results of version {version.number}'s run are not here. {error} "
                "Give this command where it was trained, or run `dvc push` there; "
                "after a later run, `dvc push --all-commits`."
            ) from error
