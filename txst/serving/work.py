"""Running a request's work on a worker thread, with one version, for as long as its client waits."""

import asyncio
import contextvars
import hashlib
import random
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool

from txst.ops.mlflow.servable import Canary
from txst.serving.follower import Follower, Loaded
from txst.serving.service import Role, Service
from txst.support.cancelling import cancelled_when, stop_if_cancelled
from txst.support.rows import Row

CALLER_HEADER = "X-Txst-Caller"
DRAWS = 2**32

Result = TypeVar("Result")


async def version_for(request: Request, role: Role = "champion", *, may_be_canary: bool = True) -> Loaded:
    """A canary answers its share of those who ask for the champion."""
    state = request.app.state
    follower: Follower = state.follower
    if role == "challenger" and not state.access.sees_challenger(request.headers):
        offered = " without its approver's token" if state.access.offers_challenger else ""
        raise HTTPException(403, f"This server does not offer the challenger{offered}.")
    if role == "champion" and follower.refusal:
        raise HTTPException(503, follower.refusal)
    loaded = follower.champion if role == "champion" else await run_in_threadpool(follower.challenger)
    if role == "champion" and may_be_canary and (split := follower.split) and split.canary.champion == loaded.version:
        is_canary = _goes_to_canary(request, split.canary)
        loaded = split.loaded if is_canary else loaded
    request.state.version = loaded.version or 0
    return loaded


def draw_for(key: str, canary: Canary) -> int:
    """The same on every replica, and under a larger share, but new for each canary."""
    return int.from_bytes(hashlib.sha256(f"{canary.since} {key}".encode()).digest()[:4])


def _goes_to_canary(request: Request, canary: Canary) -> bool:
    key = request.headers.get(CALLER_HEADER)
    if not key and request.method != "POST":  # a list of styles must not change from one request to the next
        return False
    draw = draw_for(key, canary) if key else random.randrange(DRAWS)
    is_canary = draw < canary.share * DRAWS
    request.state.split = {"side": "canary" if is_canary else "champion"} | ({"caller": draw} if key else {})
    return is_canary


async def worked(request: Request, work: Callable[[], Result], pixels: int = 0) -> Result:
    """Raises Cancelled on a disconnect. The request keeps its place in the queue until the thread has stopped."""
    disconnected = threading.Event()

    def run() -> Result:
        with cancelled_when(disconnected.is_set):
            stop_if_cancelled()
            return work()

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        disconnected.set()

    watcher = asyncio.create_task(watch())
    try:
        async with request.app.state.pixels.taking(pixels):
            context = contextvars.copy_context()  # so that the thread knows the request's id
            return await asyncio.get_running_loop().run_in_executor(request.app.state.workers, context.run, run)
    finally:
        disconnected.set()
        watcher.cancel()


async def answered_rows(request: Request, loaded: Loaded, parse: Callable[[], Sequence[Row]]) -> list[Row]:
    """The rows are checked before they wait for a worker, so a refusal is quick."""
    service = loaded.service
    checked = await run_in_threadpool(lambda: service.check(parse(), request.app.state.limits))
    return await answered(request, service, checked, lambda: service.answer(checked))


async def answered(request: Request, service: Service, checked: Any, work: Callable[[], Result]) -> Result:
    """`worked`, after noting what was asked for. The record then has that even if the model refuses it."""

    def note_and_work() -> Result:
        request.state.asked = service.asked(checked)
        return work()

    return await worked(request, note_and_work, service.pixels(checked))
