"""How kernels are compiled, and the form in which samples reach them."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba
import numpy as np

from equiquant.jit.cache import KernelCache
from equiquant_api.arrays import Array
from equiquant_api.samples import float_type

Function = TypeVar("Function", bound=Callable[..., object])

# Fast-math without `nnan` and `ninf`, which would delete the checks for values that are not finite.
REORDER = {"reassoc", "contract", "arcp", "nsz"}


def kernel(*, reorder: bool = False, inline: bool = False) -> Callable[[Function], Function]:
    """Make a function a kernel: compiled on first use, cached on disk, serial, and run without the GIL.

    Args:
        reorder: Let sums be taken in any order, so that they can be vectorised.
        inline: Compile it into each kernel that calls it.
    """
    compile_lazily = numba.njit(
        nogil=True,
        error_model="numpy",
        fastmath=REORDER if reorder else False,
        forceinline=inline,
        no_cfunc_wrapper=True,  # Kernels are never called from C, and the wrapper takes time to compile.
    )

    def decorate(function: Function) -> Function:
        dispatcher = compile_lazily(function)
        with suppress(RuntimeError):  # Where no cache folder is writable, each process compiles for itself.
            dispatcher._cache = KernelCache(function)
        return cast(Function, dispatcher)

    return decorate


def kernel_rows(samples: Array) -> Array:
    """Checked samples as read-only, contiguous rows of float32 or float64, so that a kernel compiles just twice."""
    rows = np.ascontiguousarray(samples, float_type(samples.dtype))
    if not rows.flags.aligned:
        rows = rows.copy()
    rows = rows[:, None] if rows.ndim == 1 else rows.view()
    rows.setflags(write=False)
    return rows
