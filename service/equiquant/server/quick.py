"""Tells which work is done on the event loop itself.

Handing work to a thread and back costs several times what learning or quantizing a few thousand samples does. So such
work stays on the loop, where its size alone bounds it to a few milliseconds.
"""

from equiquant.kinds import state_bytes
from equiquant.warm import is_warm
from equiquant_api.limits import MIB
from equiquant_api.options import Options

QUICK_REQUEST_BYTES = 65_536
QUICK_SEGMENTS = 4
QUICK_COLUMNS = 8
QUICK_LEVELS = 256
QUICK_STATE_BYTES = 2 * MIB


def is_quick_map(options: Options) -> bool:
    """Whether the map only counts, and is small. Other rules step for each row, or now and then refit."""
    if options.kind != "scalar" or options.rule != "mer" or options.half_life == "auto":
        return False
    is_small = options.columns <= QUICK_COLUMNS and options.levels <= QUICK_LEVELS
    return is_small and state_bytes(options) <= QUICK_STATE_BYTES


def is_quick_request(nbytes: int) -> bool:
    """Whether a quick map deals with a request of this size in no time. None does while a kernel may need compiling."""
    return nbytes <= QUICK_REQUEST_BYTES and is_warm()
