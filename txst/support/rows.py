"""The rows of a request to a served model, whichever protocol brought them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from txst.errors import UserError

Row = Mapping[str, Any]
Checked = TypeVar("Checked", bound=BaseModel)


def checked_rows(schema: type[Checked], rows: Sequence[Row], most: int) -> list[Checked]:
    """A missing value may be None, or pandas' NaN."""
    if not 0 < len(rows) <= most:
        raise UserError(f"A request has 1 to {most} rows, not {len(rows)}.")
    checked = []
    for number, row in enumerate(rows, start=1):
        with in_row(number):
            try:
                checked.append(schema.model_validate({k: v for k, v in row.items() if v is not None and v == v}))
            except ValidationError as error:
                raise UserError(faults_of(error.errors())) from None
    return checked


def faults_of(errors: Sequence[Any]) -> str:
    """Describes pydantic's validation errors, each with its field and a shortened value."""

    def described(error: Any) -> str:
        field = next((part for part in reversed(error["loc"]) if isinstance(part, str)), "the request")
        value = error.get("input")
        received = f", not {value!r:.40}" if isinstance(value, str | int | float | list) and error["loc"] else ""
        return f"{field}: {error['msg'].removeprefix('Value error, ')}{received}."

    return " ".join(map(described, errors[:5]))


@contextmanager
def in_row(number: int) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise type(error)(f"Row {number}: {error}") from None
