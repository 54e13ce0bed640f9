"""What every product's `validate` stage leaves behind: a marker for later stages, and the reports."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from txst.errors import UserError, without_credentials
from txst.ops.contracts import RESULTS_FOLDER, write_results
from txst.ops.dvc.pinned import pinned_identity
from txst.ops.workspace import Workspace
from txst.ops.workspace.config import PipelineParams


@contextmanager
def validating(workspace: Workspace, params: PipelineParams, kind: str) -> Iterator[Path]:
    """Yields the folder for Great Expectations' results. The block raises UserError if the data is bad."""
    out = workspace.reports / RESULTS_FOLDER / kind
    write_results([], out)
    try:
        yield out
    except UserError as error:
        if not (out / "index.html").exists():
            raise
        places = [f"reports/{RESULTS_FOLDER}/{kind}/index.html", *_log_failure(workspace, params, out)]
        raise UserError(f"{error}\nGreat Expectations' report is in {' and in '.join(places)}.") from error
    # The results hold the time, so later stages depend on this constant file instead.
    (workspace.build / kind / "validation.json").write_text('{"success": true}\n')


def _log_failure(workspace: Workspace, params: PipelineParams, out: Path) -> list[str]:
    """A failed run registers nothing, and on a cluster its files go with the pod. So MLflow gets them now."""
    from mlflow.exceptions import MlflowException

    from txst.ops.mlflow.registry import Registry
    from txst.ops.mlflow.tracking import TrackedRun

    try:
        run = TrackedRun(Registry(workspace, params.registry), pinned_identity(workspace).fingerprint)
        run.client.log_artifacts(run.id, str(out), f"{RESULTS_FOLDER}/{out.name}")
        run.client.set_terminated(run.id, "FAILED")
    except (MlflowException, OSError) as error:  # the data's fault is the one to report
        logging.getLogger(__name__).warning("Could not log the validation: %s", without_credentials(str(error)))
        return []
    return [f"MLflow run {run.id}"]
