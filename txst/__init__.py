"""Restyle any photo from a text prompt."""

from typing import TYPE_CHECKING, Any

from txst.errors import PromptRemark, UserError, WithdrawnModel
from txst.migrations import release_0_1
from txst.version import VERSION

if TYPE_CHECKING:
    from txst.style.inference.stylizer import Stylizer

__all__ = ["PromptRemark", "Stylizer", "UserError", "WithdrawnModel"]
__version__ = VERSION

release_0_1.install()


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which commands that never paint should not pay.
    if name == "Stylizer":
        from txst.style.inference.stylizer import Stylizer

        return Stylizer
    raise AttributeError(f"module 'txst' has no attribute {name!r}")
