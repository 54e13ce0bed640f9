"""The middleware before every route: authentication, the limits on size and on the queue, metrics and the record."""

import ipaddress
import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from fastapi import HTTPException
from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from txst.serving.budget import Budget
from txst.serving.metrics import Metrics
from txst.serving.record import feedback
from txst.serving.record.layout import FORMAT, Entry
from txst.serving.record.recorder import Recorder, log
from txst.serving.service import Asked, Limits
from txst.serving.uploads import Uploads
from txst.support.request_ids import ID_RULE, answering, is_valid_id, new_id

GUARDED = ("/v1/", "/v2/models/", "/invocations")  # the page, the docs, the metrics and the probes need no token
CLIENT_GONE = 499  # as nginx logs it
FAILED = "The server failed. Its log has the cause."


class ErrorReply(BaseModel):
    error: str


def error_reply(path: str, status: int, message: str) -> JSONResponse:
    """For /invocations, the reply also has the fields of MLflow's errors."""
    text = message.encode(errors="replace").decode()  # a message may quote half of a surrogate pair
    fields = {"error_code": "BAD_REQUEST", "message": text} if path == "/invocations" else {}
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(status)
    return JSONResponse({"error": text, **fields}, status, headers)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Access:
    token: str | None = None
    approver_token: str | None = None  # allows all that `token` does, and requests for the challenger
    is_open: bool = False  # --no-token: anyone who can reach the server may use it
    offers_challenger: bool = True

    @property
    def is_private(self) -> bool:
        """Whether only programs on this machine may call."""
        return not (self.token or self.is_open)

    def require_local_host_header(self, headers: Headers) -> None:
        """Stops DNS rebinding, by which a web page points its host name at 127.0.0.1 and reads the replies."""
        host = headers.get("host", "localhost")
        if self.is_private and not is_loopback(host if host.endswith("]") else host.rsplit(":", 1)[0]):
            raise HTTPException(403, "With no token, this server answers only as localhost. Set TXST_SERVE_TOKEN.")

    def authenticate(self, headers: Headers) -> None:
        if self.token and not (_has_token(headers, self.token) or _has_token(headers, self.approver_token)):
            raise HTTPException(401, "This server needs its token, in the header `Authorization: Bearer TOKEN`.")
        if not self.token and _is_from_another_site(headers):
            raise HTTPException(403, "With no token, this server takes no requests from other sites' pages.")

    def sees_challenger(self, headers: Headers) -> bool:
        return self.offers_challenger and (self.is_private or _has_token(headers, self.approver_token))


def _has_token(headers: Headers, token: str | None) -> bool:
    scheme, _, sent = headers.get("authorization", "").partition(" ")
    return bool(token and scheme.lower() == "bearer" and secrets.compare_digest(sent.encode(), token.encode()))


def _is_from_another_site(headers: Headers) -> bool:
    """Browsers send Sec-Fetch-Site only over HTTPS and to localhost. Other clients send neither header."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


class Guard:
    def __init__(self, app: ASGIApp, limits: Limits, access: Access, metrics: Metrics, recorder: Recorder) -> None:
        self.app, self.limits, self.access, self.metrics, self.admitted = app, limits, access, metrics, 0
        self.uploads, self.body_budget = Uploads(limits), Budget(limits.max_bytes, limits.queue)
        self.recorder = recorder
        metrics.queue.set_function(lambda: self.admitted)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status, state = time.monotonic(), 500, scope.setdefault("state", {})
        is_guarded = scope["path"].startswith(GUARDED) and not scope["path"].endswith("/ready")
        request, is_replying = Request(scope, receive), False
        given = request.headers.get("x-request-id", "")
        identifier = state["id"] = given if is_valid_id(given) else new_id()

        async def send_with_version(message: Message) -> None:
            nonlocal status, is_replying
            if message["type"] == "http.response.start":
                status, is_replying = message["status"], True
                message["headers"] = [*message["headers"], (b"x-request-id", identifier.encode())]
                if "version" in state:
                    message["headers"] += [(b"x-txst-version", b"%d" % state["version"])]
            await send(message)

        try:
            self.access.require_local_host_header(request.headers)
            if is_guarded and given not in ("", identifier):
                raise HTTPException(400, f"X-Request-ID must have {ID_RULE}.")
            with answering(identifier):
                await (self._admit(request, send_with_version) if is_guarded else self.app(scope, receive, send))
        except HTTPException as error:
            await error_reply(scope["path"], error.status_code, error.detail)(scope, receive, send_with_version)
        except ClientDisconnect:
            status = CLIENT_GONE
        except Exception:
            # Left to uvicorn, it would close the connection unannounced, and so fail the client's next request too.
            if is_replying or not is_guarded:
                raise
            log.exception("Request %s failed.", identifier)
            await error_reply(scope["path"], 500, FAILED)(scope, receive, send_with_version)
        finally:
            if is_guarded:
                self._record(scope, status, time.monotonic() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        state, route = scope["state"], getattr(scope.get("route"), "path", "refused")
        labels, asked = (route, state.get("version", "none")), state.get("asked") or Asked([], [])
        self.metrics.requests.labels(*labels, status).inc()
        self.metrics.seconds.labels(*labels).observe(seconds)
        entry: Entry = {
            "format": FORMAT,
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "id": state["id"],
            "route": route,
            "status": status,
            "seconds": round(seconds, 4),
            "version": state.get("version"),
            "styles": asked.styles,
        }
        entry.update(state.get("split", {}))
        # Strangers must not be able to fill the record.
        is_work = scope["method"] == "POST" and scope["path"] != feedback.PATH and state.get("is_authenticated", False)
        self.recorder.add_request(entry, asked.prompts, is_work=is_work)

    async def _admit(self, request: Request, send: Send) -> None:
        scope = request.scope
        self.access.authenticate(request.headers)
        scope["state"]["is_authenticated"] = True
        if scope["path"] == feedback.PATH or (scope["method"] != "POST" and not scope["path"].endswith("/thumbnail")):
            return await self.app(scope, request.receive, send)
        self._require_room()  # also before the upload, so that a client does not send it in vain
        async with self.uploads.received(request) as upload:
            self._require_room()
            self.admitted += 1
            try:
                async with self.body_budget.taking(upload.size):
                    await self.app(scope, upload.replayed(request.receive), send)
            finally:
                self.admitted -= 1

    def _require_room(self) -> None:
        if self.admitted >= self.limits.queue:
            raise HTTPException(429, f"The server has {self.limits.queue} requests already. Try again in a moment.")
