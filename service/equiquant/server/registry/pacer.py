"""When a changed map is stored: at once if someone waits, else after a second."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress

# Long enough to gather many requests into a commit, and short enough that a client has little to send again.
PAUSE_SECONDS = 1.0
# Pauses end on these ticks of the clock, so that many maps share a transaction.
TICK_SECONDS = 0.1


class Pacer:
    """Counts one map's changes, and saves the map until all of them are stored."""

    def __init__(self) -> None:
        self._changes = 0
        self._captured = 0  # How many of the changes are in the latest capture,
        self._stored = 0  # and how many in the latest durable commit.
        self._stopped = False
        self._hurry = asyncio.Event()
        self._progress = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    @property
    def idle(self) -> bool:
        return self._stored == self._changes

    def changed(self, save: Callable[[], Awaitable[None]]) -> None:
        """Note a change. `save` must call `capturing` as it captures the state, and return when that is stored.

        `save` is not kept, since a cycle with its map would hold an unloaded map in memory until the next collection.
        """
        self._changes += 1
        if not self._stopped and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._run(save))

    def hurry(self) -> None:
        """Cut the pause short, if any change waits to be captured."""
        if self._captured < self._changes:
            self._hurry.set()

    def capturing(self) -> None:
        """Note that the commit which is being made holds all changes so far."""
        self._captured = self._changes
        self._hurry.clear()

    async def stored(self) -> bool:
        """Wait for all changes so far. False if the pacer stopped first."""
        wanted = self._changes
        self.hurry()
        while self._stored < wanted and not self._stopped:
            await self._progress.wait()
        return self._stored >= wanted

    def stop(self) -> None:
        self._stopped = True
        self._progress.set()
        if self._task:
            self._task.cancel()
            self._task = None

    async def _run(self, save: Callable[[], Awaitable[None]]) -> None:
        while not self.idle:
            if not self._hurry.is_set():
                await self._pause()
            await save()
            if self._stopped:
                return
            self._stored = self._captured
            self._progress.set()  # Wakes those who wait now, and nobody later.
            self._progress.clear()

    async def _pause(self) -> None:
        ticks = math.ceil((asyncio.get_running_loop().time() + PAUSE_SECONDS) / TICK_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(ticks * TICK_SECONDS):
                await self._hurry.wait()
