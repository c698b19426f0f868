"""A pool of threads for which the program's end does not wait.

It does wait for those of `ThreadPoolExecutor`. Ctrl-C in an outage would then take until every call had given up.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")

MOST_THREADS = 2048  # More than the calls that a server takes at once.


class DaemonThreads:
    """A thread starts whenever none is idle."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._unstarted = threading.Semaphore(MOST_THREADS)

    def submit(self, call: Callable[[], Result]) -> Future[Result]:
        result: Future[Result] = Future()
        self._calls.put((call, result))
        if not self._idle.acquire(blocking=False) and self._unstarted.acquire(blocking=False):
            threading.Thread(target=self._work, name="equiquant-client", daemon=True).start()
        return result

    def _work(self) -> None:
        while True:
            _settle(*self._calls.get())
            self._idle.release()


def _settle(call: Callable[[], Result], result: Future[Result]) -> None:
    if result.set_running_or_notify_cancel():
        try:
            result.set_result(call())
        except BaseException as error:
            result.set_exception(error)
