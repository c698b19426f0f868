"""Chooses the quickest way to search a batch. All ways give the same codes."""

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import signed
from equiquant.vector.nearest.across_rows import search_across_rows
from equiquant.vector.nearest.across_units import search_across_units
from equiquant.vector.nearest.exact import copy_finite, nearest
from equiquant.vector.nearest.scores import ScoreTable, score_table
from equiquant_api.arrays import Array, Floats

NO_DISTANCES = np.empty(0)
TABLE_COST_IN_ROWS = 6  # Building a score table takes as long as a plain scan of this many rows.
# Rows go side by side if they fill most of the 32 lanes, and are narrow enough for transposing them to pay.
MANY_ROWS = 24
WIDE_DIM = 200


class Search:
    """Finds the nearest of fixed units, which are given as a read-only float64 array."""

    def __init__(self, units: Floats) -> None:
        self._units = units
        self._rows_scanned = 0
        self._table: ScoreTable | None = None

    def __call__(self, rows: Array, distances: Floats = NO_DISTANCES) -> Array:
        """Give each row's nearest unit, as int32. The first unit wins a tie, and a row that is not finite gets -1.

        Args:
            rows: Read-only rows of float32 or float64.
            distances: Unless it is empty, this is filled with each row's distance to its unit, or NaN.
        """
        count, dim = rows.shape
        codes = np.empty(count, np.int32)
        if self._table is None:
            self._rows_scanned += count
            if self._rows_scanned <= TABLE_COST_IN_ROWS:
                _scan(rows, self._units, codes, distances)
                return codes
            self._table = score_table(self._units)
        search = search_across_rows if count >= MANY_ROWS and dim < WIDE_DIM else search_across_units
        search(rows, self._units, self._table, codes, distances)
        return codes


@kernel()
def _scan(rows: Array, units: Floats, codes: Array, distances: Floats) -> None:
    """Compare each row with every unit, in double precision."""
    exact_row = np.empty((1, rows.shape[1]))
    for row in range(len(rows)):
        code = -1
        length = np.nan
        if copy_finite(rows, row, exact_row, 0):
            code, length = nearest(exact_row, signed(0), units, signed(0), len(units))
        codes[row] = code
        if len(distances):
            distances[row] = length
