"""Keeps linear algebra on the calling thread.

The matrices here are small, so more threads would mostly spin on cores that a server needs. They would also make the
last digits of a result depend on the machine's count of cores.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)  # It takes milliseconds to find the libraries.
_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


@contextmanager
def one_thread() -> Iterator[None]:
    """The limit holds for the whole process, so the first caller sets it and the last puts back what there was."""
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
