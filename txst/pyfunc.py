"""The one module that a registered version's script imports. These names are stored data, so they must stay."""

from typing import Any


def style_model() -> Any:
    from txst.style.export.mlflow_model import StylizerModel

    return StylizerModel()


def dubbing_model() -> Any:
    from txst.dubbing.inference.mlflow_model import DubbingModel

    return DubbingModel()
