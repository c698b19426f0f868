"""Chooses the quickest way to search a batch. All ways give the same codes."""

import platform
from functools import cached_property
from typing import Any, Literal

import numpy as np

from equiquant.jit import kernel, kernel_rows
from equiquant.simd.inlining import signed
from equiquant.simd.lanes import LANES
from equiquant.vector.nearest.across_axes import padded_terms, search_across_axes
from equiquant.vector.nearest.across_rows import search_across_rows
from equiquant.vector.nearest.across_units import search_across_units
from equiquant.vector.nearest.exact import copy_finite, nearest
from equiquant.vector.nearest.rounding import round_units
from equiquant.vector.nearest.scores import ScoreTable, score_table
from equiquant_api.arrays import Array, Floats

VALUES_AT_ONCE = 2**16  # Rows that must be widened are copied 512 KiB at a time, which stays in the cache.
TABLE_COST_IN_ROWS = 6  # Building a score table takes as long as a plain scan of this many rows.
MANY_ROWS = LANES // 2  # With fewer, too many lanes would idle in the search across rows.
MOST_FAILURES = 3  # Once the search in 16 bits has given up on this many batches in a row, the units are to blame.
CHEAP_INTEGERS = platform.machine().lower() in ("x86_64", "amd64")  # Elsewhere, 16 bits only save memory.


def quickest_way(units: int, dim: int) -> Literal["rows", "units", "axes"]:
    """What the lanes should hold, for many rows.

    The sizes are those at which one way overtook another, with AVX-512 and with AVX2.
    """
    if dim >= max(200, 120 * units):
        return "axes"
    if units < 3 * LANES // 4:  # Too many lanes would hold no unit.
        # Summing across lanes, once for each unit, must cost less than transposing the row.
        return "axes" if dim >= max(200, 32 * units) else "rows"
    # The cheaper products of 16 bits must repay the rounding of each row.
    return "units" if CHEAP_INTEGERS and dim >= 64 else "rows"


class Search:
    """Finds the nearest of fixed units, which are given as a read-only float64 array."""

    def __init__(self, units: Floats) -> None:
        self._units = units
        self._rows_scanned = 0
        self._scored: ScoredSearch | None = None

    def __call__(self, rows: Array) -> Array:
        """Give the nearest unit to each of these read-only rows of float32 or float64, as int32.

        The first unit wins a tie, and a row that is not finite gets -1.
        """
        codes = np.empty(len(rows), np.int32)
        if self._scored is None:
            self._rows_scanned += len(rows)
            if self._rows_scanned <= TABLE_COST_IN_ROWS:
                _scan(rows, self._units, codes)
                return codes
            self._scored = ScoredSearch(self._units)
        self._scored.fill(rows, codes)
        return codes


class ScoredSearch:
    """Searches by scores. Its tables are kept as plain tuples, since a kernel takes 0.6 µs to recognise a named one."""

    def __init__(self, units: Floats) -> None:
        measure, table = score_table(units)
        self._units = units
        self._table: tuple[Any, ...] = tuple(table)
        self._inverse_scale = measure.inverse_scale
        self._origins: dict[object, Array] = {measure.origin.dtype: measure.origin}
        if measure.fits_single:
            self._origins[np.dtype(np.float32)] = measure.origin.astype(np.float32)
        self._way = quickest_way(table.units, units.shape[1])
        self._failures = 0

    @cached_property
    def _rounded(self) -> tuple[Any, ...]:
        return tuple(round_units(ScoreTable(*self._table)))

    @cached_property
    def _padded(self) -> Array:
        return padded_terms(ScoreTable(*self._table))

    def fill(self, rows: Array, codes: Array) -> None:
        origin = self._origins.get(rows.dtype)
        if origin is None:
            self._fill_widened(rows, codes)
        elif self._way == "axes":
            search_across_axes(rows, self._units, origin, self._inverse_scale, self._table, self._padded, codes)
        elif self._way == "rows" and len(rows) >= MANY_ROWS:
            search_across_rows(rows, self._units, origin, self._inverse_scale, self._table, codes)
        else:
            done = search_across_units(
                rows, self._units, origin, self._inverse_scale, self._table, self._rounded, codes
            )
            if done < len(rows):
                search_across_rows(rows[done:], self._units, origin, self._inverse_scale, self._table, codes[done:])
            self._failures = self._failures + 1 if done < len(rows) else 0
            if self._failures >= MOST_FAILURES:
                self._way = "rows"

    def _fill_widened(self, rows: Array, codes: Array) -> None:
        step = VALUES_AT_ONCE // rows.shape[1]
        for start in range(0, len(rows), step):
            widened = kernel_rows(rows[start : start + step].astype(np.float64))
            self.fill(widened, codes[start : start + step])


@kernel()
def _scan(rows: Array, units: Floats, codes: Array) -> None:
    """Compare each row with every unit, in double precision."""
    exact_row = np.empty((1, rows.shape[1]))
    for row in range(len(rows)):
        codes[row] = -1
        if copy_finite(rows, row, exact_row, signed(0)):
            codes[row], _ = nearest(exact_row, signed(0), units, signed(0), len(units))
