"""The Open Inference Protocol (KServe's v2) over HTTP, with its extension for binary tensors.

Each input and output is one column, of shape [rows].
"""

import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError
from starlette.concurrency import run_in_threadpool

from txst.errors import TooLarge, UserError
from txst.serving.follower import Loaded
from txst.serving.invocations import as_json, rows_of_columns
from txst.serving.uploads import JSON_LENGTH, MAX_VALUES, TOO_MANY_VALUES, json_length
from txst.serving.work import answered_rows, version_for
from txst.support.rows import Row, faults_of
from txst.version import VERSION

MAX_TENSORS = 32
NUMBERS = {"BOOL": "?", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{sign.upper()}INT{8 * size}": f"<{sign or 'i'}{size}" for sign in ("", "u") for size in (1, 2, 4, 8)
}

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])


class Parameters(BaseModel):
    binary_data_size: NonNegativeInt | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False


class Output(BaseModel):
    name: str
    parameters: Parameters = Parameters()


class Input(Output):
    shape: list[NonNegativeInt]
    datatype: str
    data: list[Any] = []


class Inference(BaseModel):
    id: str | None = None
    parameters: Parameters = Parameters()
    inputs: Annotated[list[Input], Field(max_length=MAX_TENSORS)]
    outputs: Annotated[list[Output], Field(max_length=MAX_TENSORS)] = []


@router.get("")
async def server_metadata() -> dict[str, Any]:
    return {"name": "txst", "version": VERSION, "extensions": ["binary_tensor_data", "model_configuration"]}


@router.get("/health/live")
async def live() -> dict[str, bool]:
    return {"live": True}


@router.get("/health/ready")
async def ready() -> dict[str, bool]:
    """Always ready: the server listens only once a version is loaded, and keeps one from then on."""
    return {"ready": True}


@router.get("/models/{name}/ready")
@router.get("/models/{name}/versions/{version}/ready")
async def model_ready(request: Request, name: str, version: str = "") -> dict[str, Any]:
    await _model(request, name, version)
    return {"name": name, "ready": True}


@router.get("/models/{name}")
@router.get("/models/{name}/versions/{version}")
async def model_metadata(request: Request, name: str, version: str = "") -> dict[str, Any]:
    loaded = await _model(request, name, version)
    columns = {"inputs": loaded.service.inputs, "outputs": loaded.service.outputs}
    return {"name": name, "versions": [str(loaded.version or 0)], "platform": "txst"} | {
        side: [_tensor(column, kind, -1) for column, kind in kinds.items()] for side, kinds in columns.items()
    }


@router.get("/models/{name}/config")
@router.get("/models/{name}/versions/{version}/config")
async def model_config(request: Request, name: str, version: str = "") -> dict[str, Any]:
    """The columns in Triton's words, which its clients ask for before they send."""
    service = (await _model(request, name, version)).service

    def tensor(column: str, kind: str) -> dict[str, Any]:
        return {
            "name": column,
            "data_type": "TYPE_STRING" if kind in ("FILE", "BYTES") else f"TYPE_{kind}",
            "dims": [-1],
        }

    first = next(iter(service.inputs))  # what is worked on; the other columns say how
    inputs = [tensor(column, kind) | {"optional": column != first} for column, kind in service.inputs.items()]
    outputs = [tensor(column, kind) for column, kind in service.outputs.items()]
    return {
        "name": name,
        "platform": "txst",
        "backend": "txst",
        "max_batch_size": 0,
        "input": inputs,
        "output": outputs,
    }


