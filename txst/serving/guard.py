"""What every request passes before a route reads it: who it is from, its size, and the room that the server has."""

import time

from fastapi import HTTPException
from pydantic import BaseModel
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from txst.serving.access import Access
from txst.serving.budget import Budget
from txst.serving.metrics import Metrics
from txst.serving.service import Limits
from txst.serving.uploads import Uploads

GUARDED = ("/v1/", "/v2/models/", "/invocations")  # the page, the docs, the metrics and the probes need no token
CLIENT_GONE = 499  # as nginx logs it


class ErrorReply(BaseModel):
    error: str


def error_reply(path: str, status: int, message: str) -> JSONResponse:
    """/invocations also has the fields of MLflow's errors."""
    text = message.encode(errors="replace").decode()  # it may quote half of a surrogate pair
    fields = {"error_code": "BAD_REQUEST", "message": text} if path == "/invocations" else {}
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(status)
    return JSONResponse({"error": text, **fields}, status, headers)


class Guard:
    def __init__(self, app: ASGIApp, limits: Limits, access: Access, metrics: Metrics) -> None:
        self.app, self.limits, self.access, self.metrics, self.admitted = app, limits, access, metrics, 0
        self.uploads, self.bytes = Uploads(limits), Budget(limits.max_bytes, limits.queue)
        metrics.queue.set_function(lambda: self.admitted)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status, state = time.monotonic(), 500, scope.setdefault("state", {})
        is_guarded = scope["path"].startswith(GUARDED) and not scope["path"].endswith("/ready")

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] += [(b"x-txst-version", b"%d" % state["version"])] if "version" in state else []
            await send(message)

        try:
            request = Request(scope, receive)
            self.access.require_own_name(request.headers)
            await (self._admit(request, sending) if is_guarded else self.app(scope, receive, send))
        except HTTPException as error:
            await error_reply(scope["path"], error.status_code, error.detail)(scope, receive, sending)
        except ClientDisconnect:
            status = CLIENT_GONE
        finally:
            if is_guarded:
                labels = getattr(scope.get("route"), "path", "refused"), state.get("version", "none")
                self.metrics.requests.labels(*labels, status).inc()
                self.metrics.seconds.labels(*labels).observe(time.monotonic() - started)

    async def _admit(self, request: Request, send: Send) -> None:
        scope = request.scope
        self.access.require_caller(request.headers)
        request.state.is_approver = self.access.is_approver(request.headers)
        if scope["method"] != "POST" and not scope["path"].endswith("/thumbnail"):
            return await self.app(scope, request.receive, send)
        self._require_room()  # so that a client does not upload in vain
        async with self.uploads.received(request) as upload:
            self._require_room()
            self.admitted += 1
            try:
                async with self.bytes.taking(upload.size):
                    await self.app(scope, upload.replayed(request.receive), send)
            finally:
                self.admitted -= 1

    def _require_room(self) -> None:
        if self.admitted >= self.limits.queue:
            raise HTTPException(429, f"The server has {self.limits.queue} requests already. Try again in a moment.")
