"""Validation of multipart forms, beyond FastAPI's."""

from typing import get_args, get_origin

from fastapi import Request
from pydantic import BeforeValidator

from txst.errors import UserError

# Drops the empty values of a repeated field, which a browser sends for inputs that were left blank.
Filled = BeforeValidator(lambda values: [value for value in values if value != ""])


async def only_its_own_fields(request: Request) -> None:
    """FastAPI drops unknown and repeated fields, so a misspelt option would be answered as if it were absent."""
    form = await request.form()
    kinds = {field.name: field.field_info.annotation for field in request.scope["route"].dependant.body_params}
    for name in form:
        if name not in kinds:
            raise UserError(f'The form has no field "{name[:60]}". Its fields are: {", ".join(kinds)}.')
        if len(form.getlist(name)) > 1 and not any(get_origin(kind) is list for kind in get_args(kinds[name])):
            raise UserError(f'Send one "{name}" in each request.')
