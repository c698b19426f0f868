"""The screen: units in single precision, from which one product gives each a score that ranks them for a row.

The score of unit w for row x is |w|^2 - 2 x.w, with both taken from a central unit, and scaled to a typical distance.
"""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inner, signed
from equiquant.simd.lanes import LANES, Lanes, greater, if_less, lesser, multiply_add, root, runs
from equiquant.vector.nearest.exact import distance
from equiquant_api.arrays import Array, Floats

PROBES = 8
# Single precision would overflow past these. Such units can be nearest only to such rows, which are scanned exactly.
FAR_UNIT, FAR_ROW = 1e15, 1e12
NEVER = 1e38
ROUNDING, UNDERFLOW = 2.0**-24, 1e-30
INVERSE_SCALE, WIDEST, COUNT = -3, -2, -1


@inner
def _middle(units: Floats, count: int) -> tuple[int, float]:
    """A central unit and a typical distance, from a few probes. One far unit would drag a mean away from all others."""
    step = max(count // PROBES, 1)
    middle, best, scale = 0, np.inf, 1.0
    for probe in range(step // 2, count, step):
        total, closest = 0.0, np.inf
        for other in range(step // 2, count, step):
            length = distance(units, probe, units, other)
            total += length
            closest = min(closest, length) if length else closest
        if total < best and closest < np.inf:
            middle, best, scale = probe, total, closest
    return middle, max(scale, 1e-300)


@kernel()
def build_screen(units: Floats) -> tuple[Array, Floats]:
    """Tiles of -2 w with |w|^2 as a last axis; and the origin, then the inverse scale, greatest |w| and unit count."""
    count, dim = units.shape
    while count > 1 and distance(units, count - 1, units, signed(0)) == 0:  # Spare units repeat the first.
        count -= 1
    middle, scale = _middle(units, count)
    origin, inverse, widest = np.empty(dim + 3), 1 / scale, 0.0
    for axis in range(dim):
        origin[axis] = units[middle, axis]
    tiles = -(-count // LANES)
    terms = runs(tiles * (dim + 1)).reshape(tiles, dim + 1, LANES)
    for unit in range(tiles * LANES):
        length = distance(units, unit, units, middle) * inverse if unit < count else np.inf
        near = length < FAR_UNIT
        for axis in range(dim):
            terms[unit // LANES, axis, unit % LANES] = (origin[axis] - units[unit, axis]) * inverse * 2 if near else 0
        terms[unit // LANES, dim, unit % LANES] = length * length if near else NEVER
        widest = max(widest, length) if near else widest
    origin[INVERSE_SCALE], origin[WIDEST], origin[COUNT] = inverse, widest, count
    return terms, origin


@inner
def close_call(best: Lanes, norm: Lanes, dim: int, widest: float) -> Lanes:
    """The score from which on a unit cannot be nearer than the best one, given |x|^2; infinite for a far or bad row.

    A score errs by at most dim + 4 roundings of |w|^2 + 2 |x| |w|, and a rival's |w| is at most |x| + |x - w|.
    """
    length = root(norm)
    rival = lesser((length + root(greater(best + norm, 0))) * 1.1, widest)
    limit = best + multiply_add(rival * (rival + length * 2), 2.1 * (dim + 5) * ROUNDING, UNDERFLOW)
    return if_less(length, FAR_ROW, limit, math.inf)
