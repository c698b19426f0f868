"""The extremes and the order of an array, far quicker than numba's own."""

import numpy as np

from equiquant.jit import kernel
from equiquant_api.arrays import Floats


@kernel(inline=True)
def _ordered(bits: int) -> int:
    """Turns a float's bits into an integer of the same order, and back. Only integers' extremes vectorise."""
    return bits ^ ((bits >> 63) & (2**63 - 1))


@kernel()
def extremes(x: Floats) -> tuple[float, float]:
    """The least and the greatest. If any value is not finite, one of these is not."""
    bits, least, greatest = x.view(np.int64), 2**63 - 1, -(2**63)
    for i in range(len(x)):
        least, greatest = min(least, _ordered(bits[i])), max(greatest, _ordered(bits[i]))
    return np.int64(_ordered(least)).view(np.float64), np.int64(_ordered(greatest)).view(np.float64)


@kernel()
def merge_sort(values: Floats) -> Floats:
    """The values in order, with no branch to mispredict. The argument is overwritten."""
    size, other, run = len(values), np.empty(len(values)), 1
    while run < size:
        for start in range(0, size, 2 * run):
            middle, end = min(start + run, size), min(start + 2 * run, size)
            a, b = start, middle
            while a < middle and b < end:
                left, right = values[np.uint64(a)], values[np.uint64(b)]
                other[np.uint64(a + b - middle)] = min(left, right)
                a, b = a + (left <= right), b + (left > right)
            for i in range(a, middle):
                other[i + b - middle] = values[i]
            for i in range(b, end):
                other[i] = values[i]
        values, other, run = other, values, 2 * run
    return values
