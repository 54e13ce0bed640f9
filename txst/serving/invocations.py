"""The routes of `mlflow models serve`, so that its clients need no change."""

import base64
import csv
import io
import json
from collections.abc import Mapping
from itertools import islice
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool

from txst.errors import UserError
from txst.serving.uploads import MAX_VALUES, media_type
from txst.serving.work import answered_rows, version_for
from txst.support.rows import Row

FORMS = ("dataframe_records", "dataframe_split", "instances", "inputs")

router = APIRouter(tags=["As MLflow's server"])


@router.post("/invocations")
async def invocations(request: Request) -> JSONResponse:
    """Takes `{"dataframe_records": [ROW, ...]}`, MLflow's three other forms of JSON, or CSV."""
    kind = media_type(request)
    if kind not in ("application/json", "text/csv"):
        raise HTTPException(415, "This route takes application/json or text/csv. For a file, see /docs.")
    body, read = await request.body(), _json_rows if kind == "application/json" else _csv_rows
    rows = await answered_rows(request, await version_for(request), lambda: read(body))
    return await run_in_threadpool(_reply, rows)


def as_json(value: object) -> object:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value


def rows_of_columns(columns: Mapping[str, Any]) -> list[Row]:
    lists = {name: values if isinstance(values, list) else [values] for name, values in columns.items()}
    if len({len(values) for values in lists.values()}) > 1:
        raise UserError("Every column must have the same number of values.")
    return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]


def _reply(rows: list[Row]) -> JSONResponse:
    return JSONResponse({"predictions": [{name: as_json(value) for name, value in row.items()} for row in rows]})


def _json_rows(body: bytes) -> list[Row]:
    try:
        content = json.loads(body)
        (form,) = (form for form in FORMS if form in content)
        table = content[form]
        if form == "dataframe_split":
            return [dict(zip(table["columns"], values, strict=True)) for values in table["data"]]
        return rows_of_columns(table) if isinstance(table, dict) else [{**row} for row in table]
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise UserError(f"The body must be JSON with one of {', '.join(FORMS)}, which holds the rows.") from error


def _csv_rows(body: bytes) -> list[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), len(body)))
    try:
        rows = islice(csv.DictReader(io.TextIOWrapper(io.BytesIO(body), "utf-8-sig", newline="")), MAX_VALUES)
        return [{name: value or None for name, value in row.items() if name} for row in rows]
    except (ValueError, csv.Error) as error:
        raise UserError(f"The body is not CSV in UTF-8: {error}") from error
