"""Kernels that interpolate between a distribution's knots, at any magnitude. `ranks` are `Distribution.ranks`."""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant_api.arrays import Floats


@kernel(inline=True)
def fraction(low: float, x: float, high: float) -> float:
    """How far x lies from low to high. Halving averts overflow, but is kept from denormals, which it would round."""
    scale = 1.0 if high - low < np.inf else 0.5
    return (scale * x - scale * low) / (scale * high - scale * low)


@kernel(inline=True)
def blend(low: float, part: float, high: float) -> float:
    """The inverse of `fraction`."""
    x = low + part * (high - low) if high - low < np.inf else (1 - part) * low + part * high
    return high if part >= 1 else min(x, high)


@kernel()
def quantiles_of(knots: Floats, ranks: Floats, levels: Floats) -> Floats:
    found = np.empty(len(levels))
    for i, level in enumerate(levels):
        low, place = 0, len(ranks) - 1
        while low < place and level < 1:
            middle = (low + place) // 2
            low, place = (middle + 1, place) if ranks[middle] < level else (low, middle)
        found[i] = knots[place // 2]
        if place > 0 and place % 2 == 0:
            found[i] = blend(knots[place // 2 - 1], fraction(ranks[place - 1], level, ranks[place]), found[i])
    return found


@kernel(inline=True)
def last_at_most(knots: Floats, x: float) -> int:
    low, span = 0, len(knots)
    while span > 1:
        low += span // 2 * (knots[low + span // 2] <= x)
        span -= span // 2
    return low


@kernel()
def cdf_of(knots: Floats, ranks: Floats, x: Floats) -> Floats:
    shares = np.empty(len(x))
    for i, value in enumerate(x):
        if knots[0] <= value < knots[-1]:
            k = last_at_most(knots, value)
            shares[i] = blend(ranks[2 * k + 1], fraction(knots[k], value, knots[k + 1]), ranks[2 * k + 2])
        else:
            shares[i] = np.nan if math.isnan(value) else value >= knots[0]
    return shares
