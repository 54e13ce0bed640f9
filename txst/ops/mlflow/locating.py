"""From a model's URI or folder to its verified files. The commands, the library and the server all load this way."""

import json
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from txst.errors import REPAIR_A_MODEL, UserError, WithdrawnModel, report_corruption
from txst.ops import checksums
from txst.ops.mlflow.relocating import follow_move
from txst.ops.mlflow.servable import Listing, look_up, parse_uri
from txst.ops.workspace import Workspace, quieten_libraries
from txst.support.records import digest
from txst.version import VERSION

# Without these variables, MLflow's client retries an unreachable server for minutes.
IMPATIENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
}


@dataclass(frozen=True)
class StoredModel:
    folder: Path
    version: int | None
    withdrawn: str | None  # the reason

    @property
    def warning(self) -> str | None:
        name = f"Version {self.version}" if self.version else "This model"
        return self.withdrawn and f"{name} is withdrawn ({self.withdrawn}). Its output may show what was removed."


@contextmanager
def locate(model: str) -> Iterator[StoredModel]:
    """`model` is an MLflow URI or a folder. Warns if the version is withdrawn."""
    listing = _cached_listing(model) if model.startswith("models:/") else Listing(model)
    with tempfile.TemporaryDirectory() as download:
        stored = fetch(listing, None if Path(model).is_dir() else tracking_uri(), Path(download))
        if stored.warning:
            warnings.warn(stored.warning, WithdrawnModel, stacklevel=4)
        yield stored


def fetch(listing: Listing, tracking: str | None, download: Path) -> StoredModel:
    """Remote files go into `download`. They must match their checksums, and those the registry's record of them."""
    if listing.deleted:
        raise UserError(f"The files of version {listing.number} were deleted ({listing.deleted}).")
    folder = _folder_of(listing.files, tracking, download)
    if (folder / "MLmodel").is_file() or (folder / "artifacts").is_dir():  # an MLflow model wraps txst's files
        folder = folder / "artifacts" / "model"
    stamp, has_checksums = _read_stamp(folder), listing.checksums or (folder / checksums.FILE).exists()
    if has_checksums and (names := checksums.damaged(folder, listing.checksums)):
        name = f"Version {listing.number}" if listing.number else f"The model {listing.files}"
        remedy = REPAIR_A_MODEL.replace("VERSION", str(stamp.get("version") or listing.number or "VERSION"))
        raise UserError(f"{name} is damaged: {checksums.describe(names)}. {remedy}")
    return StoredModel(folder, stamp.get("version"), listing.withdrawn or stamp.get("withdrawn"))


def champion_uri(pipeline: str, default_name: str) -> str:
    """Inside a workspace of that pipeline, the model's name is the workspace's `registry.model`."""
    from txst.ops.workspace.yaml_files import flatten, read_yaml

    workspace = Workspace.around(Path.cwd())
    settings = flatten(read_yaml(workspace.params)) if workspace else {}
    name = settings.get("registry.model") if settings.get("pipeline") == pipeline else None
    return f"models:/{name or default_name}@champion"


def pinned_uri(model: str) -> str:
    """An alias becomes the number of the version that it names now. Any other URI or folder stays as it is."""
    if not model.startswith("models:/"):
        return model
    return f"models:/{parse_uri(model)[0]}/{_cached_listing(model).number}"


def version_in(folder: Path) -> int | None:
    """The version number in a registered model's files. The scripts that release 0.1 registered call this."""
    return _read_stamp(folder).get("version")


def tracking_uri() -> str | None:
    if (mlflow := sys.modules.get("mlflow")) and mlflow.is_tracking_uri_set():
        return mlflow.get_tracking_uri()
    workspace = Workspace.around(Path.cwd())
    return workspace.tracking_uri if workspace else os.environ.get("MLFLOW_TRACKING_URI")


def registry_for(uri: str) -> str:
    """The tracking URI at which to look for a models:/ URI."""
    if not (tracking := tracking_uri()):
        raise _no_registry(uri)
    if (workspace := Workspace.around(Path.cwd())) and tracking == workspace.local_tracking_uri:
        if not (workspace.root / "mlflow.db").exists():  # asking MLflow would create the database
            raise UserError(f"Cannot load {uri}: this workspace has no versions. `txst run` trains one.")
        follow_move(workspace.root)
    return tracking


@contextmanager
def asking_mlflow(uri: str) -> Iterator[ModuleType]:
    """Imports MLflow, and reports its errors as a failure to load `uri`."""
    quieten_libraries()
    import mlflow
    from mlflow.exceptions import MlflowException

    try:
        yield mlflow
    except (MlflowException, OSError) as error:
        raise UserError(
            f"Cannot load {uri}: {error}\n`txst models list` shows what there is, `txst run` trains one, "
            "and `txst models repair` restores a version's files."
        ) from error


def _cached_listing(uri: str) -> Listing:
    """Importing MLflow is slower than using a model, so a local registry's answer is cached until it changes."""
    tracking, workspace = registry_for(uri), Workspace.around(Path.cwd())
    if not workspace or tracking != workspace.local_tracking_uri:
        return _ask_registry(uri, tracking)
    states = [(file.stat().st_mtime_ns, file.stat().st_size) for file in sorted(workspace.root.glob("mlflow.db*"))]
    key, cache = digest([tracking, states, VERSION]), workspace.root / ".txst" / "sources" / digest(uri)
    with suppress(OSError, ValueError, TypeError):
        checksum, fields = json.loads(cache.read_bytes())
        if checksum == digest([key, fields]):
            return Listing(*fields)
    listing = _ask_registry(uri, tracking)
    with suppress(OSError):  # the workspace may be read-only
        cache.parent.mkdir(parents=True, exist_ok=True)
        cache.write_text(json.dumps([digest([key, listing]), listing]))
    return listing


def _ask_registry(uri: str, tracking: str) -> Listing:
    # MLflow's models:/ reader would use the process-wide registry URI, which belongs to the calling program.
    with asking_mlflow(uri) as mlflow:
        listing = look_up(mlflow.MlflowClient(tracking, tracking), uri)
    if listing.refusal:
        raise UserError(listing.refusal)
    return listing


def _folder_of(source: str, tracking: str | None, download: Path) -> Path:
    local = Path(url2pathname(urlparse(source).path) if source.startswith("file:") else source)
    if local.is_dir():
        return local
    if ":/" not in source:
        raise UserError(f'There is no model folder "{source}". Give a folder, or a URI such as models:/NAME@champion.')
    if source.startswith("runs:") and not tracking:
        raise _no_registry(source)
    with asking_mlflow(source) as mlflow:
        return Path(mlflow.artifacts.download_artifacts(source, dst_path=str(download), tracking_uri=tracking))


def _read_stamp(folder: Path) -> dict[str, Any]:
    with report_corruption(path := folder / checksums.STAMP, REPAIR_A_MODEL):
        return dict(json.loads(path.read_bytes())) if path.exists() else {}


def _no_registry(uri: str) -> UserError:
    return UserError(f"No registry to ask for {uri}. Run this in a workspace, or set MLFLOW_TRACKING_URI.")
