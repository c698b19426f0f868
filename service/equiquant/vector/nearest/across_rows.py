"""The search for many narrow rows: 32 rows go side by side, so that no step works across lanes."""

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inner, signed, unsigned
from equiquant.simd.lanes import LANES, Lanes, greater, if_less, lesser, load, multiply_add, repeat, runs, store
from equiquant.vector.nearest.exact import copy_finite, distance, nearest
from equiquant.vector.nearest.scores import COUNT, INVERSE_SCALE, WIDEST, close_call
from equiquant_api.arrays import Array, Floats

GROUP = 4  # Units scored together, so that each load of rows feeds four accumulators.


@inner
def _rank(score: Lanes, unit: Lanes, best: Lanes, second: Lanes, code: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    return lesser(score, best), lesser(greater(score, best), second), if_less(score, best, unit, code)


@inner
def _score(block: Array, terms: Array, minima: Array) -> tuple[Lanes, Lanes, Lanes]:
    """For 32 rows, the two least scores and the best unit. Each group's least score is left in `minima`."""
    dim = terms.shape[1] - 1
    best = second = best_a = best_b = best_c = best_d = repeat(np.inf)
    first = repeat(0)
    for group in range(len(minima) // LANES):
        tile, lane = group * GROUP // LANES, group * GROUP % LANES
        a, b = repeat(terms[tile, dim, lane]), repeat(terms[tile, dim, lane + 1])
        c, d = repeat(terms[tile, dim, lane + 2]), repeat(terms[tile, dim, lane + 3])
        for axis in range(dim):
            x = load(block, axis)
            a, b = multiply_add(x, terms[tile, axis, lane], a), multiply_add(x, terms[tile, axis, lane + 1], b)
            c, d = multiply_add(x, terms[tile, axis, lane + 2], c), multiply_add(x, terms[tile, axis, lane + 3], d)
        # Comparisons compete with the products for the processor, so rank whole groups, and the best one's units later.
        score = lesser(lesser(a, b), lesser(c, d))
        store(minima, group, score)
        best_a, best_b = if_less(score, best, a, best_a), if_less(score, best, b, best_b)
        best_c, best_d = if_less(score, best, c, best_c), if_less(score, best, d, best_d)
        best, second, first = _rank(score, repeat(group * GROUP), best, second, first)
    best, second, code = _rank(best_b, first + 1, best_a, second, first)
    best, second, code = _rank(best_c, first + 2, best, second, code)
    return _rank(best_d, first + 3, best, second, code)


@kernel()
def _settle(point: Floats, units: Floats, minima: Array, lane: int, limit: float) -> int:
    """The nearest unit among the groups whose least score is not over the limit."""
    code, best = 0, np.inf
    for group in range(len(minima) // LANES):
        if not minima[group * LANES + lane] > limit:
            unit, length = nearest(point, signed(0), units, group * GROUP, min(group * GROUP + GROUP, len(units)))
            if length < best:
                code, best = unit, length
    return code


@kernel()
def search_rows(rows: Array, units: Floats, terms: Array, origin: Floats, codes: Array, distances: Floats) -> None:
    dim, inverse = rows.shape[1], origin[INVERSE_SCALE]
    block, minima, verdict, point = runs(dim), runs(-(-int(origin[COUNT]) // GROUP)), runs(2), np.empty((1, dim))
    for first in range(0, len(rows), LANES):
        count, norm = min(LANES, len(rows) - first), repeat(0)
        for axis in range(dim):
            store(block, axis, repeat(0))
            for lane in range(count):
                block[unsigned(axis * LANES + lane)] = (rows[unsigned(first + lane), axis] - origin[axis]) * inverse
        for axis in range(dim):
            norm = multiply_add(load(block, axis), load(block, axis), norm)
        best, second, code = _score(block, terms, minima)
        limit = close_call(best, norm, dim, origin[WIDEST])
        store(verdict, 0, if_less(limit, second, code, -1))
        store(verdict, 1, limit)
        for lane in range(count):
            row = unsigned(first + lane)
            codes[row] = verdict[lane]
            if verdict[lane] < 0 and copy_finite(rows, row, point, 0):
                codes[row] = _settle(point, units, minima, lane, verdict[LANES + lane])
        for row in range(first, first + count if len(distances) else first):
            distances[row] = (
                distance(point, signed(0), units, codes[row]) if copy_finite(rows, row, point, 0) else np.nan
            )
