"""The one event loop, in a thread of its own, that drives every stream of the process.

Blocking gRPC needs two threads for each stream, and both wake ten times a second: a few hundred streams would spend
their time fighting over the GIL.
"""

import asyncio
import os
import threading

from equiquant_api.errors import InvalidArgument
from equiquant_client.endings import close_at_end_of_worker

_starting = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def background_loop() -> asyncio.AbstractEventLoop:
    """The loop, started on first use. It is kept by process id, so that a forked child finds it missing."""
    with _starting:
        if not _loops:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="equiquant-streams", daemon=True).start()
            close_at_end_of_worker()
    if os.getpid() not in _loops:
        raise InvalidArgument("gRPC does not survive a fork; start worker processes with the 'spawn' method")
    return _loops[os.getpid()]
