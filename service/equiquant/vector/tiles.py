"""Units in single precision, 32 to a tile: the layout and the inner loops of the rules that step at every sample.

Tiles have the shape (tile, axis, lane). Spare lanes hold NaN, which never wins a comparison.
"""

import math

import numpy as np

from equiquant.simd.inlining import inner, unsigned
from equiquant.simd.lanes import (
    LANES,
    Lanes,
    if_less,
    lane_numbers,
    least,
    load,
    multiply_add,
    repeat,
    runs,
    shift_exponent,
    store,
)
from equiquant_api.arrays import Array

NEGLIGIBLE = 16.0  # In halvings. So small a share of a step is below the error of `halvings`.
LOG2_E = math.log2(math.e)
ROUNDER = 1.5 * 2**23  # Adding this leaves a number's nearest integer in the low bits.

Race = tuple[Lanes, Lanes]
"""In each lane, the least squared distance so far and the first unit of the tile that had it."""


def to_tiles(points: Array) -> Array:
    count, dim = -(-len(points) // LANES), points.shape[1]
    padded = np.full((count * LANES, dim), np.nan, np.float32)
    padded[: len(points)] = points
    tiles = runs(count * dim).reshape(count, dim, LANES)
    tiles[...] = padded.reshape(count, LANES, dim).transpose(0, 2, 1)
    return tiles


def from_tiles(tiles: Array, units: int) -> Array:
    return tiles.transpose(0, 2, 1).reshape(-1, tiles.shape[1])[:units]


@inner
def no_winner() -> Race:
    return repeat(np.inf), repeat(0)


@inner
def enter(race: Race, tile: int, squares: Lanes) -> Race:
    best, firsts = race
    return if_less(squares, best, squares, best), if_less(squares, best, tile * LANES, firsts)


@inner
def winner_of(race: Race) -> tuple[int, float]:
    """The first unit with the least squared distance, and that distance."""
    best, firsts = race
    lowest = least(best)
    return int(least(if_less(lowest, best, np.inf, firsts + lane_numbers()))), lowest


@inner
def measure(tiles: Array, tile: int, points: Array, row: int) -> Lanes:
    """The squared distance from each unit of a tile to points[row]."""
    dim, total = tiles.shape[1], repeat(0)
    for axis in range(dim):
        offset = load(tiles, tile * dim + axis) - points[unsigned(row), axis]
        total = multiply_add(offset, offset, total)
    return total


@inner
def find_winner(tiles: Array, points: Array, row: int, squares: Array) -> tuple[int, float]:
    """The unit nearest to points[row] and its squared distance. Every unit's is left in `squares`."""
    race = no_winner()
    for tile in range(len(tiles)):
        total = measure(tiles, tile, points, row)
        store(squares, tile, total)
        race = enter(race, tile, total)
    return winner_of(race)


@inner
def next_nearest(squares: Array, taken: int) -> int:
    """Strike a unit from `squares`, and give the nearest that remains."""
    race = no_winner()
    for tile in range(len(squares) // LANES):
        apart = lane_numbers() + (tile * LANES - taken)
        store(squares, tile, if_less(apart * apart, 0.5, math.inf, load(squares, tile)))
        race = enter(race, tile, load(squares, tile))
    return winner_of(race)[0]


@inner
def place_of(places: Array, unit: int) -> tuple[float, float, float]:
    """`places` are tiles of the units' places on the lattice, with two axes or three."""
    tile, lane = unsigned(unit // LANES), unit % LANES
    return places[tile, 0, lane], places[tile, 1, lane], places[tile, -1, lane]


@inner
def lattice_gap(places: Array, tile: int, place: tuple[float, float, float]) -> np.float32:
    """How far a whole tile is from a place, along the lattice's first axis."""
    before, after = places[tile, 0, 0] - place[0], place[0] - places[tile, 0, LANES - 1]
    return np.float32(after if after > 0 else max(before, np.float32(0)))  # A spare lane's NaN is not above 0.


@inner
def lattice_squares(places: Array, tile: int, place: tuple[float, float, float]) -> Lanes:
    """The squared lattice distance from each unit of a tile to a place."""
    axes = places.shape[1]
    y, x = load(places, tile * axes) - place[0], load(places, tile * axes + 1) - place[1]
    total = multiply_add(x, x, y * y)
    if axes == 3:
        z = load(places, tile * axes + 2) - place[2]
        total = multiply_add(z, z, total)
    return total


@inner
def halvings(x: Lanes) -> Lanes:
    """2^-x for x >= 0, to four digits; 0 where it is negligible, or x is NaN."""
    rounded = ROUNDER - x
    rest = (ROUNDER - rounded) - x
    series = multiply_add(multiply_add(multiply_add(rest, 0.05500893, 0.24221097), rest, 0.69328293), rest, 1)
    return if_less(x, NEGLIGIBLE, shift_exponent(series, rounded), 0)


@inner
def pull(tiles: Array, tile: int, points: Array, row: int, gain: Lanes) -> Lanes:
    """Move each unit of a tile its share `gain` of the way to points[row].

    Returns their squared distances to the next point, which cost almost nothing while the weights are in registers.
    """
    dim, following, total = tiles.shape[1], unsigned(min(row + 1, len(points) - 1)), repeat(0)
    for axis in range(dim):
        weight = load(tiles, tile * dim + axis)
        weight = multiply_add(gain, points[row, axis] - weight, weight)
        store(tiles, tile * dim + axis, weight)
        offset = weight - points[following, axis]
        total = multiply_add(offset, offset, total)
    return total
