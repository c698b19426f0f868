"""A change to a live model that is under way in a thread, and the lock that it holds meanwhile."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from equiquant.checkpoints import checkpoint
from equiquant.server.threads import Result
from equiquant_api.errors import Unavailable

LOOK_SECONDS = 0.05  # How often a thread that waits for the lock looks whether that is still worth it.


class Change:
    """Only its time in a thread counts, since it locks nothing while it waits for one."""

    def __init__(self, patience_seconds: float) -> None:
        self.ended = asyncio.Event()
        self.thread: int | None = None
        self._patience_seconds = patience_seconds
        self._overdue_at: float | None = None

    def run(self, work: Callable[[], Result]) -> Result:
        """Called in the thread."""
        self.thread = threading.get_ident()
        self._overdue_at = time.monotonic() + self._patience_seconds
        return work()

    @property
    def overdue(self) -> bool:
        return not self.ended.is_set() and self._overdue_at is not None and time.monotonic() >= self._overdue_at

    async def wait(self) -> None:
        """Wait until it has ended, is overdue, or has found no thread for as long."""
        if self._overdue_at is None:
            await self._wait_at_most(self._patience_seconds)
        while self._overdue_at is not None and not (self.overdue or self.ended.is_set()):
            await self._wait_at_most(self._overdue_at - time.monotonic())

    async def _wait_at_most(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.ended.wait()


class ModelLock:
    """A reader may be given the live model just before a slow change locks it.

    Once that change is overdue, the reader gives up with `Unavailable`. Its client asks again, and gets a stand-in.
    """

    def __init__(self) -> None:
        self.change: Change | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        while not self._lock.acquire(timeout=LOOK_SECONDS):
            checkpoint()
            change = self.change
            if change and change.overdue and change.thread != threading.get_ident():
                raise Unavailable("the map has begun a slow change; try again")

    def __exit__(self, *_: object) -> None:
        self._lock.release()
