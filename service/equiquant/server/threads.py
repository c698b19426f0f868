"""Threads for the work that would block the event loop."""

import asyncio
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

NICENESS = 3


def give_way() -> None:
    """Lower the calling thread's priority, so that bulk work delays no question when every core is busy."""
    if sys.platform == "linux":  # Elsewhere it would apply to the whole process.
        os.nice(NICENESS)


class Threads(ThreadPoolExecutor):
    """Each kind of work has a pool of its own, so that a backlog of one kind holds up no other."""

    def run(
        self, work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> asyncio.Future[Result]:
        return asyncio.get_running_loop().run_in_executor(self, partial(work, *args, **kwargs))
