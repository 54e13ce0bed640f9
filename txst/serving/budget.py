"""A weighted semaphore that bounds the memory of large requests, counted in bytes or in pixels."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException


class Budget:
    def __init__(self, capacity: float, queue: int) -> None:
        """A request is cheap if a full `queue` of them fits, and never waits. Others may fill a third of the queue."""
        self.capacity, self.cheap, self.max_costly = capacity, capacity / queue, max(1, queue // 3)
        self._used, self._costly, self._turn, self._freed = 0, 0, asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def taking(self, cost: int) -> AsyncIterator[None]:
        if cost <= self.cheap:
            yield
            return
        if self._costly >= self.max_costly:
            raise HTTPException(429, "The server has as many large requests as it can hold. Try again in a moment.")
        self._costly += 1
        try:
            async with self._turn:  # first come, first served, so that the largest request cannot starve
                while self._used and self._used + cost > self.capacity:
                    self._freed.clear()
                    await self._freed.wait()
                self._used += cost
            try:
                yield
            finally:
                self._used -= cost
                self._freed.set()
        finally:
            self._costly -= 1
