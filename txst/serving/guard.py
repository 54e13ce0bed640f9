"""What every request passes before a route reads it: the token, the limit on bytes, and the queue's length."""

import asyncio
import secrets
import time

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from txst.serving.metrics import Metrics
from txst.serving.service import Limits

GUARDED = ("/v1/", "/v2/models/", "/invocations")  # the page, the docs, the metrics and the probes need no token
UPLOAD_SECONDS = 120  # so that stalled clients cannot keep the queue full


def error_reply(path: str, status: int, message: str) -> JSONResponse:
    """/invocations also has the fields of MLflow's errors."""
    text = message.encode(errors="replace").decode()  # it may quote half of a surrogate pair
    fields = {"error_code": "BAD_REQUEST", "message": text} if path == "/invocations" else {}
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(status)
    return JSONResponse({"error": text, **fields}, status, headers)


class Guard:
    def __init__(self, app: ASGIApp, limits: Limits, token: str | None, metrics: Metrics) -> None:
        self.app, self.limits, self.token, self.metrics, self.admitted = app, limits, token, metrics, 0
        self.too_large = f"The request is over the limit of {limits.max_bytes / 1e6:g} MB."
        metrics.queue.set_function(lambda: self.admitted)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(GUARDED) or scope["path"].endswith("/ready"):
            return await self.app(scope, receive, send)
        started, status = time.monotonic(), 500
        state = scope.setdefault("state", {})
        is_work = scope["method"] == "POST" or scope["path"].endswith("/thumbnail")

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] += [(b"x-txst-version", b"%d" % state["version"])] if "version" in state else []
            await send(message)

        try:
            if refusal := self._refusal(Headers(scope=scope), is_work):
                return await error_reply(scope["path"], *refusal)(scope, receive, sending)
            self.admitted += is_work
            try:
                await self.app(scope, self._limited(receive, started), sending)
            finally:
                self.admitted -= is_work
        finally:
            labels = getattr(scope.get("route"), "path", "refused"), state.get("version", "none")
            self.metrics.requests.labels(*labels, status).inc()
            self.metrics.seconds.labels(*labels).observe(time.monotonic() - started)

    def _refusal(self, headers: Headers, is_work: bool) -> tuple[int, str] | None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self.token and not (
            scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), self.token.encode())
        ):
            return 401, "This server needs its token, in the header `Authorization: Bearer TOKEN`."
        if int(headers.get("content-length", 0)) > self.limits.max_bytes:
            return 413, self.too_large
        if is_work and self.admitted >= self.limits.queue:
            return 429, f"The server has {self.limits.queue} requests already. Try again in a moment."
        return None

    def _limited(self, receive: Receive, started: float) -> Receive:
        """A chunked body states no length."""
        count, is_whole = 0, False

        async def receiving() -> Message:
            nonlocal count, is_whole
            try:
                async with asyncio.timeout(None if is_whole else started + UPLOAD_SECONDS - time.monotonic()):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"The upload took over {UPLOAD_SECONDS} seconds.") from None
            count, is_whole = count + len(message.get("body", b"")), not message.get("more_body")
            if count > self.limits.max_bytes:
                raise HTTPException(413, self.too_large)
            return message

        return receiving
