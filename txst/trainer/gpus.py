"""Checking that the GPUs which a pod was given can compute. `python -m txst.trainer.gpus` runs the check."""

import os

from txst.errors import UserError, exit_on_user_error
from txst.ops.processes import GPUS_VARIABLE
from txst.support.console import counted


def require_given_gpus() -> None:
    """Runs a kernel on each GPU, because torch lists even a GPU that it has no kernels or driver for."""
    import torch

    count = int(os.environ.get(GPUS_VARIABLE, 0))
    try:
        for place in range(count):
            torch.ones(1, device=f"cuda:{place}").add(1).item()
    except (RuntimeError, AssertionError) as error:  # a build without CUDA raises AssertionError
        raise UserError(
            f"This pod was given {counted(count, 'GPU')}, which torch {torch.__version__} cannot use: "
            f"{str(error).strip().splitlines()[0]}\n"
            "The default image needs NVIDIA's driver 580 or newer and a GPU from Turing on, so no V100. "
            "Choose other nodes with node_selector, or build the image with a torch for yours."
        ) from error


if __name__ == "__main__":
    with exit_on_user_error():
        require_given_gpus()