@router.post("/models/{name}/infer")
@router.post("/models/{name}/versions/{version}/infer")
async def infer(request: Request, name: str, version: str = "") -> Response:
    """A file is BYTES: raw in a binary tensor, and base64 in JSON."""
    body, loaded = await request.body(), await _model(request, name, version)
    length = json_length(request.headers, len(body))
    try:
        inference = await run_in_threadpool(Inference.model_validate_json, body[:length])
    except ValidationError as error:
        raise UserError(faults_of(error.errors(include_input=False))) from None
    kinds = loaded.service.outputs
    if unknown := [output.name for output in inference.outputs if output.name not in kinds]:
        raise UserError(f'There is no output "{unknown[0]}". They are: {", ".join(kinds)}.')
    rows = await answered_rows(request, loaded, lambda: _rows(inference.inputs, body[length:], loaded.service.inputs))
    head = {"model_name": name, "model_version": str(loaded.version or 0), "id": inference.id or ""}
    return await run_in_threadpool(_reply, head, inference, rows, kinds)


async def _model(request: Request, name: str, version: str) -> Loaded:
    names_champion = version == str(request.app.state.follower.champion.version or 0)
    loaded, served = await version_for(request, may_be_canary=not names_champion), request.app.state.name
    if name != served or version not in ("", str(loaded.version or 0)):
        raise HTTPException(404, f'This server has only version {loaded.version or 0} of "{served}".')
    return loaded


def _tensor(name: str, kind: str, rows: int) -> dict[str, Any]:
    return {"name": name, "datatype": "BYTES" if kind == "FILE" else kind, "shape": [rows]}


def _rows(inputs: Sequence[Input], binary: bytes, kinds: Mapping[str, str]) -> list[Row]:
    columns, start = {}, 0
    for tensor in inputs:
        if tensor.name not in kinds:
            raise UserError(f'There is no input "{tensor.name}". They are: {", ".join(kinds)}.')
        values = [value for item in tensor.data for value in (item if isinstance(item, list) else [item])]
        if (size := tensor.parameters.binary_data_size) is not None:
            raw, start = binary[start : start + size], start + size
            try:
                values = _decoded(raw, tensor.datatype)
            except (KeyError, ValueError, struct.error) as error:
                raise UserError(f"The binary data of {tensor.name} is not {tensor.datatype}.") from error
        if len(values) > MAX_VALUES:
            raise TooLarge(TOO_MANY_VALUES)
        if len(values) != math.prod(tensor.shape[:8]):
            raise UserError(f"{tensor.name} has {len(values)} values, which is not its shape.")
        columns[tensor.name] = values
    return rows_of_columns(columns)


def _decoded(raw: bytes, datatype: str) -> list[Any]:
    """Decodes at most one value more than the limit."""
    if datatype == "BYTES":
        return list(islice(_strings(raw), MAX_VALUES + 1))
    return np.frombuffer(raw, NUMBERS[datatype])[: MAX_VALUES + 1].tolist()


def _strings(raw: bytes) -> Iterator[bytes]:
    """Each string is prefixed with its length, in four bytes."""
    start = 0
    while start < len(raw):
        (length,) = struct.unpack_from("<I", raw, start)
        yield raw[start + 4 : (start := start + 4 + length)]


def _reply(head: dict[str, Any], inference: Inference, rows: Sequence[Row], kinds: Mapping[str, str]) -> Response:
    outputs, binary = [], []
    for output in inference.outputs or [Output(name=name) for name in kinds]:
        values, tensor = [row.get(output.name, "") for row in rows], _tensor(output.name, kinds[output.name], len(rows))
        is_binary = output.parameters.binary_data
        if not (inference.parameters.binary_data_output if is_binary is None else is_binary):
            outputs.append(tensor | {"data": list(map(as_json, values))})
            continue
        if tensor["datatype"] == "BYTES":
            strings = (value if isinstance(value, bytes) else value.encode() for value in values)
            binary.append(b"".join(struct.pack("<I", len(string)) + string for string in strings))
        else:
            binary.append(np.array(values, NUMBERS[tensor["datatype"]]).tobytes())
        outputs.append(tensor | {"parameters": {"binary_data_size": len(binary[-1])}})
    reply = JSONResponse(head | {"outputs": outputs})
    headers = {JSON_LENGTH: str(len(reply.body))}
    return Response(b"".join([reply.body, *binary]), 200, headers, "application/octet-stream") if binary else reply
