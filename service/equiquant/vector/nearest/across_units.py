"""The search in 16 bits, for few rows or many wide units: each lane holds a unit, so that rows need no padding."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, signed, unsigned
from equiquant.simd.lanes import LANES, Lanes, bits_not_above, least, lesser, load, multiply_add, repeat, runs, store
from equiquant.simd.pairs import add_products, as_lanes, no_sums
from equiquant.simd.prefetching import prefetch
from equiquant.vector.nearest.exact import copy_finite, copy_row, nearest_among
from equiquant.vector.nearest.rounding import ROUNDINGS, RoundedUnits, product_slack, round_vector, squared_length
from equiquant.vector.nearest.scores import FAR_ROW, ScoreTable, close_call_limit
from equiquant_api.arrays import Array, Floats

BLOCK_ROWS = 16  # Rows that share one pass over the units, while a tile of units is in the cache. At most LANES.
HEAD_START = 4  # In rows' worth of exact distances, so that chance does not end the search at a block's first row.


class Block(NamedTuple):
    """Up to `BLOCK_ROWS` rows, by slot."""

    rounded: Array
    """int16 (slots, dim rounded up to even): x in whole steps."""
    steps: Array
    shifts: Array
    squares: Array
    """|x|^2."""
    scores: Array
    """By (slot, unit), flat."""
    least_scores: Array
    """A run for each slot: the least score that each lane has seen."""
    limits: Array
    """Of a close call."""


@kernel()
def _new_block(slots: int, tiles: int, pairs: int) -> Block:
    rounded = np.empty((slots, 2 * pairs), np.int16)
    for slot in range(slots):
        rounded[slot, -1] = 0
    by_slot = runs(signed(4))  # One allocation, which a small call notices.
    for index in range(len(by_slot)):
        by_slot[index] = 0
    return Block(
        rounded=rounded,
        steps=by_slot[:LANES],
        shifts=by_slot[LANES : 2 * LANES],
        squares=by_slot[2 * LANES : 3 * LANES],
        scores=runs(slots * tiles),
        least_scores=runs(slots),
        limits=by_slot[3 * LANES :],
    )


@inlined
def _fill_slot(block: Block, slot: int, x: Array) -> None:
    """Put the one row of `x` in the block. A far row is compared with every unit exactly, and needs no scores."""
    square = squared_length(x, signed(0))
    block.squares[slot] = square
    block.steps[slot] = 0
    if square < FAR_ROW**2:
        block.steps[slot], block.shifts[slot] = round_vector(x, signed(0), square, block.rounded, slot)
    store(block.least_scores, slot, repeat(np.inf))


@inlined
def _store_scores(block: Block, slot: int, sums: Lanes, table: ScoreTable, units: RoundedUnits, tile: int) -> None:
    scores = multiply_add(sums * load(units.steps, tile), block.steps[unsigned(slot)], load(table.squares, tile))
    store(block.scores, slot * len(units.tiles) + tile, scores)
    store(block.least_scores, slot, lesser(scores, load(block.least_scores, slot)))


@inlined
def _score_four_rows(block: Block, slot: int, table: ScoreTable, units: RoundedUnits, tile: int) -> None:
    """Score a tile for the four rows from `slot` on, so that each load of units feeds four accumulators."""
    pairs = units.tiles.shape[1]
    a = b = c = d = no_sums()
    for pair in range(pairs):
        run = tile * pairs + pair
        a = add_products(a, units.tiles, run, block.rounded, slot * pairs + pair)
        b = add_products(b, units.tiles, run, block.rounded, (slot + 1) * pairs + pair)
        c = add_products(c, units.tiles, run, block.rounded, (slot + 2) * pairs + pair)
        d = add_products(d, units.tiles, run, block.rounded, (slot + 3) * pairs + pair)
    _store_scores(block, slot, as_lanes(a), table, units, tile)
    _store_scores(block, slot + 1, as_lanes(b), table, units, tile)
    _store_scores(block, slot + 2, as_lanes(c), table, units, tile)
    _store_scores(block, slot + 3, as_lanes(d), table, units, tile)


@inlined
def _score_one_row(block: Block, slot: int, table: ScoreTable, units: RoundedUnits, tile: int) -> None:
    """Score a tile for one row. Two accumulators take turns, so that an addition need not wait for the one before."""
    pairs = units.tiles.shape[1]
    older = newer = no_sums()
    for pair in range(pairs):
        older, newer = newer, add_products(older, units.tiles, tile * pairs + pair, block.rounded, slot * pairs + pair)
    _store_scores(block, slot, as_lanes(older) + as_lanes(newer), table, units, tile)


@inlined
def _score_block(block: Block, rows: Array, first: int, count: int, table: ScoreTable, units: RoundedUnits) -> None:
    """Fill in the scores of the `count` rows in the block. Meanwhile fetch the next block's, a share at a time."""
    ahead = (first + count) * rows.shape[1]
    share = 4 * rows.shape[1] // len(units.tiles)
    for tile in range(len(units.tiles)):
        for four in range(count // 4):
            prefetch(rows, ahead, share)
            ahead += share
            _score_four_rows(block, 4 * four, table, units, tile)
        for slot in range(count - count % 4, count):
            _score_one_row(block, slot, table, units, tile)


@inlined
def _find_limits(block: Block, count: int, table: ScoreTable, units: RoundedUnits) -> None:
    """Fill in the limits, which for once are computed with a row in each lane."""
    for slot in range(count):
        block.limits[slot] = least(load(block.least_scores, slot))
    best_scores = load(block.limits, 0)
    slack = product_slack(load(block.shifts, 0), units.largest_shift)
    limits = close_call_limit(best_scores, load(block.squares, 0), table.longest_unit, signed(ROUNDINGS), slack)
    store(block.limits, 0, limits)


@inlined
def _list_contenders(block: Block, slot: int, limit: float, table: ScoreTable, contenders: Array) -> int:
    """List the units whose score is within the limit, and count them."""
    tiles = len(table.squares) // LANES
    found = 0
    for tile in range(tiles):
        lanes = bits_not_above(load(block.scores, slot * tiles + tile), limit)
        while lanes:
            unit = tile * LANES + trailing_zeros(lanes)
            lanes &= lanes - 1  # Clears that lowest bit.
            if unit < table.units:
                contenders[unsigned(found)] = unit
                found += 1
    return found


@kernel()
def search_across_units(
    rows: Array,
    units: Floats,
    origin: Array,
    inverse_scale: float,
    table_fields: tuple[Any, ...],
    rounded_fields: tuple[Any, ...],
    codes: Array,
) -> int:
    """Fill in the codes of the first rows, and count those. The origin has the type of the rows.

    That is all rows, unless the units are so crowded that 16 bits cannot tell them apart. The search gives up once a
    block is on course for more exact distances than it has units and rows, since single precision is then quicker.
    """
    table = ScoreTable(*table_fields)
    rounded_units = RoundedUnits(*rounded_fields)
    tiles, pairs, _ = rounded_units.tiles.shape
    dim = rows.shape[1]
    factor = rows.dtype.type(inverse_scale)
    block = _new_block(min(BLOCK_ROWS, len(rows)), tiles, pairs)
    x = np.empty((1, dim), np.float32)
    contenders = np.empty(table.units, np.intp)
    exact_row = np.empty((1, dim))
    for first in range(0, len(rows), BLOCK_ROWS):
        count = min(BLOCK_ROWS, len(rows) - first)
        for slot in range(count):
            for axis in range(dim):
                x[0, axis] = (rows[unsigned(first + slot), axis] - origin[axis]) * factor
            _fill_slot(block, slot, x)
        _score_block(block, rows, first, count, table, rounded_units)
        _find_limits(block, count, table, rounded_units)

        exact_distances = 0
        for slot in range(count):
            row = first + slot
            if block.limits[slot] == np.inf and not copy_finite(rows, row, exact_row, signed(0)):
                codes[row] = -1
                continue
            found = _list_contenders(block, slot, block.limits[slot], table, contenders)
            codes[row] = contenders[0]
            if found > 1:
                exact_distances += found
                if exact_distances > (table.units + BLOCK_ROWS) * (slot + HEAD_START) / (count - 1 + HEAD_START):
                    return row
                copy_row(rows, row, exact_row, signed(0))
                codes[row] = nearest_among(exact_row, units, contenders, found)
    return len(rows)
