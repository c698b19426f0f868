"""The signals that stop a server."""

import asyncio
import os
import signal
from collections.abc import Callable

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def exit_on_stop_signals() -> None:
    """For a server that is starting: nothing can be lost yet, so it need not wait for the compiler.

    The default action would not do, since process 1 of a container has none.
    """
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))


def on_stop_signals(stop: Callable[[], None]) -> None:
    """Call `stop` on the running event loop."""
    loop = asyncio.get_running_loop()
    for number in STOP_SIGNALS:
        try:
            loop.add_signal_handler(number, stop)
        except NotImplementedError:  # On Windows.
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))
