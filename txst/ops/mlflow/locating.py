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
from txst.ops.workspace import Workspace, quieten_libraries
from txst.records import digest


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
        stamp = _stamp(folder)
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
    return _stamp(folder).get("version")


def _stamp(folder: Path) -> dict[str, Any]:
    with naming_damage(path := folder / checksums.STAMP, REPAIR_A_MODEL):
        return dict(json.loads(path.read_bytes())) if path.exists() else {}


@contextmanager
def _fetched(model: str) -> Iterator[tuple[Path, str | None]]:
    """The model's folder, and why its registry has withdrawn it, if so."""
    if Path(model).is_dir():
        yield _inside(Path(model)), None
        return
    if ":/" not in model:
        raise UserError(f'There is no model folder "{model}". Give a folder, or a URI such as models:/NAME@champion.')
    source, withdrawn = _source(model, _tracking_uri())
    if source.startswith("file:") and _local_path(source).is_dir():
        yield _inside(_local_path(source)), withdrawn
        return
    with tempfile.TemporaryDirectory() as download:
        with _mlflow(model) as mlflow:
            folder = mlflow.artifacts.download_artifacts(source, dst_path=download, tracking_uri=_tracking_uri())
        yield _inside(Path(folder)), withdrawn


def _local_path(uri: str) -> Path:
    return Path(url2pathname(urlparse(uri).path))


def _inside(folder: Path) -> Path:
    return (
        folder / "artifacts" / "model" if (folder / "MLmodel").is_file() or (folder / "artifacts").is_dir() else folder
    )


def _tracking_uri() -> str | None:
    if (mlflow := sys.modules.get("mlflow")) and mlflow.is_tracking_uri_set():
        return mlflow.get_tracking_uri()
    workspace = Workspace.around(Path.cwd())
    return workspace.tracking_uri if workspace else os.environ.get("MLFLOW_TRACKING_URI")


def _parts(uri: str) -> tuple[str, str | None, str | None]:
    """Name, alias and number."""
    name, at, alias = uri.removeprefix("models:/").partition("@")
    return (name, alias, None) if at else (name.rpartition("/")[0], None, name.rpartition("/")[2])


def _source(uri: str, tracking: str | None) -> tuple[str, str | None]:
    """Where a registered model's files are, and why it is withdrawn, if so. Any other URI is its own source."""
    if not tracking and uri.startswith(("models:", "runs:")):
        raise UserError(f"No registry to ask for {uri}. Run this in a workspace, or set MLFLOW_TRACKING_URI.")
    if not uri.startswith("models:/"):
        return uri, None
    workspace = Workspace.around(Path.cwd())
    if not workspace or tracking != workspace.local_tracking_uri:
        return _ask_registry(uri, tracking)
    # Importing MLflow takes longer than loading a model and using it. So the answer of a workspace's own registry is
    # cached until its database changes.
    states = [(file.stat().st_mtime_ns, file.stat().st_size) for file in sorted(workspace.root.glob("mlflow.db*"))]
    if not states:  # asking MLflow would create the database
        raise UserError(f"Cannot load {uri}: this workspace has no versions. `txst run` trains one.")
    key, cache = digest([tracking, states]), workspace.root / ".txst" / "sources" / digest(uri)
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
    with _mlflow(uri) as mlflow:
        client, (name, alias, number) = mlflow.MlflowClient(tracking, tracking), _parts(uri)
        found = client.get_model_version_by_alias(name, alias) if alias else client.get_model_version(name, number)
        return found.source, found.tags.get("withdrawn")


@contextmanager
def _mlflow(uri: str) -> Iterator[ModuleType]:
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
