"""Lattice distances from a winner to a tile of units, and the constants that turn them into a Gaussian."""

import math
from typing import NamedTuple

import numpy as np

from equiquant.simd.inlining import inlined, unsigned
from equiquant.simd.lanes import LANES, Lanes, load, multiply_add
from equiquant_api.arrays import Array

LOG2_E = math.log2(math.e)  # exp(-x) is 2^(-x LOG2_E).
NEGLIGIBLE_EXPONENT = 16.0  # A share of 2^-16 is below the error of `half_to_the`.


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
