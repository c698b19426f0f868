"""Decorators for the functions that only kernels call, and casts for its indices."""

from typing import cast

import numba
import numpy as np
from numba.extending import register_jitable

from equiquant.jit import REORDER, Function

# numba compiles a function anew for a literal or an int32 argument. This cast gives every index the same type.
signed = cast(type[int], np.intp)
# numba tests each signed index for being negative, as Python would. This cast spares the test.
unsigned = cast(type[int], np.uintp)

# Without numba's runtime there are no reference counts, whose atomic updates would cost more than the arithmetic.
_FLAGS = {"forceinline": True, "_nrt": False, "error_model": "numpy"}


def inlined(function: Function) -> Function:
    """Compile a function into each kernel that calls it. It may neither allocate an array nor return one."""
    return cast(Function, register_jitable(fastmath=False, **_FLAGS)(function))


def spliced(function: Function) -> Function:
    """Copy a function's source into the kernel that calls it, so that it is never compiled by itself. It may allocate.

    numba optimises a kernel anew with all that it calls, so each level of calls above a large kernel costs a second.
    """
    return cast(Function, numba.njit(inline="always")(function))


def inlined_sum(function: Function) -> Function:
    """As `inlined`, for a sum that may be taken in any order, so that it can be vectorised."""
    return cast(Function, register_jitable(fastmath=REORDER, **_FLAGS)(function))
