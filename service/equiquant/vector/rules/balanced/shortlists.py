"""The few units that each point could go to, so that penalties can be tuned without searching again."""

from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, unsigned
from equiquant.simd.lanes import LANES, load, multiply_add, repeat, runs, store
from equiquant.vector.nearest.argmin import argmin, no_minima, with_run
from equiquant.vector.rules.balanced.means import HeldOut
from equiquant.vector.rules.stepwise.tiles import next_nearest, to_tiles
from equiquant_api.arrays import Array, Floats

RANKS = 6  # The length of a shortlist.
BLOCK = 32  # Points that share one pass over the units, while a tile of units is in the cache. A multiple of 4.


class Shortlists(NamedTuple):
    """By (point, rank), for the units with the least squared distance plus penalty.

    With fewer units than ranks, the rest of a list is filled with unit 0 at an infinite distance.
    """

    units: Array
    squares: Array
    """The squared distances."""


def shortlist(points: Array, units: Array, penalties: Floats, held_out: HeldOut) -> Shortlists:
    shape = len(points), RANKS
    lists = Shortlists(np.zeros(shape, np.int32), np.full(shape, np.inf, np.float32))
    # Only differences between penalties matter, and those between typical ones must survive single precision.
    relative = penalties - np.median(penalties)
    _fill(lists, points, to_tiles(units), to_tiles(relative[:, None]), held_out, min(RANKS, len(units)))
    return lists


@inlined
def _measure_four(points: Array, block: Array, slot: int, tiles: Array, tile: int, squares: Array) -> None:
    """Measure a tile against the four points from `slot` on, so that each load of units feeds four accumulators."""
    dim = points.shape[1]
    last = len(block) - 1
    first = unsigned(block[slot])
    second = unsigned(block[min(slot + 1, last)])
    third = unsigned(block[min(slot + 2, last)])
    fourth = unsigned(block[min(slot + 3, last)])
    a = b = c = d = repeat(0)
    for axis in range(dim):
        coordinate = load(tiles, tile * dim + axis)
        to_a = coordinate - points[first, axis]
        to_b = coordinate - points[second, axis]
        to_c = coordinate - points[third, axis]
        to_d = coordinate - points[fourth, axis]
        a = multiply_add(to_a, to_a, a)
        b = multiply_add(to_b, to_b, b)
        c = multiply_add(to_c, to_c, c)
        d = multiply_add(to_d, to_d, d)
    for later, total in enumerate((a, b, c, d)):
        store(squares, (slot + later) * len(tiles) + tile, total)


@inlined
def measure_block(points: Array, block: Array, tiles: Array, held_out: HeldOut, squares: Array) -> None:
    """Fill in the squared distances by (slot, unit), for the points whose numbers are in `block`."""
    for tile in range(len(tiles)):
        for slot in range(0, len(block), 4):
            _measure_four(points, block, slot, tiles, tile, squares)
    for slot, point in enumerate(block):
        if held_out.units[point] >= 0:
            squares[slot, held_out.units[point]] = held_out.squares[point]


@kernel()
def _fill(lists: Shortlists, points: Array, tiles: Array, penalty_tiles: Array, held_out: HeldOut, ranks: int) -> None:
    tile_count = len(tiles)
    squares = runs(BLOCK * tile_count).reshape(BLOCK, tile_count * LANES)
    costs = runs(BLOCK * tile_count).reshape(BLOCK, tile_count * LANES)
    for first in range(0, len(points), BLOCK):
        count = min(BLOCK, len(points) - first)
        measure_block(points, np.arange(first, first + count), tiles, held_out, squares)

        # One rank at a time for the whole block, since each search within a point must wait for the one before.
        for slot in range(count):
            minima = no_minima()
            for tile in range(tile_count):
                tile_costs = load(squares, slot * tile_count + tile) + load(penalty_tiles, tile)
                store(costs, slot * tile_count + tile, tile_costs)
                minima = with_run(minima, tile, tile_costs)
            lists.units[first + slot, 0], _ = argmin(minima)
        for rank in range(1, ranks):
            for slot in range(count):
                lists.units[first + slot, rank] = next_nearest(costs[slot], lists.units[first + slot, rank - 1])
        for slot in range(count):
            for rank in range(ranks):
                lists.squares[first + slot, rank] = squares[slot, lists.units[first + slot, rank]]
