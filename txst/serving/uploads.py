"""Receiving a request's body onto the disk, so that a slow or large one holds no memory and no place in the queue."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Message, Receive

from txst.serving.service import Limits

UPLOAD_SECONDS = 120
CHUNK_BYTES = 2**18
# Parsing makes an object of each value, which takes up to 100 times the bytes that it was sent in.
MAX_VALUES = 5000
SEPARATORS = (b",", b"[", b"{", b"&")
JSON_LENGTH = "Inference-Header-Content-Length"
TOO_MANY_VALUES = f"The request has over {MAX_VALUES:,} values. Send a picture as its file's bytes, not as pixels."


@dataclass
class Upload:
    file: IO[bytes]
    size: int = 0

    def replayed(self, receive: Receive) -> Receive:
        """An ASGI `receive` that replays the body, and then waits for the client to disconnect."""
        self.file.seek(0)
        is_replayed = False

        async def receiving() -> Message:
            nonlocal is_replayed
            if is_replayed:
                return await receive()
            chunk = self.file.read(CHUNK_BYTES)
            is_replayed = self.file.tell() == self.size
            return {"type": "http.request", "body": chunk, "more_body": not is_replayed}

        return receiving


class Uploads:
    def __init__(self, limits: Limits) -> None:
        self.limits, self._stored_bytes = limits, 0

    @asynccontextmanager
    async def received(self, request: Request) -> AsyncIterator[Upload]:
        self._require_within_limit(int(request.headers.get("content-length", 0)))  # a chunked body states no length
        with SpooledTemporaryFile(CHUNK_BYTES) as file:
            upload = Upload(file)
            try:
                await asyncio.wait_for(self._fill(upload, request), UPLOAD_SECONDS)
                yield upload
            except TimeoutError:
                raise HTTPException(408, f"The upload took over {UPLOAD_SECONDS} seconds.") from None
            finally:
                self._stored_bytes -= upload.size

    async def _fill(self, upload: Upload, request: Request) -> None:
        parsed, values, limits = _parsed_bytes(request, self.limits.max_bytes), 0, self.limits
        async for chunk in request.stream():
            values += sum(chunk.count(separator, 0, max(0, parsed - upload.size)) for separator in SEPARATORS)
            upload.size += len(chunk)
            self._stored_bytes += len(chunk)
            self._require_within_limit(upload.size)
            if values > MAX_VALUES:
                raise HTTPException(413, TOO_MANY_VALUES)
            if self._stored_bytes > limits.queue * limits.max_bytes and upload.size > limits.max_bytes / limits.queue:
                raise HTTPException(429, "The server has as many large uploads as it can hold. Try again in a moment.")
            upload.file.write(chunk)

    def _require_within_limit(self, size: int) -> None:
        if size > self.limits.max_bytes:
            raise HTTPException(413, f"The request is over the limit of {self.limits.max_bytes / 1e6:g} MB.")


def json_length(headers: Headers, whole: int) -> int:
    """The length of a body's JSON part. In the Open Inference Protocol, binary tensors may follow it."""
    length = headers.get(JSON_LENGTH, str(whole))
    if not (length.isascii() and length.isdecimal() and len(length) < 20):
        raise HTTPException(400, f"{JSON_LENGTH} must be a number of bytes.")
    return int(length)


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _parsed_bytes(request: Request, whole: int) -> int:
    """How much of the body is text that will be parsed. The parser of multipart forms limits their parts itself."""
    if request.scope["path"].endswith("/infer"):
        return json_length(request.headers, whole)
    return 0 if media_type(request) == "multipart/form-data" else whole
