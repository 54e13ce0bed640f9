"""Trying a failed task again in its own pod. From KFP 2.17, Argo by default retries only a pod that was lost."""

import os
import sys
import time
import traceback
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

PAUSES_VARIABLE = "TXST_RETRY_AFTER"  # the seconds before each retry, such as "30 60"

FINAL_STAGE = "validate"  # never retried, because the same data would fail its contract again

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Stopped(SystemExit):
    """The pod is being stopped, or nothing in it can succeed, so the task is not retried."""


def retried(task: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(task)
    def trying(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        for pause in map(int, os.environ.get(PAUSES_VARIABLE, "").split()):
            try:
                return task(*arguments, **named)
            except Stopped:
                raise
            except SystemExit as ending:
                print(ending.code, file=sys.stderr)
            except Exception:
                traceback.print_exc()
            print(f"The task failed, and will be tried again in {pause} s.", file=sys.stderr, flush=True)
            time.sleep(pause)
        return task(*arguments, **named)

    return trying
