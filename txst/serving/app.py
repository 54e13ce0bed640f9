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
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from txst.errors import TooLarge, UserError
from txst.ops.mlflow.locating import IMPATIENT
from txst.serving import invocations, open_inference
from txst.serving.access import Access, is_loopback
from txst.serving.budget import Budget
from txst.serving.examples import show_examples
from txst.serving.follower import Follower, log
from txst.serving.guard import CLIENT_GONE, ErrorReply, Guard, error_reply
from txst.serving.metrics import Metrics
from txst.serving.service import Limits, Service
from txst.serving.source import Source
from txst.serving.work import sees_challenger
from txst.support.cancelling import Cancelled
from txst.support.console import printable
from txst.support.rows import faults_of
from txst.version import VERSION

DRAIN_SECONDS = 60
# Below OpenVINO, oneDNN compiles about 25 kernels for each size of photo, and by default keeps 1,024 of them.
FEW_KERNELS = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "256"}

router = APIRouter(tags=["Operations"])


@router.get("/v1/versions")
async def versions(request: Request) -> dict[str, Any]:
    """The version in service, the challenger with the gate's verdict on it, and the limits."""
    state = request.app.state
    served, rival = state.follower.listing, sees_challenger(request) and state.follower.challenger_listing
    return {
        "model": state.name,
        "champion": {"version": state.follower.champion.version, "withdrawn": served.withdrawn},
        "challenger": {"version": rival.number, "verdict": rival.verdict} if rival else None,
        "limits": vars(state.limits),
    }


@router.get("/health")
@router.get("/ready")
@router.get("/ping", include_in_schema=False)
async def health() -> dict[str, str]:
    """The server listens only once a version has been loaded and tried. An absent registry changes nothing here."""
    return {"status": "ok"}


@router.get("/metrics")
async def prometheus(request: Request) -> Response:
    return Response(generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_LATEST)


class _OneLine(logging.Formatter):
    """A message may quote a name or a reason that somebody typed."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def create_app(
    follower: Follower, metrics: Metrics, limits: Limits, name: str, access: Access, *, offers_challenger: bool
) -> FastAPI:
    # The dependency only gives the docs their field for a token. `Guard` checks it, before any body is read.
    bearer = [Depends(HTTPBearer(auto_error=False))] if access.token else []
    errors = {"4XX": {"model": ErrorReply, "description": "The request was refused."}}
    app = FastAPIOffline(
        title="txst", version=VERSION, redoc_url=None, dependencies=bearer, responses=errors, static_url="/docs-files"
    )
    state = app.state
    state.follower, state.metrics, state.limits, state.name = follower, metrics, limits, name
    state.workers, state.offers_challenger = ThreadPoolExecutor(limits.workers), offers_challenger
    state.pixels = Budget(limits.max_pixels, limits.queue)
    follower.champion.service.add_routes(app)
    for own in (router, invocations.router, open_inference.router):
        app.include_router(own)
    show_examples(app, follower.champion.service.example)
    for kind in (UserError, HTTPException, RequestValidationError, Cancelled, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _explained)
    app.add_middleware(Guard, limits=limits, access=access, metrics=metrics)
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
    offers_challenger: bool,
) -> None:
    """Until SIGTERM or Ctrl-C. It then takes no more requests, and answers those that it has."""
    for variable, value in (IMPATIENT | FEW_KERNELS).items():
        os.environ.setdefault(variable, value)
    log.addHandler(handler := logging.StreamHandler())
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s"))
    log.setLevel(logging.INFO)
    log.propagate = False
    faulthandler.enable()  # a crash in the engine would else leave nothing in the log
    listener, source, metrics, kinds = _bound(*address), Source(uri, cache), Metrics(), set()
    if access.is_private and not is_loopback(listener.getsockname()[0]):
        raise UserError(
            f"Other machines can reach {address[0]}, so the server needs a token: set TXST_SERVE_TOKEN. "
            "If something before it already checks who calls, add --no-token."
        )

    def start(folder: Path, version: int | None) -> Service:
        kinds.add(kind := service_for(folder))
        if len(kinds) > 1:
            kinds.remove(kind)
            raise UserError("It is a model of another pipeline, which needs a server of its own.")
        return kind(folder, version, limits)

    follower = Follower(source, start, metrics)
    app = create_app(follower, metrics, limits, name or source.name, access, offers_challenger=offers_challenger)
    gc.set_threshold(2000)  # a refused request's pictures can be in a cycle with its exception
    threading.Thread(target=follower.follow, args=(poll_seconds, stopped := threading.Event()), daemon=True).start()
    for number in (signal.SIGTERM, signal.SIGINT):  # uvicorn raises it again once it has drained
        signal.signal(number, lambda *_: stopped.set())
    host, port = listener.getsockname()[:2]
    log.info(
        "Serving version %s at http://%s:%d", follower.champion.version, f"[{host}]" if ":" in host else host, port
    )
    # For its first second, a drain still answers, and tells clients not to use their connections again.
    timeouts: dict[str, Any] = {
        "timeout_lame_duck": 1,
        "timeout_graceful_shutdown": DRAIN_SECONDS,
        "timeout_keep_alive": 75,
    }
    uvicorn.Server(uvicorn.Config(app, log_level="warning", **timeouts)).run([listener])


def _bound(host: str, port: int) -> socket.socket:
    """Before the model is loaded, so that a port in use is told at once. It does not listen yet."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from error
    return listener


async def _explained(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            status, message = error.status_code, error.detail
        case RequestValidationError():
            status, message = 400, faults_of(error.errors())
        case UserError():
            status, message = 413 if isinstance(error, TooLarge) else 400, str(error)
        case Cancelled() | ClientDisconnect():
            status, message = CLIENT_GONE, "The client has gone."
        case _:
            status, message = 500, "The server failed. Its log has the cause."
    return error_reply(request.url.path, status, message)
