"""The search for the least squared distance plus penalty.

Give each unit one more coordinate, the root of its penalty, and each row a 0 there. The squared distance then holds the
penalty, and the plain search does the rest.
"""

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import signed
from equiquant.vector.nearest.exact import copy_finite, copy_row, distance
from equiquant.vector.nearest.search import NO_DISTANCES, Search
from equiquant_api.arrays import Array, Floats

VALUES_AT_ONCE = 2**16  # Rows are widened 512 KiB at a time, which stays in the cache.


class PenalisedSearch:
    """As `Search`. The distances that it gives leave the penalties out."""

    def __init__(self, units: Floats, penalties: Floats) -> None:
        self._units = units
        lifted = np.column_stack([units, np.sqrt(penalties)])
        lifted.setflags(write=False)
        self._search = Search(lifted)

    def __call__(self, rows: Array, distances: Floats = NO_DISTANCES) -> Array:
        count, dim = rows.shape
        codes = np.empty(count, np.int32)
        step = VALUES_AT_ONCE // dim
        room = np.zeros((min(step, count), dim + 1))
        for start in range(0, count, step):
            lifted = room[: count - start]
            _copy_rows(rows, start, lifted)
            lifted.setflags(write=False)
            codes[start : start + step] = self._search(lifted)
        if len(distances):
            _measure(rows, self._units, codes, distances)
        return codes


def search_with(units: Floats, penalties: Floats | None) -> Search | PenalisedSearch:
    """The search for read-only units that may have penalties."""
    if penalties is None or not penalties.any():
        return Search(units)
    return PenalisedSearch(units, penalties)


@kernel()
def _copy_rows(rows: Array, start: int, lifted: Floats) -> None:
    for row in range(len(lifted)):
        copy_row(rows, start + row, lifted, row)


@kernel()
def _measure(rows: Array, units: Floats, codes: Array, distances: Floats) -> None:
    exact_row = np.empty((1, rows.shape[1]))
    for row in range(len(rows)):
        finite = copy_finite(rows, row, exact_row, 0)
        distances[row] = distance(exact_row, signed(0), units, signed(codes[row])) if finite else np.nan
