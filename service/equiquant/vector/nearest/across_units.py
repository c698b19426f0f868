"""The search for few or wide rows: 32 units go side by side, so that rows need no transposing and none is padding."""

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inner, inner_sum, signed, unsigned
from equiquant.simd.lanes import LANES, any_less, least, load, multiply_add, repeat, runs, store
from equiquant.vector.nearest.exact import copy_finite, distance, nearest
from equiquant.vector.nearest.scores import INVERSE_SCALE, WIDEST, close_call
from equiquant.vector.tiles import enter, no_winner, winner_of
from equiquant_api.arrays import Array, Floats

BLOCK = 16  # Rows that share one pass over the units.


@inner
def _centre(rows: Array, row: int, origin: Floats, block: Array, at: int) -> None:
    inverse = origin[INVERSE_SCALE]
    for axis in range(rows.shape[1]):
        block[at, axis] = (rows[row, axis] - origin[axis]) * inverse


@inner_sum
def _norm(block: Array, at: int) -> np.float32:
    total = np.float32(0)
    for axis in range(block.shape[1]):
        total += block[at, axis] * block[at, axis]
    return total


@inner
def _score(block: Array, count: int, terms: Array, scores: Array) -> None:
    """Fill in the scores by (row, unit). Four rows go together, so that each load feeds four accumulators."""
    dim, tiles = block.shape[1], len(terms)
    for tile in range(tiles):
        norms = load(terms, tile * (dim + 1) + dim)
        for four in range(count // 4):
            a = b = c = d = norms
            for axis in range(dim):
                w = load(terms, tile * (dim + 1) + axis)
                a, b = multiply_add(w, block[4 * four, axis], a), multiply_add(w, block[4 * four + 1, axis], b)
                c, d = multiply_add(w, block[4 * four + 2, axis], c), multiply_add(w, block[4 * four + 3, axis], d)
            for at, score in enumerate((a, b, c, d)):
                store(scores, (4 * four + at) * tiles + tile, score)
        for at in range(count - count % 4, count):
            a, b = norms, repeat(0)
            for pair in range(dim // 2):
                a = multiply_add(load(terms, tile * (dim + 1) + 2 * pair), block[unsigned(at), 2 * pair], a)
                b = multiply_add(load(terms, tile * (dim + 1) + 2 * pair + 1), block[unsigned(at), 2 * pair + 1], b)
            if dim % 2:
                b = multiply_add(load(terms, tile * (dim + 1) + dim - 1), block[at, dim - 1], b)
            store(scores, at * tiles + tile, a + b)


@kernel()
def _settle(point: Floats, units: Floats, scores: Array, limit: float) -> int:
    """The nearest unit among those whose score is not over the limit."""
    code, best = 0, np.inf
    for tile in range(len(scores) // LANES):
        if limit == np.inf or any_less(load(scores, tile), limit):
            for unit in range(tile * LANES, min(tile * LANES + LANES, len(units))):
                length = np.inf if scores[unit] > limit else nearest(point, signed(0), units, unit, unit + 1)[1]
                if length < best:
                    code, best = unit, length
    return code


@kernel()
def search_units(rows: Array, units: Floats, terms: Array, origin: Floats, codes: Array, distances: Floats) -> None:
    dim, tiles, size = rows.shape[1], len(terms), min(BLOCK, len(rows))
    block, scores, point = np.empty((size, dim), np.float32), runs(size * tiles), np.empty((1, dim))
    for first in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - first)
        for at in range(count):
            _centre(rows, unsigned(first + at), origin, block, at)
        _score(block, count, terms, scores)
        for at in range(count):
            race = no_winner()
            for tile in range(tiles):
                race = enter(race, tile, load(scores, at * tiles + tile))
            code, best = winner_of(race)
            limit = least(close_call(repeat(best), repeat(_norm(block, at)), dim, origin[WIDEST]))
            own, rivals = scores[at * tiles * LANES : (at + 1) * tiles * LANES], 0
            for unit in range(len(own)):
                rivals += not own[unit] > limit
            if rivals > 1 or len(distances):
                if not copy_finite(rows, first + at, point, 0):
                    code = -1
                elif rivals > 1:
                    code = _settle(point, units, own, limit)
                if len(distances):
                    distances[first + at] = distance(point, signed(0), units, code) if code >= 0 else np.nan
            codes[first + at] = code
