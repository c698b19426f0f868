"""The search for few or wide rows: each of the 32 lanes holds a unit, so that rows need no transposing or padding."""

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, inlined_sum, signed, unsigned
from equiquant.simd.lanes import LANES, any_less, least, load, multiply_add, repeat, runs, store
from equiquant.vector.nearest.argmin import argmin, no_minima, with_run
from equiquant.vector.nearest.exact import copy_finite, distance, nearest
from equiquant.vector.nearest.scores import ScoreTable, close_call_limit
from equiquant_api.arrays import Array, Floats

BLOCK_ROWS = 16  # Rows that share one pass over the units, while a tile of units is in the cache.


@inlined
def _fill_block(block: Array, rows: Array, first: int, count: int, table: ScoreTable) -> None:
    """Copy rows into the block, in the table's measure."""
    for slot in range(count):
        for axis in range(rows.shape[1]):
            block[slot, axis] = (rows[unsigned(first + slot), axis] - table.origin[axis]) * table.inverse_scale


@inlined_sum
def _squared_length(block: Array, slot: int) -> np.float32:
    total = np.float32(0)
    for axis in range(block.shape[1]):
        total += block[slot, axis] * block[slot, axis]
    return total


@inlined
def _score_four_rows(block: Array, slot: int, terms: Array, tile: int, scores: Array) -> None:
    """Score a tile for the four rows from `slot` on, so that each load of units feeds four accumulators."""
    dim = block.shape[1]
    first_run = tile * (dim + 1)
    a = b = c = d = load(terms, first_run + dim)
    for axis in range(dim):
        term = load(terms, first_run + axis)
        a = multiply_add(term, block[slot, axis], a)
        b = multiply_add(term, block[slot + 1, axis], b)
        c = multiply_add(term, block[slot + 2, axis], c)
        d = multiply_add(term, block[slot + 3, axis], d)
    for later, score in enumerate((a, b, c, d)):
        store(scores, (slot + later) * len(terms) + tile, score)


@inlined
def _score_one_row(block: Array, slot: int, terms: Array, tile: int, scores: Array) -> None:
    """Score a tile for one row. Even and odd axes have an accumulator each, so that neither waits for the other."""
    dim = block.shape[1]
    first_run = tile * (dim + 1)
    even = load(terms, first_run + dim)
    odd = repeat(0)
    for pair in range(dim // 2):
        axis = 2 * pair
        even = multiply_add(load(terms, first_run + axis), block[unsigned(slot), axis], even)
        odd = multiply_add(load(terms, first_run + axis + 1), block[unsigned(slot), axis + 1], odd)
    if dim % 2:
        odd = multiply_add(load(terms, first_run + dim - 1), block[slot, dim - 1], odd)
    store(scores, slot * len(terms) + tile, even + odd)


@inlined
def _score_block(block: Array, count: int, terms: Array, scores: Array) -> None:
    """Fill in the scores of the block's first `count` rows, by (row, unit)."""
    for tile in range(len(terms)):
        for four in range(count // 4):
            _score_four_rows(block, 4 * four, terms, tile, scores)
        for slot in range(count - count % 4, count):
            _score_one_row(block, slot, terms, tile, scores)


@inlined
def _count_contenders(scores: Array, limit: float) -> int:
    count = 0
    for unit in range(len(scores)):
        count += not scores[unit] > limit  # NaN counts too. Without a branch the loop is vectorised.
    return count


@kernel()
def _settle_close_call(exact_row: Floats, units: Floats, scores: Array, limit: float) -> int:
    """The nearest unit among those whose score is within the limit."""
    code = 0
    least_length = np.inf
    for tile in range(len(scores) // LANES):
        if limit != np.inf and not any_less(load(scores, tile), limit):
            continue
        for unit in range(tile * LANES, min((tile + 1) * LANES, len(units))):
            if scores[unit] > limit:
                continue
            _, length = nearest(exact_row, signed(0), units, unit, unit + 1)
            if length < least_length:
                code = unit
                least_length = length
    return code


@kernel()
def search_across_units(rows: Array, units: Floats, table: ScoreTable, codes: Array, distances: Floats) -> None:
    """Fill in the codes, and the distances unless that array is empty."""
    dim = rows.shape[1]
    tiles = len(table.terms)
    block = np.empty((min(BLOCK_ROWS, len(rows)), dim), np.float32)
    scores = runs(len(block) * tiles)
    exact_row = np.empty((1, dim))
    for first in range(0, len(rows), BLOCK_ROWS):
        count = min(BLOCK_ROWS, len(rows) - first)
        _fill_block(block, rows, first, count, table)
        _score_block(block, count, table.terms, scores)
        for slot in range(count):
            row_scores = scores[slot * tiles * LANES : (slot + 1) * tiles * LANES]
            minima = no_minima()
            for tile in range(tiles):
                minima = with_run(minima, tile, load(row_scores, tile))
            code, best_score = argmin(minima)
            row_square = _squared_length(block, slot)
            limit = least(close_call_limit(repeat(best_score), repeat(row_square), dim, table.longest_unit))

            close_call = _count_contenders(row_scores, limit) > 1
            if close_call or len(distances):
                if not copy_finite(rows, first + slot, exact_row, 0):
                    code = -1
                elif close_call:
                    code = _settle_close_call(exact_row, units, row_scores, limit)
            codes[first + slot] = code
            if len(distances):
                distances[first + slot] = distance(exact_row, signed(0), units, code) if code >= 0 else np.nan
