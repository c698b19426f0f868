"""The search for many rows: each lane holds a row, so that no step works across lanes."""

from typing import Any

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, signed, unsigned
from equiquant.simd.lanes import LANES, Lanes, lesser, load, multiply_add, repeat, runs, store
from equiquant.simd.prefetching import prefetch
from equiquant.simd.rows_to_runs import SIDE, square_to_runs
from equiquant.vector.nearest.ranking import Groups, Ranking, new_groups, no_ranking, ranked, write_codes
from equiquant.vector.nearest.scores import ScoreTable
from equiquant_api.arrays import Array, Floats

GROUP = 4  # Units that are scored together, so that each load of the rows feeds four accumulators.
COSTLY_DIM = 64  # From here on, keeping each unit's score costs less than the exact distances to a whole group.


@inlined
def _rank_units(block: Array, table: ScoreTable, kept: Groups) -> Ranking:
    """Rank all units for a block of rows, and keep each group's least score, or each unit's.

    Comparisons compete with the products for the processor. So only whole groups are ranked, and for each place in a
    group, a to d, only the least score is kept. The best unit has the best group and the best place, and any other
    differs from it in one of the two.
    """
    terms = table.terms
    groups = no_ranking()
    best_a = best_b = best_c = best_d = repeat(np.inf)
    for group in range((table.units + GROUP - 1) // GROUP):
        unit = group * GROUP
        a = repeat(table.squares[unsigned(unit)])
        b = repeat(table.squares[unsigned(unit + 1)])
        c = repeat(table.squares[unsigned(unit + 2)])
        d = repeat(table.squares[unsigned(unit + 3)])
        for axis in range(terms.shape[1]):
            x = load(block, axis)
            a = multiply_add(x, terms[unsigned(unit), axis], a)
            b = multiply_add(x, terms[unsigned(unit + 1), axis], b)
            c = multiply_add(x, terms[unsigned(unit + 2), axis], c)
            d = multiply_add(x, terms[unsigned(unit + 3), axis], d)
        best_a = lesser(best_a, a)
        best_b = lesser(best_b, b)
        best_c = lesser(best_c, c)
        best_d = lesser(best_d, d)
        score = lesser(lesser(a, b), lesser(c, d))
        if kept.size == GROUP:
            store(kept.scores, group, score)
        else:
            for later, own_score in enumerate((a, b, c, d)):
                store(kept.scores, unit + later, own_score)
        groups = ranked(groups, score, repeat(unit))

    ranking = Ranking(best_a, groups.second, groups.unit)
    ranking = ranked(ranking, best_b, groups.unit + 1)
    ranking = ranked(ranking, best_c, groups.unit + 2)
    return ranked(ranking, best_d, groups.unit + 3)


@inlined
def _sum_of_squares(block: Array, start: int, stop: int) -> Lanes:
    total = repeat(0)
    for axis in range(start, stop):
        total = multiply_add(load(block, axis), load(block, axis), total)
    return total


@inlined
def _fill_block(block: Array, rows: Array, first: int, origin: Array, inverse_scale: float) -> Lanes:
    """Lay out the rows from `first` on as one run for each axis, in the table's measure. Returns each row's |x|^2."""
    count = min(LANES, len(rows) - first)
    dim = rows.shape[1]
    if dim < SIDE:
        for axis in range(dim):
            for lane in range(count):
                offset = rows[unsigned(first + lane), axis] - origin[axis]
                block[unsigned(axis * LANES + lane)] = offset * inverse_scale
        return _sum_of_squares(block, signed(0), dim)

    squares = repeat(0)
    for start in range(0, dim, SIDE):
        stop = min(start + SIDE, dim)  # The last squares overlap those before them.
        for lane in range(0, count, SIDE):
            square_to_runs(rows, first + lane, stop - SIDE, origin, inverse_scale, block, lane)
        # The processor foresees few of the reads across so many rows. So ask for as much of the next block, in order.
        prefetch(rows, (first + LANES) * dim + start * LANES, (stop - start) * LANES)
        squares = squares + _sum_of_squares(block, start, stop)
    return squares


@kernel()
def search_across_rows(
    rows: Array, units: Floats, origin: Array, inverse_scale: float, fields: tuple[Any, ...], codes: Array
) -> None:
    """Fill in the codes. The origin has the type of the rows, and `fields` are those of the score table."""
    table = ScoreTable(*fields)
    dim = rows.shape[1]
    factor = rows.dtype.type(inverse_scale)
    block = runs(dim)
    if len(rows) < LANES:  # Lanes without a row might hold subnormal numbers, which are slow.
        for axis in range(dim):
            store(block, axis, repeat(0))
    groups = new_groups(table, GROUP if dim < COSTLY_DIM else 1)
    for first in range(0, len(rows), LANES):
        row_squares = _fill_block(block, rows, first, origin, factor)
        write_codes(_rank_units(block, table, groups), row_squares, groups, table, units, rows, first, codes)
