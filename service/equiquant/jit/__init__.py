"""How kernels are compiled, and the form in which samples reach them."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np

from equiquant_api.arrays import Array
from equiquant_api.samples import float_type

Function = TypeVar("Function", bound=Callable[..., object])

# Fast-math without `nnan` and `ninf`, which would delete the checks for values that are not finite.
REORDER = {"reassoc", "contract", "arcp", "nsz"}


def kernel(*, reorder: bool = False, inline: bool = False) -> Callable[[Function], Function]:
    """Compile a serial function that releases the GIL. `reorder` lets sums be vectorised."""
    flags = {"nogil": True, "error_model": "numpy", "fastmath": reorder and REORDER, "forceinline": inline}
    flags["no_cfunc_wrapper"] = True  # Kernels are never called from C, and the wrapper takes time to compile.

    def compile_lazily(function: Function) -> Function:
        try:
            return cast(Function, numba.njit(cache=True, **flags)(function))
        except RuntimeError:  # No cache folder is writable.
            return cast(Function, numba.njit(**flags)(function))

    return compile_lazily


def kernel_rows(samples: Array) -> Array:
    """Checked samples as read-only, contiguous rows of float32 or float64, so that a kernel compiles just twice."""
    rows = np.ascontiguousarray(samples, float_type(samples.dtype))
    if not rows.flags.aligned:
        rows = rows.copy()
    rows = rows[:, None] if rows.ndim == 1 else rows.view()
    rows.setflags(write=False)
    return rows
