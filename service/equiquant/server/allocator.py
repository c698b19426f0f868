"""Tunes glibc's malloc for a server. The process is the server's own, so no other program is affected."""

import ctypes
import platform

from equiquant_api.limits import MAX_MESSAGE_BYTES, MIB

# The parameters of mallopt(3).
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_ARENA_MAX = -8

SETTINGS = {
    # A request's buffers are reused, and not faulted in afresh each time. Larger ones go back when they are freed.
    M_MMAP_THRESHOLD: 2 * MAX_MESSAGE_BYTES,
    M_TRIM_THRESHOLD: 32 * MIB,
    # Each arena keeps what its threads have freed. By default there are eight a core, and no budget counts them.
    M_ARENA_MAX: 1,
}


def tune_allocator() -> None:
    """Call this before any thread starts. With another C library it does nothing."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for parameter, value in SETTINGS.items():
            libc.mallopt(parameter, value)
