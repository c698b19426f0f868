"""Readies a server's kernels in the background. Meanwhile each call loads, or compiles, those that it lacks.

Loading all of them takes under a second. But after an installation they must be compiled, which takes a minute. A
second process then does that, where it holds neither the server's GIL nor its compiler. This module is its program too.
"""

import asyncio
import gc
import logging
import os
import subprocess
import sys
import threading
from contextlib import suppress

from equiquant import warm
from equiquant.server.threads import Threads, give_way

log = logging.getLogger(__name__)

# New objects between collections, as in Python 3.13. Until the kernels are ready it is far higher, for the compiler.
SERVING_GC_THRESHOLD = 2000
COMPILER = (sys.executable, "-P", "-m", __name__)  # Without -P it could import a stranger from the working folder.


async def ready_kernels(is_compiled: bool) -> None:
    """Load all the kernels. Those that a second process fails to compile, the server compiles itself."""
    if not is_compiled:
        log.info("compiling the kernels, which takes a minute or so; until then a call may wait for those it needs")
        if warm.has_cache():
            with suppress(OSError):
                await _fill_cache()
    await Threads(1, "warm").run(warm.warm_up)  # asyncio would wait for a thread of its own when the server stops.
    gc.freeze()  # Or each full collection would walk numba's objects, and stall every call meanwhile.
    gc.set_threshold(SERVING_GC_THRESHOLD)
    log.info("the kernels are ready")


async def _fill_cache() -> None:
    # In a session of its own, Ctrl-C does not reach it. It ends when its input closes.
    with subprocess.Popen(COMPILER, stdin=subprocess.PIPE, start_new_session=True) as compiler:
        try:
            await asyncio.to_thread(compiler.wait)
        finally:
            compiler.kill()


def _end_with_server() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_server, daemon=True).start()
    give_way()
    warm.warm_up()
