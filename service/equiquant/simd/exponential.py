"""Exponentials that can be vectorised, unlike those of the C library.

Each splits a power of two in two. The whole part goes into a float's exponent, and a polynomial serves the rest.
"""

import math

from equiquant.simd.bits import bits_of, float_of
from equiquant.simd.inlining import inlined
from equiquant.simd.lanes import Lanes, if_less, multiply_add, shift_exponent

# A float this large has no fraction, so a sum with it is rounded, into its low bits.
SINGLE_ROUNDER = 1.5 * 2**23
DOUBLE_ROUNDER = 1.5 * 2**52
DOUBLE_MANTISSA_BITS = 52
LN_2 = math.log(2)
# 2^f is 1 + C1 f + C2 f^2 + C3 f^3 to four digits, for f between -1/2 and 1/2.
C1 = 0.69328293
C2 = 0.24221097
C3 = 0.05500893
# Taylor's series for exp, highest term first. It is right to 14 digits within half of ln 2.
TAYLOR = tuple(1 / math.factorial(power) for power in range(11, -1, -1))


@inlined
def half_to_the(x: Lanes, negligible: float) -> Lanes:
    """2^-x for x >= 0, to four digits. It is 0 where x is NaN, or at least `negligible`, which is under 126."""
    whole = SINGLE_ROUNDER - x
    fraction = (SINGLE_ROUNDER - whole) - x
    cubic = multiply_add(multiply_add(multiply_add(fraction, C3, C2), fraction, C1), fraction, 1)
    return if_less(x, negligible, shift_exponent(cubic, whole), 0)


@inlined
def exp(x: float) -> float:
    """e^x to 13 digits, for x between -700 and 700."""
    whole = x * (1 / LN_2) + DOUBLE_ROUNDER
    rest = x - (whole - DOUBLE_ROUNDER) * LN_2
    series = 0.0
    for coefficient in TAYLOR:
        series = series * rest + coefficient
    power_of_two: float = float_of(bits_of(1.0) + (bits_of(whole) << DOUBLE_MANTISSA_BITS))
    return series * power_of_two
