"""What a model does for MLflow's scoring server."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow.environment_variables import MLFLOW_SCORING_SERVER_REQUEST_TIMEOUT
from mlflow.exceptions import BAD_REQUEST, MlflowException

from txst.errors import UserError
from txst.support.cancelling import Cancelled, cancelled_when


def is_served() -> bool:
    """False in a program that has loaded the model for itself, and waits as long as it takes."""
    return "__pyfunc_model_path__" in os.environ


@contextmanager
def answering(version: int | None) -> Iterator[None]:
    """The work stops when the server has given up on it. For any other exception, MLflow replies with the traceback."""
    deadline = time.monotonic() + MLFLOW_SCORING_SERVER_REQUEST_TIMEOUT.get()
    try:
        with cancelled_when(lambda: is_served() and time.monotonic() > deadline):
            yield
    except UserError as error:
        raise MlflowException(f"{error} (version {version})", BAD_REQUEST) from None
    except Cancelled:
        raise MlflowException("The request took too long. Send fewer rows.", BAD_REQUEST) from None
