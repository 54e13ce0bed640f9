"""Receiving a request's body onto the disk, so that a slow or large one holds no memory and no place in the queue."""

import asyncio
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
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
COMPRESSIONS = ("gzip", "x-gzip", "deflate")
MAX_GZIP_MEMBERS = 2000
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
        _require_within(self.limits.max_bytes, int(request.headers.get("content-length", 0)))  # a chunked body has none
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
        async for chunk in content_of(request, limits.max_bytes):
            values += sum(chunk.count(separator, 0, max(0, parsed - upload.size)) for separator in SEPARATORS)
            upload.size += len(chunk)
            self._stored_bytes += len(chunk)
            _require_within(limits.max_bytes, upload.size)
            if values > MAX_VALUES:
                raise HTTPException(413, TOO_MANY_VALUES)
            if self._stored_bytes > limits.queue * limits.max_bytes and upload.size > limits.max_bytes / limits.queue:
                raise HTTPException(429, "The server has as many large uploads as it can hold. Try again in a moment.")
            upload.file.write(chunk)


def content_of(request: Request, limit: int) -> AsyncIterator[bytes]:
    """The body, inflated if it is compressed. `limit` is on what is sent, and the caller limits what it gets."""
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", *COMPRESSIONS):
        raise HTTPException(415, f'The body is in "{encoding[:40]}". Send it plain, or in gzip or deflate.')
    return _inflated(request, limit) if encoding in COMPRESSIONS else request.stream()


async def _inflated(request: Request, limit: int) -> AsyncIterator[bytes]:
    """In small pieces, so that the limits stop a body that would grow a thousandfold."""
    inflater, sent, members = zlib.decompressobj(zlib.MAX_WBITS | 32), 0, 1  # 32 takes either format's header
    with suppress(zlib.error):
        async for packed in request.stream():
            _require_within(limit, sent := sent + len(packed))
            while packed:
                if inflater.eof:  # gzip files may be joined
                    inflater, members = zlib.decompressobj(zlib.MAX_WBITS | 32), members + 1
                if members > MAX_GZIP_MEMBERS:
                    raise HTTPException(413, f"The body joins over {MAX_GZIP_MEMBERS:,} gzip files. Send one.")
                yield inflater.decompress(packed, CHUNK_BYTES)
                packed = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
                await asyncio.sleep(0)  # lets other requests go on
    if not inflater.eof:
        raise HTTPException(400, "The body is cut short, or is not compressed as its Content-Encoding says.")


def _require_within(limit: int, size: int) -> None:
    if size > limit:
        raise HTTPException(413, f"The request is over the limit of {limit / 1e6:g} MB.")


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
