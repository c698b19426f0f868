"""Closes streams that their owner has left open: when a client closes, and when the program ends."""

import asyncio
import atexit
import logging
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Iterable
from typing import Protocol

from equiquant_api.errors import EquiquantError

log = logging.getLogger("equiquant_client")

INTERRUPTED_SECONDS = 5.0  # How long Ctrl-C waits for what was sent to be stored.


class Closable(Protocol):
    name: str

    def close(self, timeout: float | None = None) -> None: ...

    def abort(self) -> None: ...


unsettled: set[Closable] = set()
"""The streams whose owner has heard neither that all is stored, nor that it is not."""


def patience_after(raised: BaseException | None) -> float | None:
    """How many seconds closing may take after this exception; None for as long as it needs."""
    is_interruption = isinstance(raised, KeyboardInterrupt | asyncio.CancelledError)  # The second is asyncio's Ctrl-C.
    return INTERRUPTED_SECONDS if is_interruption else None


def report_beside(raised: BaseException, failure: str) -> None:
    """Tell of a failure to close while another exception is on its way. Python prints none like `SystemExit`."""
    raised.add_note(failure)
    if not isinstance(raised, Exception):
        log.error("equiquant: %s", failure)


def close_all(streams: Iterable[Closable], seconds: float | None) -> dict[Closable, EquiquantError]:
    """Close streams within so many seconds in all, and give the errors of those that failed."""
    streams = list(streams)
    began = time.monotonic()
    errors = {}
    try:
        for stream in streams:
            try:
                stream.close(None if seconds is None else max(0, began + seconds - time.monotonic()))
            except EquiquantError as error:
                errors[stream] = error
    finally:
        for stream in streams:  # After Ctrl-C, none of the others is waited for.
            stream.abort()
    return errors


@atexit.register
def _close_at_exit() -> None:
    """Nobody is left to catch an error, so it is logged. By default that goes to standard error."""
    uncaught = getattr(sys, "last_value", None)
    for stream, error in close_all(unsettled, patience_after(uncaught)).items():
        log.error("equiquant: a stream into map %r was left open, and failed: %s", stream.name, error)


def close_at_end_of_worker() -> None:
    """Call once in a process. A forked `multiprocessing` worker skips `atexit`, but does wait for its threads."""
    if multiprocessing.parent_process():
        threading.Thread(target=_close_after_other_threads, name="equiquant-ending", daemon=False).start()


def _close_after_other_threads() -> None:
    def is_awaited(thread: threading.Thread) -> bool:
        return thread.is_alive() and not thread.daemon and thread is not threading.current_thread()

    while other := next(filter(is_awaited, threading.enumerate()), None):
        other.join()
    _close_at_exit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=unsettled.clear)  # They are the parent's.
