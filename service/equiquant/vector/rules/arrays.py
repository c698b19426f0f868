"""Small helpers for the arrays that hold a rule's state."""

import numpy as np

from equiquant_api.arrays import Array

MAX_COUNT = 2**62  # A stored count can grow from here for ever, in practice, without overflowing int64.


def within(array: Array, low: float, high: float) -> bool:
    """Whether all values lie between the bounds, or on them."""
    return bool(np.all((low <= array) & (array <= high)))


def read_only(array: Array) -> Array:
    """A read-only view. Kernels are compiled for those, and would be compiled again for a writable array."""
    view = array.view()
    view.setflags(write=False)
    return view
