"""From a model's URI or folder to its files."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from urllib.parse import urlparse
from urllib.request import url2pathname

from txst.errors import UserError
from txst.ops.workspace import Workspace, quieten_libraries
from txst.records import digest


@contextmanager
def model_folder(model: str) -> Iterator[Path]:
    if Path(model).is_dir():
        yield _inside(Path(model))
    elif ":/" not in model:
        raise UserError(f'There is no model folder "{model}". Give a folder, or a URI such as models:/NAME@champion.')
    elif (source := _source(model, _tracking_uri())).startswith("file:") and _local_path(source).is_dir():
        yield _inside(_local_path(source))
    else:
        with tempfile.TemporaryDirectory() as download:
            with _mlflow(model) as mlflow:
                folder = mlflow.artifacts.download_artifacts(source, dst_path=download, tracking_uri=_tracking_uri())
            yield _inside(Path(folder))


def champion_uri(pipeline: str, default_name: str) -> str:
    """Inside a workspace of that pipeline, the model's name is the workspace's `registry.model`."""
    from txst.ops.workspace.yaml_files import flatten, read_yaml

    workspace = Workspace.around(Path.cwd())
    settings = flatten(read_yaml(workspace.params)) if workspace else {}
    name = settings.get("registry.model") if settings.get("pipeline") == pipeline else None
    return f"models:/{name or default_name}@champion"


def version_in(folder: Path) -> int | None:
    """The version number in a registered model's files, if they have one."""
    return json.loads(stamp.read_bytes())["version"] if (stamp := folder / "version.json").exists() else None


def _local_path(uri: str) -> Path:
    return Path(url2pathname(urlparse(uri).path))


def _inside(folder: Path) -> Path:
    return folder / "artifacts" / "model" if (folder / "MLmodel").is_file() else folder


def _tracking_uri() -> str | None:
    if (mlflow := sys.modules.get("mlflow")) and mlflow.is_tracking_uri_set():
        return mlflow.get_tracking_uri()
    workspace = Workspace.around(Path.cwd())
    return workspace.tracking_uri if workspace else os.environ.get("MLFLOW_TRACKING_URI")


def _parts(uri: str) -> tuple[str, str | None, str | None]:
    """Name, alias and number."""
    name, at, alias = uri.removeprefix("models:/").partition("@")
    return (name, alias, None) if at else (name.rpartition("/")[0], None, name.rpartition("/")[2])


def _source(uri: str, tracking: str | None) -> str:
    """Where a registered model's files are. Any other URI is its own source."""
    if not tracking and uri.startswith(("models:", "runs:")):
        raise UserError(f"No registry to ask for {uri}. Run this in a workspace, or set MLFLOW_TRACKING_URI.")
    if not uri.startswith("models:/"):
        return uri
    workspace = Workspace.around(Path.cwd())
    if not workspace or tracking != workspace.local_tracking_uri:
        return _ask_registry(uri, tracking)
    # Importing MLflow takes longer than loading a model and using it. So the answer of a workspace's own registry is
    # cached until its database changes.
    states = [(file.stat().st_mtime_ns, file.stat().st_size) for file in sorted(workspace.root.glob("mlflow.db*"))]
    key, cache = digest([tracking, states]), workspace.root / ".txst" / "sources" / digest(uri)
    with suppress(OSError, ValueError):
        cached_key, source = json.loads(cache.read_bytes())
        if cached_key == key:
            return source
    source = _ask_registry(uri, tracking)
    with suppress(OSError):  # the workspace may be read-only
        cache.parent.mkdir(parents=True, exist_ok=True)
        cache.write_text(json.dumps([key, source]))
    return source


def _ask_registry(uri: str, tracking: str | None) -> str:
    # MLflow's own models:/ reader asks the process-wide registry, which is the calling program's to set.
    with _mlflow(uri) as mlflow:
        client, (name, alias, number) = mlflow.MlflowClient(tracking, tracking), _parts(uri)
        return (
            client.get_model_version_by_alias(name, alias) if alias else client.get_model_version(name, number)
        ).source


@contextmanager
def _mlflow(uri: str) -> Iterator[ModuleType]:
    quieten_libraries()
    import mlflow
    from mlflow.exceptions import MlflowException

    try:
        yield mlflow
    except (MlflowException, OSError) as error:
        raise UserError(
            f"Cannot load {uri}: {error}\n`txst models list` shows what there is, and `txst run` trains one."
        ) from error
