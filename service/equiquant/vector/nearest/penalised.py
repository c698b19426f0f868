"""The search for the least squared distance plus penalty.

Give each unit one more coordinate, the root of its penalty, and each row a 0 there. The squared distance then holds the
penalty, and the plain search does the rest.
"""

import numpy as np

from equiquant.jit import kernel
from equiquant.vector.nearest.exact import copy_row
from equiquant.vector.nearest.search import VALUES_AT_ONCE, Search
from equiquant_api.arrays import Array, Floats


class PenalisedSearch:
    """As `Search`."""

    def __init__(self, units: Floats, penalties: Floats) -> None:
        lifted = np.column_stack([units, np.sqrt(penalties)])
        lifted.setflags(write=False)
        self._search = Search(lifted)

    def __call__(self, rows: Array) -> Array:
        count, dim = rows.shape
        codes = np.empty(count, np.int32)
        step = VALUES_AT_ONCE // dim
        room = np.zeros((min(step, count), dim + 1), rows.dtype)
        for start in range(0, count, step):
            lifted = room[: count - start]
            _copy_rows(rows, start, lifted)
            lifted.setflags(write=False)
            codes[start : start + step] = self._search(lifted)
        return codes


def search_with(units: Floats, penalties: Floats | None) -> Search | PenalisedSearch:
    """The search for read-only units that may have penalties."""
    if penalties is None or not penalties.any():
        return Search(units)
    return PenalisedSearch(units, penalties)


@kernel()
def _copy_rows(rows: Array, start: int, lifted: Array) -> None:
    for row in range(len(lifted)):
        copy_row(rows, start + row, lifted, row)
