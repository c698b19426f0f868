"""Rows and units in 16 bits, whose products cost half as much as those of float32.

A vector is rounded to whole *steps*, of which its length has `STEPS`. So each value fits an int16, and by Cauchy and
Schwarz every partial sum of a dot product fits an int32. A vector's *shift* is how far the rounding moved it, as a
share of its length.
"""

from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, inlined_sum, signed, unsigned
from equiquant.simd.lanes import LANES, Lanes, runs
from equiquant.vector.nearest.scores import UNDERFLOW, ScoreTable
from equiquant_api.arrays import Array

STEPS = 32_700  # The largest int16, less room for the error in a length.
ROUNDINGS = 16  # Of single precision, on the way to a score. The sum itself is exact.


class RoundedUnits(NamedTuple):
    """The terms of a score table, in whole steps."""

    tiles: Array
    """int16 (tiles, pairs of axes, 2 LANES): a run of pairs has two coordinates of each of a tile's units."""
    steps: Array
    """float32, by unit: the length of a step."""
    largest_shift: float


def round_units(table: ScoreTable) -> RoundedUnits:
    count, dim = table.terms.shape
    tile_count = count // LANES
    pairs = (dim + 1) // 2
    tiles = runs(tile_count * pairs).view(np.int16).reshape(tile_count, pairs, 2 * LANES)
    steps = runs(tile_count)
    largest_shift = _fill_tiles(table.terms, np.zeros((1, 2 * pairs), np.int16), tiles, steps)
    return RoundedUnits(tiles, steps, largest_shift)


@inlined_sum
def squared_length(vectors: Array, index: int) -> np.float32:
    total = np.float32(0)
    for axis in range(vectors.shape[1]):
        total += vectors[unsigned(index), axis] * vectors[unsigned(index), axis]
    return total


@inlined_sum
def _round_values(source: Array, i: int, inverse_step: np.float32, target: Array, j: int) -> np.float32:
    """Returns the sum of the squares of what was rounded off, in steps."""
    lost = np.float32(0)
    for axis in range(source.shape[1]):
        steps = source[unsigned(i), axis] * inverse_step
        whole = np.rint(steps)
        target[unsigned(j), axis] = np.int32(whole)
        lost += (steps - whole) * (steps - whole)
    return lost


@inlined
def round_vector(source: Array, i: int, square: np.float32, target: Array, j: int) -> tuple[float, float]:
    """Write source[i], whose squared length is `square` and finite, to target[j]. Returns its step and its shift."""
    step = np.sqrt(square + np.float32(UNDERFLOW)) / np.float32(STEPS)
    lost = _round_values(source, i, np.float32(1) / step, target, j)
    return step, np.sqrt(lost) / np.float32(STEPS)


@inlined
def product_slack(row_shifts: Lanes, unit_shift: float) -> Lanes:
    """By how much of |x| |w| the product x.w may err, once both are rounded."""
    return row_shifts * (1 + unit_shift) + unit_shift


@kernel()
def _fill_tiles(terms: Array, room: Array, tiles: Array, steps: Array) -> float:
    """Returns the largest shift."""
    largest_shift = 0.0
    for unit in range(len(terms)):
        steps[unit], shift = round_vector(terms, unit, squared_length(terms, unit), room, signed(0))
        largest_shift = max(largest_shift, shift)
        tile = unsigned(unit // LANES)
        lane = unit % LANES
        for pair in range(tiles.shape[1]):
            first = room[0, unsigned(2 * pair)]
            second = room[0, unsigned(2 * pair + 1)]
            tiles[tile, pair, 2 * lane] = first
            tiles[tile, pair, 2 * lane + 1] = second
    return largest_shift
