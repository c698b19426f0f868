"""Decorators for the small functions that make up a kernel's inner loop.

They are inlined, and compiled without reference counts, whose atomic updates would cost more than their arithmetic.
So they may neither allocate an array nor return one.
"""

from typing import cast

import numpy as np
from numba.extending import register_jitable

from equiquant.jit import REORDER, Function

# Casts of an index. A signed one keeps a literal or an int32 from compiling a function again for its own type, and
# an unsigned one spares the test for a negative index.
signed = cast(type[int], np.intp)
unsigned = cast(type[int], np.uintp)

_FLAGS = {"forceinline": True, "_nrt": False, "error_model": "numpy"}


def inner(function: Function) -> Function:
    return cast(Function, register_jitable(fastmath=False, **_FLAGS)(function))


def inner_sum(function: Function) -> Function:
    """`inner` for a sum, which may be taken in any order so that it can be vectorised."""
    return cast(Function, register_jitable(fastmath=REORDER, **_FLAGS)(function))
