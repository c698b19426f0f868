"""Lattice distances from a winner to a tile of units, and the exponential that turns them into a Gaussian."""

import math
from typing import NamedTuple

import numpy as np

from equiquant.simd.inlining import inlined, unsigned
from equiquant.simd.lanes import LANES, Lanes, if_less, load, multiply_add, shift_exponent
from equiquant_api.arrays import Array

LOG2_E = math.log2(math.e)  # exp(-x) is 2^(-x LOG2_E).
NEGLIGIBLE_EXPONENT = 16.0  # A share of 2^-16 is below the error of `half_to_the`.
ROUNDER = 1.5 * 2**23  # A float32 this large has no fraction, so a sum with it is rounded, into its low bits.
# 2^f is 1 + C1 f + C2 f^2 + C3 f^3 to four digits, for f between -1/2 and 1/2.
C1 = 0.69328293
C2 = 0.24221097
C3 = 0.05500893


class Place(NamedTuple):
    """A unit's place along each axis of the lattice. On a lattice of two axes, `third` is not used."""

    first: float
    second: float
    third: float


@inlined
def place_of(places: Array, unit: int) -> Place:
    tile = unsigned(unit // LANES)
    lane = unit % LANES
    return Place(places[tile, 0, lane], places[tile, 1, lane], places[tile, -1, lane])


@inlined
def gap_to_tile(places: Array, tile: int, place: Place) -> np.float32:
    """How far a place is from a whole tile along the lattice's first axis. No unit of the tile is nearer than that."""
    past_last_unit = place.first - places[tile, 0, LANES - 1]  # NaN for a spare lane, which is then not above 0.
    before_first_unit = places[tile, 0, 0] - place.first
    return np.float32(past_last_unit if past_last_unit > 0 else max(before_first_unit, np.float32(0)))


@inlined
def squared_lattice_distances(places: Array, tile: int, place: Place) -> Lanes:
    """From each unit of a tile to a place."""
    axes = places.shape[1]
    first = load(places, tile * axes) - place.first
    second = load(places, tile * axes + 1) - place.second
    total = multiply_add(second, second, first * first)
    if axes == 3:
        third = load(places, tile * axes + 2) - place.third
        total = multiply_add(third, third, total)
    return total


@inlined
def half_to_the(x: Lanes) -> Lanes:
    """2^-x for x >= 0, to four digits. It is 0 where that is negligible, or x is NaN."""
    # Split -x into a whole number, which goes into the exponent, and a fraction, which a cubic serves.
    whole = ROUNDER - x
    fraction = (ROUNDER - whole) - x
    cubic = multiply_add(multiply_add(multiply_add(fraction, C3, C2), fraction, C1), fraction, 1)
    return if_less(x, NEGLIGIBLE_EXPONENT, shift_exponent(cubic, whole), 0)
