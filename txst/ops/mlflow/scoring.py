"""Timeouts and error replies for a model that runs under `mlflow models serve`."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow.environment_variables import MLFLOW_SCORING_SERVER_REQUEST_TIMEOUT
from mlflow.exceptions import BAD_REQUEST, MlflowException

from txst.errors import UserError
from txst.support.cancelling import Cancelled, cancelled_when


def is_served() -> bool:
    """Whether this process is MLflow's scoring server. A program that loads the model itself has no timeout."""
    return "__pyfunc_model_path__" in os.environ


@contextmanager
def answering(version: int | None) -> Iterator[None]:
    """Cancels work at the server's timeout, and turns user errors into a 400, for which MLflow sends no traceback."""
    deadline = time.monotonic() + MLFLOW_SCORING_SERVER_REQUEST_TIMEOUT.get()
    try:
        with cancelled_when(lambda: is_served() and time.monotonic() > deadline):
            yield
    except UserError as error:
        raise MlflowException(f"{error} (version {version})", BAD_REQUEST) from None
    except Cancelled:
        raise MlflowException("The request took too long. Send fewer rows.", BAD_REQUEST) from None
