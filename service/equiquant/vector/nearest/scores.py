"""Scores, which rank the units for a row by one product, and how far they can be trusted.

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
from equiquant.vector.nearest.exact import copy_row, distance
from equiquant_api.arrays import Array, Floats

PROBES = 8  # The units from which the central one is chosen. Any that is not far out will do.
SMALLEST_SCALE = 1e-300  # Its inverse is still finite.
LARGEST_SCALE = 1e290  # A unit whose distance from the origin overflows is then a far one.
SINGLE_RANGE = 1e30  # A scale within this factor of 1 has an inverse that float32 holds.
# Past these lengths single precision would overflow. So far a unit can be nearest only to a far row, and a far row is
# compared with every unit exactly.
FAR_UNIT = 1e15
FAR_ROW = 1e12
LOSING_SCORE = 1e38  # For far units and spare lanes: near the largest float32.
ROUNDING = 2.0**-24  # The relative error of one operation in single precision.
UNDERFLOW = 1e-30  # More than all that products of tiny values can lose.


class ScoreTable(NamedTuple):
    """What a search needs to score the units. Spare units, which always lose, fill up the last run."""

    terms: Array
    """float32 (units, dim): -2 w."""
    squares: Array
    """float32, by unit: |w|^2."""
    longest_unit: float
    """The greatest |w|, far units aside."""
    units: int
    """How many are not spare."""


class Measure(NamedTuple):
    """A row v is scored as x = (v - origin) * inverse_scale."""

    origin: Floats
    inverse_scale: float
    """A power of two, which scales without rounding."""
    fits_single: bool
    """Whether float32 holds both exactly, so that rows of that type need not be widened."""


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
    return central, min(max(scale, SMALLEST_SCALE), LARGEST_SCALE)


@inlined
def _choose_origin(units: Floats, count: int, origin: Floats) -> tuple[float, bool]:
    """Fill in the one row of `origin`, and give the other fields of the measure."""
    central, scale = _central_unit(units, count)
    inverse_scale = math.ldexp(1.0, -math.frexp(scale)[1])
    fits_single = 1 / SINGLE_RANGE < scale < SINGLE_RANGE
    for axis in range(units.shape[1]):
        origin[0, axis] = np.float32(units[central, axis])
        fits_single &= abs(origin[0, axis] - units[central, axis]) * math.sqrt(units.shape[1]) < scale
    if not fits_single:  # Rounding took the origin away from the units.
        copy_row(units, central, origin, signed(0))
    return inverse_scale, fits_single


@kernel()
def score_table(units: Floats) -> tuple[Measure, ScoreTable]:
    count, dim = units.shape
    # The spare units of k-means come last and repeat the first. They never win, but would make every tie a close call.
    while count > 1 and distance(units, count - 1, units, signed(0)) == 0:
        count -= 1
    origin = np.empty((1, dim))
    inverse_scale, fits_single = _choose_origin(units, count, origin)

    squares = runs((count + LANES - 1) // LANES)
    terms = np.empty((len(squares), dim), np.float32)
    longest = 0.0
    for unit in range(len(squares)):
        length = distance(origin, signed(0), units, unit) * inverse_scale if unit < count else np.inf
        if length < FAR_UNIT:
            for axis in range(dim):
                terms[unit, axis] = (origin[0, axis] - units[unit, axis]) * inverse_scale * 2
            squares[unit] = length * length
            longest = max(longest, length)
        else:
            for axis in range(dim):
                terms[unit, axis] = 0
            squares[unit] = LOSING_SCORE
    return Measure(origin[0], inverse_scale, fits_single), ScoreTable(terms, squares, longest, count)


@inlined
def close_call_limit(best_score: Lanes, row_square: Lanes, longest_unit: float, roundings: int, slack: Lanes) -> Lanes:
    """The highest score that a unit could have and still be nearer than the unit with the best score.

    For a row that is far or not finite the limit is infinite.

    Args:
        best_score: The least of the row's scores.
        row_square: |x|^2.
        longest_unit: That of the score table.
        roundings: A score errs by at most this many roundings of |w|^2 + 2 |x| |w|.
        slack: On top of that, x.w errs by at most this share of |x| |w|.
    """
    row_length = root(row_square + UNDERFLOW)
    best_distance = root(greater(best_score + row_square, 0))
    # A rival is about as near to the row as the best unit, so its |w| is at most |x| + |x - w|. A tenth more covers the
    # error in that distance, even at the largest dim.
    rival_length = lesser((row_length + best_distance) * 1.1, longest_unit + math.sqrt(UNDERFLOW))
    share = roundings * ROUNDING
    error = rival_length * (rival_length * share + row_length * (slack + share) * 2)
    # Two scores are compared, and again there is room.
    return if_less(row_length, FAR_ROW, best_score + multiply_add(error, 2.1, UNDERFLOW), math.inf)
