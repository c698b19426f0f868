"""The search for many narrow rows: each of the 32 lanes holds a row, so that no step works across lanes."""

from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, signed, unsigned
from equiquant.simd.lanes import LANES, Lanes, greater, if_less, lesser, load, multiply_add, repeat, runs, store
from equiquant.vector.nearest.exact import copy_finite, distance, nearest
from equiquant.vector.nearest.scores import ScoreTable, close_call_limit
from equiquant_api.arrays import Array, Floats

GROUP = 4  # Units that are scored together, so that each load of the rows feeds four accumulators.
CLOSE_CALL = -1  # In place of a code that the scores cannot decide.


class Ranking(NamedTuple):
    """For each row, the two least scores so far, and the unit with the least."""

    best: Lanes
    second: Lanes
    unit: Lanes


@inlined
def _ranked(ranking: Ranking, score: Lanes, unit: Lanes) -> Ranking:
    """The ranking with one more unit in it."""
    return Ranking(
        lesser(score, ranking.best),
        lesser(greater(score, ranking.best), ranking.second),
        if_less(score, ranking.best, unit, ranking.unit),
    )


@inlined
def _rank_units(block: Array, terms: Array, group_scores: Array) -> Ranking:
    """Rank all units for a block of rows, and leave each group's least score in `group_scores`.

    Comparisons compete with the products for the processor. So only whole groups are ranked at first, and the four
    units of the best group, a to d, at the end.
    """
    dim = terms.shape[1] - 1
    groups = Ranking(repeat(np.inf), repeat(np.inf), repeat(0))
    best_a = best_b = best_c = best_d = repeat(np.inf)
    for group in range(len(group_scores) // LANES):
        tile = group * GROUP // LANES
        lane = group * GROUP % LANES
        a = repeat(terms[tile, dim, lane])
        b = repeat(terms[tile, dim, lane + 1])
        c = repeat(terms[tile, dim, lane + 2])
        d = repeat(terms[tile, dim, lane + 3])
        for axis in range(dim):
            x = load(block, axis)
            a = multiply_add(x, terms[tile, axis, lane], a)
            b = multiply_add(x, terms[tile, axis, lane + 1], b)
            c = multiply_add(x, terms[tile, axis, lane + 2], c)
            d = multiply_add(x, terms[tile, axis, lane + 3], d)
        score = lesser(lesser(a, b), lesser(c, d))
        store(group_scores, group, score)
        best_a = if_less(score, groups.best, a, best_a)
        best_b = if_less(score, groups.best, b, best_b)
        best_c = if_less(score, groups.best, c, best_c)
        best_d = if_less(score, groups.best, d, best_d)
        groups = _ranked(groups, score, repeat(group * GROUP))

    ranking = Ranking(best_a, groups.second, groups.unit)
    ranking = _ranked(ranking, best_b, groups.unit + 1)
    ranking = _ranked(ranking, best_c, groups.unit + 2)
    return _ranked(ranking, best_d, groups.unit + 3)


@inlined
def _fill_block(block: Array, rows: Array, first: int, count: int, table: ScoreTable) -> Lanes:
    """Lay out rows as one run for each axis, in the table's measure. Returns each row's |x|^2."""
    for axis in range(rows.shape[1]):
        store(block, axis, repeat(0))
        for lane in range(count):
            offset = rows[unsigned(first + lane), axis] - table.origin[axis]
            block[unsigned(axis * LANES + lane)] = offset * table.inverse_scale
    squares = repeat(0)
    for axis in range(rows.shape[1]):
        squares = multiply_add(load(block, axis), load(block, axis), squares)
    return squares


@kernel()
def _settle_close_call(exact_row: Floats, units: Floats, group_scores: Array, lane: int, limit: float) -> int:
    """The nearest unit among the groups whose least score is within the limit."""
    code = 0
    least_length = np.inf
    for group in range(len(group_scores) // LANES):
        if group_scores[group * LANES + lane] > limit:
            continue
        start = group * GROUP
        unit, length = nearest(exact_row, signed(0), units, start, min(start + GROUP, len(units)))
        if length < least_length:
            code = unit
            least_length = length
    return code


@kernel()
def search_across_rows(rows: Array, units: Floats, table: ScoreTable, codes: Array, distances: Floats) -> None:
    """Fill in the codes, and the distances unless that array is empty."""
    dim = rows.shape[1]
    block = runs(dim)
    group_scores = runs((table.units + GROUP - 1) // GROUP)
    winners = runs(1)
    limits = runs(1)
    exact_row = np.empty((1, dim))
    for first in range(0, len(rows), LANES):
        count = min(LANES, len(rows) - first)
        row_squares = _fill_block(block, rows, first, count, table)
        ranking = _rank_units(block, table.terms, group_scores)
        limit = close_call_limit(ranking.best, row_squares, dim, table.longest_unit)
        store(winners, 0, if_less(limit, ranking.second, ranking.unit, CLOSE_CALL))
        store(limits, 0, limit)

        for lane in range(count):
            row = unsigned(first + lane)
            codes[row] = winners[lane]  # A row that is not finite is a close call, and keeps that -1 as its code.
            if winners[lane] == CLOSE_CALL and copy_finite(rows, row, exact_row, 0):
                codes[row] = _settle_close_call(exact_row, units, group_scores, lane, limits[lane])
        if len(distances):
            for row in range(first, first + count):
                finite = copy_finite(rows, row, exact_row, 0)
                distances[row] = distance(exact_row, signed(0), units, codes[row]) if finite else np.nan
