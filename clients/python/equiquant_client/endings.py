"""Closes streams that their owner has left open: when a client closes, and when the program ends."""

import atexit
import logging
import os
import sys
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
    is_interruption = raised is not None and not isinstance(raised, Exception)
    return INTERRUPTED_SECONDS if is_interruption else None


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


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=unsettled.clear)  # They are the parent's.
