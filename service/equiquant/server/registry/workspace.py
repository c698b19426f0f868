"""Memory for maps on their way to or from the store."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from equiquant_api.limits import MIB

SMALL_BYTES = MIB  # So little never waits, or a large map could hold up every commit.


class Workspace:
    """First come, first served. Work that needs more than all of it runs alone."""

    def __init__(self, budget: int) -> None:
        self.used = 0
        self._budget = budget
        self._queue = asyncio.Lock()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def reserve(self, nbytes: int) -> AsyncIterator[None]:
        if nbytes <= SMALL_BYTES:
            yield
            return
        async with self._queue:
            while self.used and self.used + nbytes > self._budget:
                self._freed.clear()
                await self._freed.wait()
            self.used += nbytes
        try:
            yield
        finally:
            self.used -= nbytes
            self._freed.set()
