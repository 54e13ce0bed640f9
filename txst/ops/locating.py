"""From a model's URI or folder to its files."""

import json
import os
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote, urlparse
from urllib.request import url2pathname

from txst.errors import UserError
from txst.ops.workspace import Workspace, quieten_libraries

_SOURCE_OF = """
    SELECT source FROM model_versions LEFT JOIN registered_model_aliases USING (name, version)
    WHERE name = ? AND (alias = ? OR version = ?) AND current_stage != 'Deleted_Internal'
"""


@contextmanager
def model_folder(model: str) -> Iterator[Path]:
    if Path(model).is_dir():
        yield _inside(Path(model))
    elif ":/" not in model:
        raise UserError(f'There is no model folder "{model}". Give a folder, or a URI such as models:/NAME@champion.')
    elif folder := _in_local_registry(model, _tracking_uri()):
        yield _inside(folder)
    else:
        with tempfile.TemporaryDirectory() as download:
            yield _inside(_download(model, _tracking_uri(), download))


def champion_uri(pipeline: str, default_name: str) -> str:
    """Under the name that the workspace gives it, if this is in one of that pipeline."""
    from txst.ops.settings import flatten, read_yaml

    workspace = Workspace.around(Path.cwd())
    settings = flatten(read_yaml(workspace.params)) if workspace else {}
    name = settings.get("registry.model") if settings.get("pipeline") == pipeline else None
    return f"models:/{name or default_name}@champion"


def version_in(folder: Path) -> int | None:
    """Of a registered model's files."""
    return json.loads(stamp.read_bytes())["version"] if (stamp := folder / "version.json").exists() else None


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


def _in_local_registry(uri: str, tracking: str | None) -> Path | None:
    """Importing MLflow to read one row would take longer than loading the model and painting."""
    if not (uri.startswith("models:/") and tracking and tracking.startswith("sqlite:///")):
        return None
    address = f"{Path(unquote(tracking.removeprefix('sqlite:///'))).absolute().as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        for (source,) in database.execute(_SOURCE_OF, _parts(uri)):
            if source.startswith("file:") and (folder := Path(url2pathname(urlparse(source).path))).is_dir():
                return folder
    return None


def _download(uri: str, tracking: str | None, folder: str) -> Path:
    if not tracking and uri.startswith(("models:", "runs:")):
        raise UserError(f"No registry to ask for {uri}. Run this in a workspace, or set MLFLOW_TRACKING_URI.")
    quieten_libraries()
    import mlflow
    from mlflow.exceptions import MlflowException

    try:
        if uri.startswith("models:/"):
            # MLflow's own models:/ reader asks the process-wide registry, which is the caller's to set.
            client, (name, alias, number) = mlflow.MlflowClient(tracking, tracking), _parts(uri)
            found = client.get_model_version_by_alias(name, alias) if alias else client.get_model_version(name, number)
            uri = found.source
        return Path(mlflow.artifacts.download_artifacts(uri, dst_path=folder, tracking_uri=tracking))
    except (MlflowException, OSError) as error:
        raise UserError(
            f"Cannot load {uri}: {error}\n`txst models list` shows what there is, and `txst run` trains one."
        ) from error
