"""Pretrained weights, from the model hub or a folder. A failure is an error, never a random start."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch import nn

from txst.errors import UserError


@contextmanager
def loading(setting: str, name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(
            f'Cannot load the weights "{name}" ({setting}): {cause}\n'
            f"Check the name and the way to the model hub, or point {setting} at a local copy."
        ) from error


def timm_model(setting: str, name: str) -> nn.Module:
    import timm

    with loading(setting, name):
        return timm.create_model(f"local-dir:{name}" if Path(name).is_dir() else name, pretrained=True).eval()
