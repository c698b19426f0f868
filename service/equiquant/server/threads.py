"""Threads for the work that would block the event loop."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

NICENESS = 10  # Linux then gives the thread about a tenth of a normal thread's time on a busy core.
POLITE_SECONDS = 1.0  # How long after a question more are expected.


def give_way() -> None:
    """Lower the calling thread's priority, so that bulk work delays no question when every core is busy."""
    if sys.platform == "linux":  # Elsewhere it would apply to the whole process.
        os.nice(NICENESS)


class Threads(ThreadPoolExecutor):
    """Each kind of work has a pool of its own, so that a backlog of one kind holds up no other."""

    def run(
        self, work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> asyncio.Future[Result]:
        """Call `work` in one of the threads, and give its result to await."""
        return asyncio.get_running_loop().run_in_executor(self, partial(work, *args, **kwargs))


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
