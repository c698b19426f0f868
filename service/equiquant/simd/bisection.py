"""A binary search without branches, which a processor could not predict."""

from equiquant.simd.comparison import either
from equiquant.simd.inlining import inlined, signed, unsigned
from equiquant_api.arrays import Floats


@inlined
def bisect(keys: Floats, x: float) -> int:
    """How many of the sorted keys, of which there is at least one, are at most x."""
    low = signed(0)
    span = len(keys)
    while span > 1:
        half = span >> 1
        low = either(keys[unsigned(low + half)] <= x, low + half, low)
        span -= half
    return low + signed(keys[unsigned(low)] <= x)
