"""Scores, which rank the units for a row by one product in single precision, and how far they can be trusted.

For a row x and a unit w, |x - w|^2 = |x|^2 + |w|^2 - 2 x.w. The first term is the same for all units, so the rest is
the unit's *score*, and the least score wins. To keep their digits, x and w are measured from a central unit, in
multiples of a typical distance.
"""

import math
from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, signed
from equiquant.simd.lanes import LANES, Lanes, greater, if_less, lesser, multiply_add, root, runs
from equiquant.vector.nearest.exact import distance
from equiquant_api.arrays import Array, Floats

PROBES = 8  # The units from which the central one is chosen. Any that is not far out will do.
SMALLEST_SCALE = 1e-300  # Its inverse is still finite.
# Past these lengths single precision would overflow. So far a unit can be nearest only to a far row, and a far row is
# compared with every unit exactly.
FAR_UNIT = 1e15
FAR_ROW = 1e12
LOSING_SCORE = 1e38  # For far units and spare lanes: near the largest float32.
ROUNDING = 2.0**-24  # The relative error of one operation in single precision.
UNDERFLOW = 1e-30  # More than all that products of tiny values can lose.


class ScoreTable(NamedTuple):
    """What a search needs to score the units."""

    terms: Array
    """float32 (tiles, dim + 1, 32): for 32 units at a time, -2 w along each axis, and then |w|^2."""
    origin: Floats
    inverse_scale: float
    longest_unit: float
    """The greatest |w|, far units aside."""
    units: int
    """How many are scored."""


@inlined
def _central_unit(units: Floats, count: int) -> tuple[int, float]:
    """The probe that is nearest to the other probes, and its distance to the closest of them.

    The mean would not do, since one far unit drags it away from all the others.
    """
    step = max(count // PROBES, 1)
    central = 0
    scale = 1.0
    least_total = np.inf
    for probe in range(step // 2, count, step):
        total = 0.0
        closest = np.inf
        for other in range(step // 2, count, step):
            length = distance(units, probe, units, other)
            total += length
            if length > 0:
                closest = min(closest, length)
        if total < least_total and closest < np.inf:
            central = probe
            scale = closest
            least_total = total
    return central, max(scale, SMALLEST_SCALE)


@kernel()
def score_table(units: Floats) -> ScoreTable:
    count, dim = units.shape
    # The spare units of k-means come last and repeat the first. They never win, but would make every tie a close call.
    while count > 1 and distance(units, count - 1, units, signed(0)) == 0:
        count -= 1
    central, scale = _central_unit(units, count)
    origin = units[central].copy()
    inverse_scale = 1 / scale

    tiles = (count + LANES - 1) // LANES
    terms = runs(tiles * (dim + 1)).reshape(tiles, dim + 1, LANES)
    longest = 0.0
    for unit in range(tiles * LANES):
        tile = unit // LANES
        lane = unit % LANES
        length = distance(units, unit, units, central) * inverse_scale if unit < count else np.inf
        if length < FAR_UNIT:
            for axis in range(dim):
                terms[tile, axis, lane] = (origin[axis] - units[unit, axis]) * inverse_scale * 2
            terms[tile, dim, lane] = length * length
            longest = max(longest, length)
        else:
            for axis in range(dim):
                terms[tile, axis, lane] = 0
            terms[tile, dim, lane] = LOSING_SCORE
    return ScoreTable(terms, origin, inverse_scale, longest, count)


@inlined
def close_call_limit(best_score: Lanes, row_square: Lanes, dim: int, longest_unit: float) -> Lanes:
    """The highest score that a unit could have and still be nearer than the unit with the best score.

    `row_square` is |x|^2. For a row that is far or not finite the limit is infinite.
    """
    row_length = root(row_square)
    best_distance = root(greater(best_score + row_square, 0))
    # A rival is about as near to the row as the best unit, so its |w| is at most |x| + |x - w|, plus a tenth.
    rival_length = lesser((row_length + best_distance) * 1.1, longest_unit)
    # A score errs by at most dim + 4 roundings of |w|^2 + 2 |x| |w|. Two scores are compared, and again there is room.
    magnitude = rival_length * (rival_length + row_length * 2)
    error = multiply_add(magnitude, 2.1 * (dim + 5) * ROUNDING, UNDERFLOW)
    return if_less(row_length, FAR_ROW, best_score + error, math.inf)
