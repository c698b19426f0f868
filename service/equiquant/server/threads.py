"""Threads for the work that would block the event loop. Work stops at its next checkpoint once nobody waits for it."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Generic, ParamSpec, TypeVar

from equiquant.checkpoints import at_checkpoints

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

NICENESS = 10  # Linux then gives the thread about a tenth of a normal thread's time on a busy core.
POLITE_SECONDS = 1.0  # How long after a question more are expected.


def give_way() -> None:
    """Lower the calling thread's priority, so that bulk work delays no question when every core is busy."""
    if sys.platform == "linux":  # Elsewhere it would apply to the whole process.
        os.nice(NICENESS)


class Abandoned(BaseException):
    """Stops work whose result nobody wants. Like a cancellation, it passes through `except Exception`."""


class Job(Generic[Result]):
    """Work for a thread, which the event loop can call off."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work = work
        self._abandoned = False

    def __call__(self) -> Result:
        self.checkpoint()
        with at_checkpoints(self.checkpoint):
            return self._work()

    def abandon(self) -> None:
        self._abandoned = True

    def checkpoint(self) -> None:
        if self._abandoned:
            raise Abandoned


class Threads(ThreadPoolExecutor):
    """Each kind of work has a pool of its own, so that a backlog of one kind holds up no other."""

    def run(
        self, work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> asyncio.Future[Result]:
        """Call `work` in one of the threads, and give its result to await. Cancelling that stops the work."""
        job = Job(partial(work, *args, **kwargs))
        result = asyncio.get_running_loop().run_in_executor(self, job)
        result.add_done_callback(lambda _: job.abandon())
        return result


class BulkThreads(Threads):
    """Gives way only while questions are being asked, since a low priority costs throughput and cannot be undone."""

    def __init__(self, count: int, name: str) -> None:
        super().__init__(count, name)
        self._polite_pool = Threads(count, name, give_way)
        self._polite_until = 0.0

    def note_question(self) -> None:
        self._polite_until = time.monotonic() + POLITE_SECONDS

    def run(
        self, work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> asyncio.Future[Result]:
        if time.monotonic() < self._polite_until:
            return self._polite_pool.run(work, *args, **kwargs)
        return super().run(work, *args, **kwargs)
