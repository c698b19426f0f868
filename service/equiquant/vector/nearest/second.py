"""The second nearest unit to each row, by searches for the nearest.

The units are cut into groups. A row's second is either in the same group as its nearest, where all are compared
exactly, or the nearest of the units outside that group. So all rows of a group share one search.
"""

import math
from itertools import pairwise

import numpy as np

from equiquant.jit import kernel, kernel_rows
from equiquant.simd.inlining import signed
from equiquant.vector.nearest.exact import distance
from equiquant.vector.nearest.search import TABLE_COST_IN_ROWS, Search
from equiquant_api.arrays import Array, Floats

MOST_GROUPS = 64  # The exact distances then cost about as much as the searches.


def second_nearest(rows: Floats, units: Floats, nearest: Array) -> Array:
    """For finite, read-only rows and their codes. The first wins a tie, and a lone unit is second as well."""
    # Each group costs a score table, and each row as many exact distances as its group has units.
    groups = min(math.isqrt(len(rows) // TABLE_COST_IN_ROWS), len(units), MOST_GROUPS)
    edges = np.linspace(0, len(units), max(groups, 1) + 1).astype(int)
    second = np.empty_like(nearest)
    for start, stop in pairwise(edges.tolist()):
        members = np.flatnonzero((nearest >= start) & (nearest < stop))
        if not len(members):
            continue
        own_rows = kernel_rows(rows.take(members, axis=0))
        own_nearest = nearest[members]
        own_second = own_nearest.copy()
        if groups > 1:
            own_second = Search(kernel_rows(np.delete(units, slice(start, stop), axis=0)))(own_rows)
            own_second[own_second >= start] += stop - start
        _compare_with_group(own_rows, units, start, stop, own_nearest, own_second)
        second[members] = own_second
    return second


@kernel()
def _compare_with_group(rows: Floats, units: Floats, start: int, stop: int, nearest: Array, second: Array) -> None:
    """Improve on each row's second, which is its nearest if it has none yet, with units[start:stop]."""
    for row in range(len(rows)):
        best = signed(second[row])
        least_length = np.inf if best == nearest[row] else distance(rows, row, units, best)
        for unit in range(start, stop):
            length = distance(rows, row, units, unit) if unit != nearest[row] else np.inf
            if length < least_length or (length == least_length < np.inf and unit < best):
                best = unit
                least_length = length
        second[row] = best
