"""The nearest unit to each row of a batch: screened in single precision, with close calls settled exactly."""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant.vector.exact import copy_finite, distance, nearest
from equiquant.vector.inner import inner
from equiquant.vector.lanes import (
    LANES,
    Lanes,
    greater,
    if_less,
    lesser,
    load,
    multiply_add,
    repeat,
    root,
    runs,
    store,
)
from equiquant_protos.arrays import Array, Floats

GROUP = 4  # Units scored side by side, so that each load of samples feeds four accumulators.
PROBES = 8
FEW_ROWS = 4  # Up to here a plain scan beats a screen, which always scores 32 rows.
# Single precision would overflow past these, in the screen's scale. Such units can be nearest only to such rows.
FAR_UNIT, FAR_ROW = 1e15, 1e12
NEVER = 1e38
ROUNDING, UNDERFLOW = 2.0**-24, 1e-30

Screen = tuple[Array, Floats, float, float]


class Search:
    """Finds nearest units. It builds its screen when a batch first pays for one."""

    def __init__(self, units: Floats) -> None:
        self._units = units
        self._screen: Screen | None = None

    def __call__(self, rows: Array, codes: Array, distances: Floats) -> None:
        """Fill in the int32 `codes`, and `distances` unless it is empty. A row that is not finite gets -1 and NaN."""
        if len(rows) <= FEW_ROWS:
            _scan(rows, self._units, codes, distances)
        else:
            self._screen = self._screen or build_screen(self._units)
            screened(rows, self._units, self._screen, codes, distances)


@kernel()
def _scan(rows: Array, units: Floats, codes: Array, distances: Floats) -> None:
    point = np.empty((1, rows.shape[1]))
    for row in range(len(rows)):
        code, length = -1, np.nan
        if copy_finite(rows, row, point, 0):
            code, length = nearest(point, np.intp(0), units, np.intp(0), len(units))
        codes[row] = code
        if len(distances):
            distances[row] = length


@kernel()
def _middle(units: Floats) -> tuple[int, float]:
    """A central unit and a typical distance, from a few probes. One far unit would drag a mean away from all others."""
    step = max(len(units) // PROBES, 1)
    middle, best, scale = 0, np.inf, 1.0
    for probe in range(step // 2, len(units), step):
        total, closest = 0.0, np.inf
        for other in range(step // 2, len(units), step):
            length = distance(units, probe, units, other)
            total += length
            closest = min(closest, length) if length else closest
        if total < best and closest < np.inf:
            middle, best, scale = probe, total, closest
    return middle, max(scale, 1e-300)


@kernel(reorder=True)
def build_screen(units: Floats) -> Screen:
    """The terms of |w|^2 - 2 x.w by (group, axis, unit), their origin and inverse scale, and the greatest |w|."""
    count, dim = units.shape
    while count > 1 and distance(units, count - 1, units, 0) == 0:  # Spare units repeat the first, and never win.
        count -= 1
    middle, scale = _middle(units[:count])
    origin, inverse, widest = np.empty(dim), 1 / scale, 0.0
    for axis in range(dim):
        origin[axis] = units[middle, axis]
    terms = np.empty((-(-count // GROUP), dim + 1, GROUP), np.float32)
    for unit in range(len(terms) * GROUP):
        length = distance(units, unit, units, middle) * inverse if unit < count else np.inf
        near = length < FAR_UNIT
        for axis in range(dim):
            terms[unit // GROUP, axis, unit % GROUP] = (origin[axis] - units[unit, axis]) * inverse * 2 if near else 0
        terms[unit // GROUP, dim, unit % GROUP] = length * length if near else NEVER
        widest = max(widest, length) if near else widest
    return terms, origin, inverse, widest


@inner
def _rank(score: Lanes, unit: Lanes, best: Lanes, second: Lanes, code: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    return lesser(score, best), lesser(greater(score, best), second), if_less(score, best, unit, code)


@inner
def _score(tile: Array, terms: Array, minima: Array) -> tuple[Lanes, Lanes, Lanes]:
    """For 32 rows, the two least scores and the best unit. Each group's least score is left in `minima`."""
    dim = terms.shape[1] - 1
    best = second = best_a = best_b = best_c = best_d = repeat(np.inf)
    first = repeat(0)
    for group in range(len(terms)):
        a, b = repeat(terms[group, dim, 0]), repeat(terms[group, dim, 1])
        c, d = repeat(terms[group, dim, 2]), repeat(terms[group, dim, 3])
        for axis in range(dim):
            x = load(tile, axis)
            a, b = multiply_add(x, terms[group, axis, 0], a), multiply_add(x, terms[group, axis, 1], b)
            c, d = multiply_add(x, terms[group, axis, 2], c), multiply_add(x, terms[group, axis, 3], d)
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
            unit, length = nearest(point, np.intp(0), units, group * GROUP, min(group * GROUP + GROUP, len(units)))
            if length < best:
                code, best = unit, length
    return code


@kernel()
def screened(rows: Array, units: Floats, screen: Screen, codes: Array, distances: Floats) -> None:
    terms, origin, inverse, widest = screen
    dim = rows.shape[1]
    tile, minima, verdict, point = runs(dim), runs(len(terms)), runs(2), np.empty((1, dim))
    for first in range(0, len(rows), LANES):
        count = min(LANES, len(rows) - first)
        norm = repeat(0)
        for axis in range(dim):
            store(tile, axis, repeat(0))
            for lane in range(count):
                tile[np.uintp(axis * LANES + lane)] = (rows[np.uintp(first + lane), axis] - origin[axis]) * inverse
        for axis in range(dim):
            norm = multiply_add(load(tile, axis), load(tile, axis), norm)
        best, second, code = _score(tile, terms, minima)

        # A score errs by at most (dim + 4) roundings of |w|^2 + 2 |x| |w|, and a rival's |w| is at most |x| + |x - w|.
        length = root(norm)
        rival = lesser((length + root(greater(best + norm, 0))) * 1.1, widest)
        limit = best + multiply_add(rival * (rival + length * 2), 2.1 * (dim + 5) * ROUNDING, UNDERFLOW)
        limit = if_less(length, FAR_ROW, limit, math.inf)
        store(verdict, 0, if_less(limit, second, code, -1))
        store(verdict, 1, limit)
        for lane in range(count):
            row = np.uintp(first + lane)
            codes[row] = verdict[lane]
            if verdict[lane] < 0 and copy_finite(rows, row, point, 0):
                codes[row] = _settle(point, units, minima, lane, verdict[LANES + lane])
        for row in range(first, first + count if len(distances) else first):
            distances[row] = distance(point, 0, units, codes[row]) if copy_finite(rows, row, point, 0) else np.nan
