"""Readies all the kernels ahead of use, and tells whether they are."""

from equiquant import clean, scalar, vector
from equiquant.jit import kernel, lookup
from equiquant.scalar.warm import warm_up_quantizing


def warm_up() -> None:
    """Load every kernel from the cache, or compile it, so that no later call waits for that.

    A new server compiles the first update's kernels for itself, so this starts with those that it will want next.
    """
    warm_up_quantizing()
    clean.warm_up()
    scalar.warm_up()
    vector.warm_up()
    _last_kernel()


def is_warm() -> bool:
    """Whether `warm_up` has ended in this process."""
    return lookup.is_loaded(_last_kernel)


def is_compiled() -> bool:
    """Whether `warm_up` has ended in any process that shares the cache, so that it has only to load."""
    return lookup.is_cached(_last_kernel)


def has_cache() -> bool:
    """Whether what one process compiles can reach another."""
    return lookup.can_be_cached(_last_kernel)


@kernel()
def _last_kernel() -> None:
    """It stands for all the others: its code is keyed to this module's imports, and so to all of their source."""
