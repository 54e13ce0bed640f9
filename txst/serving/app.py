"""The web application, and the process that runs it."""

import faulthandler
import gc
import logging
import os
import signal
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from txst.errors import TooLarge, UserError, without_credentials
from txst.ops.mlflow.locating import IMPATIENT
from txst.ops.workspace.config import RecordSettings
from txst.serving import invocations, open_inference
from txst.serving.budget import Budget
from txst.serving.examples import show_examples
from txst.serving.follower import Follower, log
from txst.serving.guard import CLIENT_GONE, Access, ErrorReply, Guard, error_reply, is_loopback
from txst.serving.metrics import Metrics
from txst.serving.record import feedback
from txst.serving.record.layout import RecordStore
from txst.serving.record.recorder import Recorder
from txst.serving.service import Limits, Service
from txst.serving.source import Source
from txst.support.cancelling import Cancelled
from txst.support.console import printable
from txst.support.rows import faults_of
from txst.version import VERSION

DRAIN_SECONDS = 60
# OpenVINO's oneDNN compiles about 25 kernels for each photo size, and by default keeps 1,024 in memory.
SMALL_KERNEL_CACHE = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "256"}

router = APIRouter(tags=["Operations"])


@router.get("/v1/versions")
async def versions(request: Request) -> dict[str, Any]:
    """The version in service, any canary, the challenger with the gate's verdict on it, and the limits."""
    state = request.app.state
    challenger = state.access.sees_challenger(request.headers) and state.follower.challenger_listing
    split = state.follower.split
    return {
        "model": state.name,
        "champion": {"version": state.follower.champion.version, "withdrawn": state.follower.listing.withdrawn},
        "challenger": {"version": challenger.number, "verdict": challenger.verdict} if challenger else None,
        "canary": {"version": split.canary.version, "share": split.canary.share} if split else None,
        "record": {"keep_days": state.recorder.keep_days} if state.recorder.record else None,
        "limits": vars(state.limits),
    }


@router.get("/health")
@router.get("/ready")
@router.get("/ping", include_in_schema=False)
async def health() -> dict[str, str]:
    """Always ok, even with the registry down: the server listens only once a version is loaded and warmed up."""
    return {"status": "ok"}


@router.get("/metrics")
async def prometheus(request: Request) -> Response:
    return Response(generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/docs", include_in_schema=False)
async def docs() -> Response:
    """Every address is relative, as is `servers` in the API's document, so that a proxy may add any path prefix."""
    return get_swagger_ui_html(
        title="txst",
        openapi_url="openapi.json",
        swagger_js_url="docs-files/swagger-ui-bundle.js",
        swagger_css_url="docs-files/swagger-ui.css",
        swagger_favicon_url="docs-files/favicon.png",
    )


class _OneLine(logging.Formatter):
    """Escapes control characters, because a message may quote text that a user typed."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def create_app(
    follower: Follower, metrics: Metrics, recorder: Recorder, limits: Limits, name: str, access: Access
) -> FastAPI:
    # The dependency only gives the docs their field for a token. `Guard` checks it, before any body is read.
    bearer = [Depends(HTTPBearer(auto_error=False))] if access.token else []
    errors = {"4XX": {"model": ErrorReply, "description": "The request was refused."}}
    app = FastAPIOffline(
        title="txst",
        version=VERSION,
        docs_url=None,
        redoc_url=None,
        static_url="/docs-files",
        servers=[{"url": "."}],
        dependencies=bearer,
        responses=errors,
    )
    state = app.state
    state.follower, state.metrics, state.limits, state.name = follower, metrics, limits, name
    state.access, state.workers = access, ThreadPoolExecutor(limits.workers)
    state.pixels = Budget(limits.max_pixels, limits.queue)
    state.recorder, state.ratings_allowed = recorder, feedback.TokenBucket()
    follower.champion.service.add_routes(app)
    for routes in (feedback.router, router, invocations.router, open_inference.router):
        app.include_router(routes)
    show_examples(app, follower.champion.service.example)
    for kind in (UserError, HTTPException, RequestValidationError, Cancelled, ClientDisconnect):
        app.add_exception_handler(kind, _handle_error)
    app.add_middleware(Guard, limits=limits, access=access, metrics=metrics, recorder=recorder)
    return app


def serve(
    uri: str,
    service_for: Callable[[Path], type[Service]],
    address: tuple[str, int],
    limits: Limits,
    *,
    name: str | None,
    access: Access,
    poll_seconds: float,
    cache: Path,
    record: RecordSettings,
) -> None:
    """Serves until SIGTERM or Ctrl-C, and then drains the requests in flight."""
    for variable, value in (IMPATIENT | SMALL_KERNEL_CACHE).items():
        os.environ.setdefault(variable, value)
    log.addHandler(handler := logging.StreamHandler())
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s"))
    log.setLevel(logging.INFO)
    log.propagate = False
    faulthandler.enable()  # without it, a crash in native code leaves nothing in the log
    listener = _bind(*address)
    if access.is_private and not is_loopback(listener.getsockname()[0]):
        raise UserError(
            f"Other machines can reach {address[0]}, so the server needs a token: set TXST_SERVE_TOKEN. "
            "If a proxy already authenticates the callers, add --no-token."
        )
    source, metrics, kinds = Source(uri, cache), Metrics(), set()
    recorder = Recorder(metrics, RecordStore(record.url, source.name) if record.url else None, record.keep_days)

    def start(folder: Path, version: int | None) -> Service:
        kinds.add(kind := service_for(folder))
        if len(kinds) > 1:
            kinds.remove(kind)
            raise UserError("It is a model of another pipeline, which needs a server of its own.")
        service = kind(folder, version, limits)
        if source.is_registry:
            service.registered_as(source.name)
        return service

    follower = Follower(source, start, metrics)
    app = create_app(follower, metrics, recorder, limits, name or source.name, access)
    gc.set_threshold(2000)  # a refused request's pictures can be in a reference cycle with its exception
    threading.Thread(target=follower.follow, args=(poll_seconds, stopped := threading.Event()), daemon=True).start()
    for number in (signal.SIGTERM, signal.SIGINT):  # uvicorn raises it again once it has drained
        signal.signal(number, lambda *_: stopped.set())
    host, port = listener.getsockname()[:2]
    host = f"[{host}]" if ":" in host else host
    served = f"version {version}" if (version := follower.champion.version) else "an unregistered model"
    log.info("Serving %s at http://%s:%d", served, host, port)
    if record.url:
        log.info("Prompts and ratings are recorded in %s", without_credentials(record.url))
    # For its first second (the lame duck period), a drain still answers, and tells clients to close their connections.
    config = uvicorn.Config(
        app, log_level="warning", timeout_lame_duck=1, timeout_graceful_shutdown=DRAIN_SECONDS, timeout_keep_alive=75
    )
    uvicorn.Server(config).run([listener])
    recorder.close()


def _bind(host: str, port: int) -> socket.socket:
    """Binds before the model loads, so that a port in use is reported at once. It does not listen yet."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise UserError(f"Cannot listen on {host}:{port}: {error.strerror}. Change --port or --host.") from error
    return listener


async def _handle_error(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            status, message = error.status_code, error.detail
        case RequestValidationError():
            status, message = 400, faults_of(error.errors())
        case UserError():
            status, message = 413 if isinstance(error, TooLarge) else 400, str(error)
        case _:
            status, message = CLIENT_GONE, "The client has gone."
    return error_reply(request.url.path, status, message)
