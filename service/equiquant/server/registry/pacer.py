"""When a changed map is stored: soon if someone waits, else at a pace that spares the disk."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

MIN_PAUSE_SECONDS = 1.0
# A write-ahead log doubles this on the way to the disk.
SNAPSHOT_BYTES_PER_SECOND = 1_500_000


class Pacer:
    def __init__(self) -> None:
        self._changes = self._cut = self._stored = 0
        self._stopped = False
        self._hurry, self._progress = asyncio.Event(), asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self.snapshot_bytes = 0

    @property
    def idle(self) -> bool:
        return self._stored == self._changes

    def changed(self, save: Callable[[], Awaitable[None]]) -> None:
        """`save` calls `cut` as it captures the state, and returns when that is stored.

        It is not kept, since a cycle with its map would hold an unloaded map in memory until the next collection.
        """
        self._changes += 1
        if not self._stopped and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._run(save))

    def hurry(self) -> None:
        if self._cut < self._changes:
            self._hurry.set()

    def cut(self) -> None:
        self._cut = self._changes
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
            with suppress(TimeoutError):
                async with asyncio.timeout(max(MIN_PAUSE_SECONDS, self.snapshot_bytes / SNAPSHOT_BYTES_PER_SECOND)):
                    await self._hurry.wait()
            await save()
            if self._stopped:
                return
            self._stored = self._cut
            self._progress.set()
            self._progress.clear()
