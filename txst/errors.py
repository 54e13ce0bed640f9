"""The errors that commands print without a traceback."""

import errno
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DUBBING_EXTRA = ("ctranslate2", "langcodes", "lxml", "openpyxl", "pyphen", "pysubs2", "sacrebleu", "ttconv", "webvtt")
REPAIR_A_MODEL = "If it is in the registry, run `txst models repair VERSION`; if it is an export, make it again."
_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM, errno.EMFILE, errno.ENFILE)
_ACCESS_FAULTS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EIO, errno.ESTALE, errno.ENOENT, errno.ETIMEDOUT)


class UserError(Exception):
    """A mistake that the user can fix, such as an unknown style. The message gives the cause and the remedy.

    >>> try:
    ...     stylizer = txst.Stylizer.load("models:/txst@champion")
    ... except txst.UserError as error:
    ...     print(error)
    """


class TooLarge(UserError):
    """A request is over one of a server's limits."""


def without_credentials(text: str) -> str:
    """Removes user:password@ from URLs, which libraries quote in full in their errors."""
    return re.sub(r"(?<=://)[^/\s]+@", "", text)


def is_shortage(error: BaseException | None) -> bool:
    """Whether this error, or its cause, is a lack of memory, disk space or file handles."""
    return error is not None and (
        isinstance(error, MemoryError) or getattr(error, "errno", None) in _SHORTAGES or is_shortage(error.__cause__)
    )


def is_machines_fault(error: BaseException) -> bool:
    """Whether the machine caused the error. If so, the file being read may be fine, and a retry may succeed."""
    return is_shortage(error) or getattr(error, "errno", None) in _ACCESS_FAULTS


@contextmanager
def report_corruption(path: Path, remedy: str, *library_errors: type[Exception]) -> Iterator[None]:
    """Wraps the reading of a file that txst wrote, and reports a missing or corrupt one as a UserError."""
    malformed: tuple[type[Exception], ...] = (ValueError, LookupError, TypeError, *library_errors)
    try:
        yield
    except FileNotFoundError as error:
        raise UserError(f"{path} is missing. {remedy}") from error
    except malformed as error:
        if is_shortage(error):
            raise
        raise UserError(f"{path} is damaged, or from a newer txst. {remedy}") from error


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(without_credentials(f"Error: {error}"))
    except MemoryError:
        sys.exit("Error: out of memory. Free some, or use a larger machine, and run the command again.")
    except ModuleNotFoundError as error:
        if error.name not in DUBBING_EXTRA:
            raise
        sys.exit(f"Error: {error}. Dubbing needs txst's extra: pip install '.[dubbing]'")
    except Exception as error:
        if not type(error).__module__.startswith("mlflow"):
            raise
        remedy = "Check registry.uri or MLFLOW_TRACKING_URI, and that its server is up."
        sys.exit(without_credentials(f"Error: MLflow: {error}\n{remedy}"))


class PromptRemark(UserWarning):
    """Warns that a picture was painted, but that the prompt may not have been understood as it was meant.

    To raise an exception instead:

    >>> warnings.simplefilter("error", txst.PromptRemark)
    """


class WithdrawnModel(UserWarning):
    """Warns that the loaded model is withdrawn: it was trained on data that has since been removed.

    To refuse such a model:

    >>> warnings.simplefilter("error", txst.WithdrawnModel)
    """
