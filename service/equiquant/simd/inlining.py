"""Decorators for the small functions that a kernel's hot loop calls, and casts for its indices."""

from typing import cast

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


def inlined_sum(function: Function) -> Function:
    """As `inlined`, for a sum that may be taken in any order, so that it can be vectorised."""
    return cast(Function, register_jitable(fastmath=REORDER, **_FLAGS)(function))
