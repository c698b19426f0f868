"""Kernels that interpolate between a distribution's knots, at any magnitude.

`ranks` are `Distribution.ranks`: `ranks[2 * k]` is the share under knot k, and `ranks[2 * k + 1]` that under or on it.
"""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant.searchsorted import places_among
from equiquant.simd.bisection import bisect
from equiquant_api.arrays import Floats


@kernel(inline=True)
def fraction(low: float, x: float, high: float) -> float:
    """How far x lies from low to high. Halving averts overflow, but is kept from denormals, which it would round."""
    scale = 1.0 if high - low < np.inf else 0.5
    return (scale * x - scale * low) / (scale * high - scale * low)


@kernel(inline=True)
def blend(low: float, along: float, high: float) -> float:
    """The inverse of `fraction`. It never passes `high`, and reaches it exactly."""
    x = low + along * (high - low) if high - low < np.inf else (1 - along) * low + along * high
    return high if along >= 1 else min(x, high)


@kernel(inline=True)
def last_at_most(knots: Floats, x: float) -> int:
    """The index of the last knot that is at most x, or 0 if there is none."""
    return max(bisect(knots, x) - 1, 0)


@kernel(inline=True)
def _first_at_least(ranks: Floats, level: float) -> int:
    low, high = 0, len(ranks) - 1
    while low < high:
        middle = (low + high) // 2
        if ranks[middle] < level:
            low = middle + 1
        else:
            high = middle
    return high


@kernel()
def quantiles_of(knots: Floats, ranks: Floats, levels: Floats) -> Floats:
    """The least value whose share reaches each level. Level 1 gives the last knot, however light it is."""
    values = np.empty(len(levels))
    for i, level in enumerate(levels):
        place = _first_at_least(ranks, level) if level < 1 else len(ranks) - 1
        k = place // 2
        in_gap = place > 0 and place % 2 == 0
        if in_gap:
            values[i] = blend(knots[k - 1], fraction(ranks[place - 1], level, ranks[place]), knots[k])
        else:
            values[i] = knots[k]
    return values


@kernel()
def cdf_of(knots: Floats, ranks: Floats, x: Floats) -> Floats:
    """The share at or under each value, and NaN for NaN."""
    shares = np.empty(len(x))
    places = places_among(knots, x)
    for i, value in enumerate(x):
        if knots[0] <= value < knots[-1]:
            k = places[i] - 1
            shares[i] = blend(ranks[2 * k + 1], fraction(knots[k], value, knots[k + 1]), ranks[2 * k + 2])
        elif math.isnan(value):
            shares[i] = np.nan
        else:
            shares[i] = 0.0 if value < knots[0] else 1.0
    return shares
