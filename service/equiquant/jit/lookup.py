"""Questions about a kernel without arguments, none of which compiles it."""

from typing import Any

from equiquant.jit.cache import KernelCache


def is_loaded(kernel: Any) -> bool:
    """Whether this process has its code."""
    return bool(kernel.overloads)


def is_cached(kernel: Any) -> bool:
    """Whether its code is on disk, for this processor and this source."""
    return kernel._cache.load_overload((), kernel.targetctx) is not None


def can_be_cached(kernel: Any) -> bool:
    """Whether a cache folder is writable."""
    return isinstance(kernel._cache, KernelCache)
