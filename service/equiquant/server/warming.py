"""Readies a server's kernels.

Loading all of them takes under a second, and comes before the first call: live streams that resume meanwhile would
fall behind. But after an installation they must be compiled, which takes a minute. The server then answers at once,
and each call compiles what it lacks.

Meanwhile a second process fills the cache with the rest, where it holds neither the server's GIL nor its compiler.
This module is that process's program too.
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
from equiquant.scalar.warm import warm_up_counting
from equiquant.server.threads import Threads, give_way

log = logging.getLogger(__name__)

# New objects between collections, as in Python 3.13. Until the kernels are ready it is far higher, for the compiler.
SERVING_GC_THRESHOLD = 2000
COMPILER = (sys.executable, "-P", "-m", __name__)  # Without -P it could import a stranger from the working folder.


async def load_kernels() -> None:
    await Threads(1, "warm").run(warm.warm_up)  # asyncio would wait for a thread of its own when the server stops.
    gc.freeze()  # Or each full collection would walk numba's objects, and stall every call meanwhile.
    gc.set_threshold(SERVING_GC_THRESHOLD)


async def compile_kernels() -> None:
    """Compile and load all the kernels. If the second process fails, the server compiles them itself."""
    log.info("compiling the kernels, which takes a minute or so; until then a call may wait for those that it needs")
    if warm.has_cache():
        with suppress(OSError):
            await _fill_cache()
    await load_kernels()
    log.info("compiled the kernels")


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
    warm_up_counting()  # The server compiles its first update meanwhile, and finds these in the cache.
    warm.warm_up()
