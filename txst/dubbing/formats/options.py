"""What a script's own bytes do not say about how to read it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from txst.errors import UserError

ROLES = ("source", "target", "screen", "start", "end", "source_duration", "target_duration", "label_status")


@dataclass(frozen=True)
class ReadOptions:
    columns: Mapping[str, str] = field(default_factory=dict)  # a heading, or a number from 1, for some of the roles
    frame_rate: float | None = None  # of the film, for a table's time codes
    # A collection that an earlier release stored keeps the files, columns and lines that it was accepted with.
    is_legacy: bool = False


DEFAULTS = ReadOptions()


def named_columns(option: Sequence[str] | None) -> dict[str, str]:
    """From the values of --column, such as source=Dialogue."""
    columns: dict[str, str] = {}
    for text in option or ():
        role, _, heading = (part.strip() for part in text.partition("="))
        if (role := role.lower()) not in ROLES or not heading:
            raise UserError(f'--column takes ROLE=HEADING, not "{text}". The roles are {", ".join(ROLES)}.')
        if columns.setdefault(role, heading) != heading:
            raise UserError(f"--column names two columns as {role}. Give one.")
    return columns
