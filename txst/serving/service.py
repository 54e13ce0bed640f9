"""What the server needs of a product."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from txst.support.rows import Row

if TYPE_CHECKING:
    from fastapi import FastAPI

Role = Literal["champion", "challenger"]


@dataclass(frozen=True)
class Limits:
    max_bytes: int  # of a request's body
    max_pixels: int  # of all its pictures
    queue: int  # requests that have arrived whole, and are waiting or being worked on
    workers: int


class Asked(NamedTuple):
    """What a request asks for, as far as the record may keep it."""

    styles: list[str]  # the names of trained classes
    prompts: list[str]  # free texts


class Service(ABC):
    """One loaded version. Threads share it."""

    # Each column's type in the Open Inference Protocol, or FILE for BYTES that JSON holds as base64.
    inputs: ClassVar[Mapping[str, str]]
    outputs: ClassVar[Mapping[str, str]]

    @abstractmethod
    def __init__(self, folder: Path, version: int | None, limits: Limits) -> None:
        """Loads the version and runs every part once, which proves that it works and warms it up."""

    def scale_up(self) -> None:  # noqa: B027 (optional, so not abstract)
        """Called just before it gets callers, as a canary or the champion. Until then, it may save memory."""

    def registered_as(self, name: str) -> None:  # noqa: B027 (optional, so not abstract)
        """Called with the registered model's name, if it came from a registry."""

    def withdraw(self, warning: str) -> None:  # noqa: B027 (optional, so not abstract)
        """Called if the version is withdrawn while it is loaded."""

    @staticmethod
    @abstractmethod
    def check(rows: Sequence[Row], limits: Limits) -> Any:
        """Quickly refuses bad rows. Returns what `answer` takes."""

    @staticmethod
    def pixels(checked: Any) -> int:
        """How many pixels `answer` will hold in memory."""
        return 0

    def asked(self, checked: Any) -> Asked:
        """By default nothing, because a request's content is its caller's own."""
        return Asked([], [])

    @property
    @abstractmethod
    def example(self) -> Row:
        """A row for the API's docs."""

    @abstractmethod
    def answer(self, checked: Any) -> list[Row]: ...

    @staticmethod
    @abstractmethod
    def add_routes(app: "FastAPI") -> None:
        """Adds the product's routes, and its page at `/`."""
