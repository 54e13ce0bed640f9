"""From a model's URI or folder to its files."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from txst.errors import UserError
from txst.ops.workspace import Workspace, quieten_libraries

CHAMPION = "models:/txst@champion"


@contextmanager
def model_folder(model: str) -> Iterator[Path]:
    if Path(model).is_dir():
        yield _inside(Path(model))
    elif ":/" not in model:
        raise UserError(f'There is no model folder "{model}". Give a folder, or a URI such as {CHAMPION}.')
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield _inside(_download(model, folder))


def _inside(folder: Path) -> Path:
    return folder / "artifacts" / "model" if (folder / "MLmodel").is_file() else folder


def _download(uri: str, folder: str) -> Path:
    quieten_libraries()
    import mlflow
    from mlflow.exceptions import MlflowException

    workspace = Workspace.around(Path.cwd())
    if os.environ.get("MLFLOW_TRACKING_URI") or not workspace:
        if not mlflow.is_tracking_uri_set() and uri.startswith(("models:", "runs:")):
            raise UserError(f"No registry to ask for {uri}. Run this in a workspace, or set MLFLOW_TRACKING_URI.")
        tracking = mlflow.get_tracking_uri()
    else:
        tracking = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else workspace.tracking_uri
    try:
        if uri.startswith("models:/"):
            # MLflow's own models:/ reader asks the process-wide registry, which is the caller's to set.
            client, (name, at, alias) = (
                mlflow.MlflowClient(tracking, tracking),
                uri.removeprefix("models:/").partition("@"),
            )
            name, _, number = (name, "", "") if at else name.rpartition("/")
            uri = (
                client.get_model_version_by_alias(name, alias) if at else client.get_model_version(name, number)
            ).source
        return Path(mlflow.artifacts.download_artifacts(uri, dst_path=folder, tracking_uri=tracking))
    except (MlflowException, OSError) as error:
        raise UserError(
            f"Cannot load {uri}: {error}\n`txst models list` shows what there is, and `txst run` trains one."
        ) from error
