"""Units in single precision, and the loops that find and move them. A *tile* has a unit in each lane.

Tiles are an array by (tile, axis, lane), so that one load gives one coordinate of a tile's units. The last tile's spare
lanes hold NaN, which never wins a comparison.
"""

import math
from typing import NamedTuple

import numpy as np

from equiquant.simd.inlining import inlined, unsigned
from equiquant.simd.lanes import LANES, Lanes, if_less, lane_numbers, load, multiply_add, repeat, runs, store
from equiquant.vector.nearest.argmin import argmin, no_minima, with_run
from equiquant_api.arrays import Array, Floats

# A loop of this fixed length is unrolled, which most maps are done with. Over any further axes two sums take turns, so
# that an addition need not wait for the one before.
FIRST_AXES = 8


class TiledUnits(NamedTuple):
    """What a rule's kernel works on."""

    tiles: Array
    """The units, as points."""
    places: Array
    """Tiles of the units' places on the lattice, with two axes or three."""
    squares: Array
    """Room for each unit's squared distance to a point, one run a tile."""
    wins: Floats
    """By unit: a fading count of the points to which it was the nearest."""


def to_tiles(points: Array) -> Array:
    count, dim = points.shape
    tile_count = math.ceil(count / LANES)
    padded = np.full((tile_count * LANES, dim), np.nan, np.float32)
    padded[:count] = points
    tiles = runs(tile_count * dim).reshape(tile_count, dim, LANES)
    tiles[...] = padded.reshape(tile_count, LANES, dim).transpose(0, 2, 1)
    return tiles


def from_tiles(tiles: Array, count: int) -> Array:
    return tiles.transpose(0, 2, 1).reshape(-1, tiles.shape[1])[:count]


@inlined
def _offset(tiles: Array, tile: int, axis: int, points: Array, row: int) -> Lanes:
    return load(tiles, tile * tiles.shape[1] + axis) - points[unsigned(row), unsigned(axis)]


@inlined
def squared_distances(tiles: Array, tile: int, points: Array, row: int) -> Lanes:
    """From each unit of a tile to points[row]."""
    dim = tiles.shape[1]
    total = other = repeat(0)
    for axis in range(FIRST_AXES):
        if axis < dim:
            offset = _offset(tiles, tile, axis, points, row)
            total = multiply_add(offset, offset, total)
    if dim <= FIRST_AXES:
        return total
    for axis in range(FIRST_AXES, dim):
        offset = _offset(tiles, tile, axis, points, row)
        total, other = other, multiply_add(offset, offset, total)
    return total + other


@inlined
def find_winner(tiles: Array, points: Array, row: int, squares: Array) -> tuple[int, float]:
    """The unit nearest to points[row], and its squared distance. That of every unit is left in `squares`."""
    minima = no_minima()
    for tile in range(len(tiles)):
        tile_squares = squared_distances(tiles, tile, points, row)
        store(squares, tile, tile_squares)
        minima = with_run(minima, tile, tile_squares)
    return argmin(minima)


@inlined
def next_nearest(squares: Array, taken: int) -> int:
    """Strike the unit `taken` from `squares`, and give the nearest that remains."""
    minima = no_minima()
    for tile in range(len(squares) // LANES):
        # The whole run is stored, since a load just after a store to one of its lanes would stall.
        from_taken = lane_numbers() + (tile * LANES - taken)
        remaining = if_less(from_taken * from_taken, 0.5, math.inf, load(squares, tile))
        store(squares, tile, remaining)
        minima = with_run(minima, tile, remaining)
    unit, _ = argmin(minima)
    return unit


@inlined
def _pull_along(tiles: Array, tile: int, axis: int, points: Array, row: int, gain: Lanes) -> Lanes:
    """`pull` along one axis. Returns the units' offsets from the next point."""
    run = tile * tiles.shape[1] + axis
    coordinate = load(tiles, run)
    coordinate = multiply_add(gain, points[unsigned(row), unsigned(axis)] - coordinate, coordinate)
    store(tiles, run, coordinate)
    return coordinate - points[unsigned(min(row + 1, len(points) - 1)), unsigned(axis)]


@inlined
def pull(tiles: Array, tile: int, points: Array, row: int, gain: Lanes) -> Lanes:
    """Move each unit of a tile its share `gain` of the way to points[row].

    Returns their squared distances to the next point, which cost almost nothing while the units are in registers.
    """
    dim = tiles.shape[1]
    total = other = repeat(0)  # As in `squared_distances`, to the last bit, so that batches leave no trace.
    for axis in range(FIRST_AXES):
        if axis < dim:
            offset = _pull_along(tiles, tile, axis, points, row, gain)
            total = multiply_add(offset, offset, total)
    if dim <= FIRST_AXES:
        return total
    for axis in range(FIRST_AXES, dim):
        offset = _pull_along(tiles, tile, axis, points, row, gain)
        total, other = other, multiply_add(offset, offset, total)
    return total + other
