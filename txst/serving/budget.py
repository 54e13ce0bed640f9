"""A share of memory, counted in bytes or in pixels, that costly requests take turns to use."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException


class Budget:
    def __init__(self, capacity: float, queue: int) -> None:
        """A request so cheap that a whole `queue` of them would fit never waits. The rest may fill a third of it."""
        self.capacity, self.cheap, self.most_costly = capacity, capacity / queue, max(1, queue // 3)
        self._used, self._costly, self._line, self._freed = 0, 0, asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def taking(self, cost: int) -> AsyncIterator[None]:
        if cost <= self.cheap:
            yield
            return
        if self._costly >= self.most_costly:
            raise HTTPException(429, "The server has as many large requests as it can hold. Try again in a moment.")
        self._costly += 1
        try:
            async with self._line:  # first come, first served, so that the largest is not passed over for ever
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
