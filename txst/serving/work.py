"""Running a request's work on a worker thread, with one version, for as long as its client waits."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool

from txst.serving.follower import Follower, Loaded
from txst.serving.service import Role
from txst.support.cancelling import cancelled_when, stop_if_cancelled
from txst.support.rows import Row

Result = TypeVar("Result")


async def version_for(request: Request, role: Role = "champion") -> Loaded:
    state = request.app.state
    follower: Follower = state.follower
    if role == "challenger" and not state.access.sees_challenger(request.headers):
        offered = " without its approver's token" if state.access.offers_challenger else ""
        raise HTTPException(403, f"This server does not offer the challenger{offered}.")
    if role == "champion" and follower.refusal:
        raise HTTPException(503, follower.refusal)
    loaded = follower.champion if role == "champion" else await run_in_threadpool(follower.challenger)
    request.state.version = loaded.version or 0
    return loaded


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
    return await worked(request, lambda: service.answer(checked), service.pixels(checked))
