"""The nearest unit to each row of a batch: screened in single precision, with close calls settled exactly."""

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import signed
from equiquant.vector.nearest.across_rows import search_rows
from equiquant.vector.nearest.across_units import search_units
from equiquant.vector.nearest.exact import copy_finite, nearest
from equiquant.vector.nearest.scores import build_screen
from equiquant_api.arrays import Array, Floats

NO_DISTANCES = np.empty(0)
SCANS_PER_SCREEN = 6  # What building a screen costs.
MANY_ROWS, WIDE = 24, 200


class Search:
    """Finds nearest units. It builds its screen once the rows that it has been given would have paid for one."""

    def __init__(self, units: Floats) -> None:
        self._units, self._scanned = units, 0
        self._screen: tuple[Array, Floats] | None = None

    def __call__(self, rows: Array, distances: Floats = NO_DISTANCES) -> Array:
        """The int32 codes. Also fills in `distances`, unless it is empty. A row that is not finite gets -1 and NaN."""
        count, dim = rows.shape
        codes = np.empty(count, np.int32)
        if self._screen is None:
            self._scanned += count
            if self._scanned <= SCANS_PER_SCREEN:
                _scan(rows, self._units, codes, distances)
                return codes
            self._screen = build_screen(self._units)
        search = search_rows if count >= MANY_ROWS and dim < WIDE else search_units
        search(rows, self._units, *self._screen, codes, distances)
        return codes


@kernel()
def _scan(rows: Array, units: Floats, codes: Array, distances: Floats) -> None:
    point = np.empty((1, rows.shape[1]))
    for row in range(len(rows)):
        code, length = -1, np.nan
        if copy_finite(rows, row, point, 0):
            code, length = nearest(point, signed(0), units, signed(0), len(units))
        codes[row] = code
        if len(distances):
            distances[row] = length
