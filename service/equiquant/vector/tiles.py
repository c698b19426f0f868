"""Units in single precision, 32 to a tile: the layout and the inner loops of the rules that step at every sample.

Tiles have the shape (tile, axis, lane). Spare lanes hold NaN, which never wins a comparison.
"""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant.vector.lanes import (
    LANES,
    Lanes,
    greater,
    if_less,
    lane_numbers,
    least,
    load,
    low_bits_as_exponent,
    multiply_add,
    repeat,
    runs,
    store,
)
from equiquant_protos.arrays import Array

NEGLIGIBLE = 20.0  # exp(-20) of a step is lost in single precision.
LOG2_E = math.log2(math.e)
# Adding this leaves a number's nearest integer, plus the bias of a float32 exponent, in the low bits.
ROUNDER = 1.5 * 2**23 + 127


def to_tiles(points: Array) -> Array:
    count, dim = -(-len(points) // LANES), points.shape[1]
    padded = np.full((count * LANES, dim), np.nan, np.float32)
    padded[: len(points)] = points
    tiles = runs(count * dim).reshape(count, dim, LANES)
    tiles[...] = padded.reshape(count, LANES, dim).transpose(0, 2, 1)
    return tiles


def from_tiles(tiles: Array, units: int) -> Array:
    return tiles.transpose(0, 2, 1).reshape(-1, tiles.shape[1])[:units]


@kernel(inline=True)
def _first_least(best: Lanes, codes: Lanes) -> tuple[int, float]:
    lowest = least(best)
    return int(least(if_less(lowest, best, np.inf, codes + lane_numbers()))), lowest


@kernel(inline=True)
def find_winner(tiles: Array, points: Array, row: int, squares: Array) -> tuple[int, float]:
    """The unit nearest to points[row] and its squared distance. Every unit's is left in `squares`."""
    dim = tiles.shape[1]
    best, codes = repeat(np.inf), repeat(0)
    for tile in range(len(tiles)):
        total = repeat(0)
        for axis in range(dim):
            offset = load(tiles, tile * dim + axis) - points[row, axis]
            total = multiply_add(offset, offset, total)
        store(squares, tile, total)
        best, codes = if_less(total, best, total, best), if_less(total, best, tile * LANES, codes)
    return _first_least(best, codes)


@kernel(inline=True)
def find_next(squares: Array, taken: int) -> int:
    """Strike a unit from `squares`, and give the nearest that remains."""
    best, codes = repeat(np.inf), repeat(0)
    for tile in range(len(squares) // LANES):
        apart = lane_numbers() + (tile * LANES - taken)
        total = if_less(apart * apart, 0.5, np.inf, load(squares, tile))
        store(squares, tile, total)
        best, codes = if_less(total, best, total, best), if_less(total, best, tile * LANES, codes)
    return _first_least(best, codes)[0]


@kernel(inline=True)
def lattice_squares(places: Array, tile: int, winner: int) -> Lanes:
    """The squared lattice distance from each unit of a tile to the winner. `places` are tiles with three axes."""
    total = repeat(0)
    for axis in range(3):
        offset = load(places, tile * 3 + axis) - places[np.uintp(winner // LANES), axis, winner % LANES]
        total = multiply_add(offset, offset, total)
    return total


@kernel(inline=True)
def decay(x: Lanes) -> Lanes:
    """exp(-x) for x >= 0, to five digits; 0 where it is negligible, or x is NaN."""
    power = greater(x * -LOG2_E, -2 * NEGLIGIBLE)
    rounded = power + ROUNDER
    rest = power - (rounded - ROUNDER)
    series = multiply_add(multiply_add(rest, 0.00966637, 0.05592198), rest, 0.24022349)
    series = multiply_add(multiply_add(series, rest, 0.69312103), rest, 1)
    return if_less(x, NEGLIGIBLE, series * low_bits_as_exponent(rounded), 0)


@kernel(inline=True)
def pull(tiles: Array, tile: int, points: Array, row: int, gain: Lanes) -> None:
    """Move each unit of a tile its share `gain` of the way to points[row]."""
    dim = tiles.shape[1]
    for axis in range(dim):
        weight = load(tiles, tile * dim + axis)
        store(tiles, tile * dim + axis, multiply_add(gain, points[row, axis] - weight, weight))
