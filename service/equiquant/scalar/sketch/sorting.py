"""The extremes and the order of an array, far quicker than numba's own."""

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.bits import bits_of, float_of
from equiquant.simd.inlining import signed
from equiquant_api.arrays import Floats

LEAST_INT, GREATEST_INT = -(2**63), 2**63 - 1


@kernel()
def extremes(x: Floats) -> tuple[float, float]:
    """The least and the greatest. If any value is not finite, one of these is not."""
    least, greatest = signed(GREATEST_INT), signed(LEAST_INT)
    for i in range(len(x)):
        ordered = _ordered(bits_of(x[i]))
        least = min(least, ordered)
        greatest = max(greatest, ordered)
    return float_of(_ordered(least)), float_of(_ordered(greatest))


@kernel(inline=True)
def _ordered(bits: int) -> int:
    """Turn a float's bits into an integer of the same order, or back. Only integers' extremes are vectorised.

    Negative floats run the wrong way, so all their bits but the sign are flipped.
    """
    return bits ^ ((bits >> 63) & GREATEST_INT)


@kernel()
def merge_sort(values: Floats) -> Floats:
    """The values in order, with no branch to mispredict. The argument is overwritten."""
    size = len(values)
    merged = np.empty(size)
    run = 1
    while run < size:
        for start in range(0, size, 2 * run):
            middle, end = min(start + run, size), min(start + 2 * run, size)
            a, b = start, middle
            while a < middle and b < end:
                left, right = values[np.uint64(a)], values[np.uint64(b)]
                merged[np.uint64(a + b - middle)] = min(left, right)
                a += left <= right
                b += left > right
            for i in range(a, middle):
                merged[i + b - middle] = values[i]
            for i in range(b, end):
                merged[i] = values[i]
        values, merged = merged, values
        run *= 2
    return values
