"""Restyle any photo from a text prompt."""

from typing import TYPE_CHECKING, Any

from txst.errors import PromptRemark, UserError

if TYPE_CHECKING:
    from txst.inference.stylizer import Stylizer

__all__ = ["PromptRemark", "Stylizer", "UserError"]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which commands that never paint should not pay.
    if name == "Stylizer":
        from txst.inference.stylizer import Stylizer

        return Stylizer
    raise AttributeError(f"module 'txst' has no attribute {name!r}")
