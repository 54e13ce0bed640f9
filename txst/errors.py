"""The errors that commands print without a traceback."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

DUBBING_EXTRA = ("lxml", "openpyxl", "pyphen", "sacrebleu")


class UserError(Exception):
    """Something the user can fix. The message gives the cause and the remedy."""


def without_credentials(text: str) -> str:
    """Libraries quote whole addresses in their errors."""
    return re.sub(r"(?<=://)[^/\s]+@", "", text)


@contextmanager
def exiting_with_the_cause() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(without_credentials(f"Error: {error}"))
    except ModuleNotFoundError as error:
        if error.name not in DUBBING_EXTRA:
            raise
        sys.exit(f"Error: {error}. Dubbing needs txst's extra: pip install '.[dubbing]'")
    except Exception as error:
        if not type(error).__module__.startswith("mlflow"):
            raise
        sys.exit(without_credentials(f"Error: MLflow: {error}\nCheck MLFLOW_TRACKING_URI and that its server is up."))


class PromptRemark(UserWarning):
    """A prompt was painted, but perhaps not as it was meant."""
