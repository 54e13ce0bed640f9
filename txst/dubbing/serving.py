"""A loaded dubbing model, and the routes that translate with it."""

import json
from collections.abc import Sequence
from pathlib import Path, PurePath
from types import MappingProxyType
from typing import Annotated, Any, cast
from urllib.parse import quote

from fastapi import APIRouter, Body, Depends, FastAPI, Form, Request, Response, UploadFile
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool

from txst.data.readers.text import Decoder
from txst.dubbing.formats import read_script, written_suffix
from txst.dubbing.formats.options import ReadOptions, named_columns
from txst.dubbing.inference import rows
from txst.dubbing.lines import Line, parse_line
from txst.errors import TooLarge, UserError
from txst.serving.forms import only_its_own_fields
from txst.serving.service import Limits, Role, Service
from txst.serving.work import answered_rows, version_for, worked
from txst.support.rows import Row

MAX_FILE_LINES = 5000  # a long film has about 2,000

router = APIRouter(prefix="/v1", tags=["Translating"])


class DubbingService(Service):
    inputs = MappingProxyType({"source": "BYTES", "screen": "BYTES"})
    outputs = MappingProxyType({"target": "BYTES", "fits": "BOOL", "version": "INT64"})

    def __init__(self, folder: Path, version: int | None, limits: Limits) -> None:
        self.shared = rows.SharedDubber(folder, version)
        self.answer([parse_line("Good morning.")])

    @staticmethod
    def check(requested: Sequence[Row], limits: Limits) -> list[Line]:
        return rows.lines_of(requested)

    @property
    def example(self) -> Row:
        return {"source": "I need to leave.", "screen": "ON"}

    def answer(self, checked: Sequence[Line]) -> list[Row]:
        return self.shared.translated_rows(checked)

    @staticmethod
    def add_routes(app: FastAPI) -> None:
        app.include_router(router)

        @app.get("/", include_in_schema=False)
        async def page() -> RedirectResponse:
            return RedirectResponse("docs")


@router.post("/translate")
async def translate(
    request: Request, lines: list[rows.Columns], role: Annotated[Role, Body()] = "champion"
) -> dict[str, list[Any]]:
    """Gives each line's `target`, and whether that `fits`."""
    loaded = await version_for(request, role)
    return {"lines": await answered_rows(request, loaded, lambda: [line.model_dump() for line in lines])}


@router.post("/translate/file", dependencies=[Depends(only_its_own_fields)], response_class=Response)
async def translate_file(
    request: Request,
    script: UploadFile,
    encoding: Annotated[str | None, Form()] = None,
    column: Annotated[list[str] | None, Form()] = None,
    role: Annotated[Role, Form()] = "champion",
) -> Response:
    """Any format of `txst dub translate`, such as subtitles. `X-Txst-Misfits` counts lines that do not fit."""
    service, name = cast(DubbingService, (await version_for(request, role)).service), PurePath(script.filename or "")
    languages, decoder = service.shared.dubber.card.languages, Decoder(encoding)
    options = ReadOptions(named_columns(column))
    document = await run_in_threadpool(read_script, name.name, await script.read(), languages, decoder, options)
    if not document.lines:
        raise UserError(f"{name.name} has no line to translate.")
    if len(document.lines) > MAX_FILE_LINES:
        raise TooLarge(f"{name.name} has {len(document.lines):,} lines, and the limit is {MAX_FILE_LINES:,}. Split it.")
    answers = await worked(request, lambda: service.answer(document.lines))
    targets, fits = ([row[column] for row in answers] for column in ("target", "fits"))
    saved_as = f"{name.stem}.{languages.target}{written_suffix(name)}"
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(saved_as)}",
        "X-Txst-Remarks": json.dumps(list(decoder.remarks.values())),
        "X-Txst-Misfits": str(fits.count(False)),
    }
    return Response(await run_in_threadpool(document.written, targets, fits), 200, headers, "application/octet-stream")
