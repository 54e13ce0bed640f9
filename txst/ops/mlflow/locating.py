"""From a model's URI or folder to its files."""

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

from txst.errors import REPAIR_A_MODEL, UserError, WithdrawnModel, naming_damage
from txst.ops import checksums
from txst.ops.mlflow import servable
from txst.ops.mlflow.relocating import follow_move
from txst.ops.workspace import Workspace, quieten_libraries
from txst.support.records import digest
from txst.version import VERSION

# Without these, MLflow's client retries an absent server for minutes.
IMPATIENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
}


@dataclass(frozen=True)
class StoredModel:
    folder: Path
    version: int | None
    withdrawn: str | None  # why

    @property
    def warning(self) -> str | None:
        name = f"Version {self.version}" if self.version else "This model"
        return self.withdrawn and f"{name} is withdrawn ({self.withdrawn}). Its output may show what was removed."


@contextmanager
def locate(model: str) -> Iterator[StoredModel]:
    """Checks the files against their checksums, if they have any, and warns if the version is withdrawn."""
    with _fetched(model) as (folder, withdrawn):
        stamp = stamp_in(folder)
        stored = StoredModel(folder, stamp.get("version"), withdrawn or stamp.get("withdrawn"))
        if (folder / checksums.FILE).exists() and (names := checksums.damaged(folder)):
            remedy = REPAIR_A_MODEL.replace("VERSION", str(stored.version or "VERSION"))
            raise UserError(f"The model {model} is damaged: {checksums.describe(names)}. {remedy}")
        if stored.warning:
            warnings.warn(stored.warning, WithdrawnModel, stacklevel=4)
        yield stored


@contextmanager
def model_folder(model: str) -> Iterator[Path]:
    with locate(model) as stored:
        yield stored.folder


def champion_uri(pipeline: str, default_name: str) -> str:
    """Inside a workspace of that pipeline, the model's name is the workspace's `registry.model`."""
    from txst.ops.workspace.yaml_files import flatten, read_yaml

    workspace = Workspace.around(Path.cwd())
    settings = flatten(read_yaml(workspace.params)) if workspace else {}
    name = settings.get("registry.model") if settings.get("pipeline") == pipeline else None
    return f"models:/{name or default_name}@champion"


def version_in(folder: Path) -> int | None:
    """The version number in a registered model's files, if they have one."""
    return stamp_in(folder).get("version")


def stamp_in(folder: Path) -> dict[str, Any]:
    with naming_damage(path := folder / checksums.STAMP, REPAIR_A_MODEL):
        return dict(json.loads(path.read_bytes())) if path.exists() else {}


@contextmanager
def _fetched(model: str) -> Iterator[tuple[Path, str | None]]:
    """The model's folder, and why its registry has withdrawn it, if so."""
    source, withdrawn = _source(model) if model.startswith("models:/") else (model, None)
    with tempfile.TemporaryDirectory() as download:
        yield folder_of(source, None if Path(model).is_dir() else tracking_uri(), Path(download)), withdrawn


def folder_of(source: str, tracking: str | None, download: Path) -> Path:
    """The model's own files. Those that are not on this machine are fetched into `download`."""
    if Path(source).is_dir():
        return _inside(Path(source))
    if ":/" not in source:
        raise UserError(f'There is no model folder "{source}". Give a folder, or a URI such as models:/NAME@champion.')
    if source.startswith("file:") and _local_path(source).is_dir():
        return _inside(_local_path(source))
    if source.startswith("runs:") and not tracking:
        raise _no_registry(source)
    with asking_mlflow(source) as mlflow:
        return _inside(Path(mlflow.artifacts.download_artifacts(source, dst_path=str(download), tracking_uri=tracking)))


def registry_for(uri: str) -> str:
    """The tracking URI at which to look for a models:/ URI."""
    if not (tracking := tracking_uri()):
        raise _no_registry(uri)
    if (workspace := Workspace.around(Path.cwd())) and tracking == workspace.local_tracking_uri:
        if not (workspace.root / "mlflow.db").exists():  # asking MLflow would create the database
            raise UserError(f"Cannot load {uri}: this workspace has no versions. `txst run` trains one.")
        follow_move(workspace.root)
    return tracking


def _no_registry(uri: str) -> UserError:
    return UserError(f"No registry to ask for {uri}. Run this in a workspace, or set MLFLOW_TRACKING_URI.")


def _local_path(uri: str) -> Path:
    return Path(url2pathname(urlparse(uri).path))


def _inside(folder: Path) -> Path:
    return (
        folder / "artifacts" / "model" if (folder / "MLmodel").is_file() or (folder / "artifacts").is_dir() else folder
    )


def tracking_uri() -> str | None:
    if (mlflow := sys.modules.get("mlflow")) and mlflow.is_tracking_uri_set():
        return mlflow.get_tracking_uri()
    workspace = Workspace.around(Path.cwd())
    return workspace.tracking_uri if workspace else os.environ.get("MLFLOW_TRACKING_URI")


def parts_of(uri: str) -> tuple[str, str | None, str | None]:
    """Name, alias and number."""
    name, at, alias = uri.removeprefix("models:/").partition("@")
    return (name, alias, None) if at else (name.rpartition("/")[0], None, name.rpartition("/")[2])


def _source(uri: str) -> tuple[str, str | None]:
    """Where a registered model's files are, and why it is withdrawn, if so."""
    tracking, workspace = registry_for(uri), Workspace.around(Path.cwd())
    if not workspace or tracking != workspace.local_tracking_uri:
        return _ask_registry(uri, tracking)
    # Importing MLflow takes longer than loading a model and using it. So the answer of a workspace's own registry is
    # cached until its database changes.
    states = [(file.stat().st_mtime_ns, file.stat().st_size) for file in sorted(workspace.root.glob("mlflow.db*"))]
    key, cache = digest([tracking, states, VERSION]), workspace.root / ".txst" / "sources" / digest(uri)
    with suppress(OSError, ValueError, TypeError):
        cached_key, source, withdrawn = json.loads(cache.read_bytes())
        if cached_key == digest([key, source, withdrawn]):
            return source, withdrawn
    source, withdrawn = _ask_registry(uri, tracking)
    with suppress(OSError):  # the workspace may be read-only
        cache.parent.mkdir(parents=True, exist_ok=True)
        cache.write_text(json.dumps([digest([key, source, withdrawn]), source, withdrawn]))
    return source, withdrawn


def _ask_registry(uri: str, tracking: str | None) -> tuple[str, str | None]:
    # MLflow's own models:/ reader asks the process-wide registry, which is the calling program's to set.
    with asking_mlflow(uri) as mlflow:
        client, (name, alias, number) = mlflow.MlflowClient(tracking, tracking), parts_of(uri)
        found = client.get_model_version_by_alias(name, alias) if alias else client.get_model_version(name, number)
        if alias and (why := servable.refusal(client, found)):
            raise UserError(servable.explained(uri, name, found.version, why))
        found = servable.original_of(client, found)
        if why := found.tags.get("deleted"):
            raise UserError(f"Cannot load {uri}: the files of version {found.version} were deleted ({why}).")
        return found.source, found.tags.get("withdrawn")


@contextmanager
def asking_mlflow(uri: str) -> Iterator[ModuleType]:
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
