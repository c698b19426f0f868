"""Quantizes samples with a fixed codebook for each column."""

from collections.abc import Sequence

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.blocks import blocks, drain_tile, fill_tile, new_tile
from equiquant.searchsorted import WITHOUT_TIES, search
from equiquant.simd.inlining import inlined
from equiquant_api.arrays import Array, Floats
from equiquant_api.codebooks import ScalarCodebook, code_type
from equiquant_api.errors import InvalidArgument
from equiquant_api.results import Quantized
from equiquant_api.rows import RowFormat
from equiquant_api.samples import Samples

NO_THRESHOLDS = np.empty(0)


class ScalarQuantizer:
    """A function from samples to their codes. It never changes, and any thread may call it.

    A column whose codebook is None gets the code -1.
    """

    def __init__(self, row_format: RowFormat, codebooks: Sequence[ScalarCodebook | None]) -> None:
        self.options = row_format.options
        self.codebooks = tuple(codebooks)
        width = self.options.width
        if len(codebooks) != width:
            raise InvalidArgument(f"a map of {width} columns needs as many codebooks, got {len(codebooks)}")
        cells = [0 if book is None else len(book.thresholds) + 1 for book in codebooks]
        self._row_format = row_format
        self._cells = np.array(cells)
        self._code_type = code_type(max(cells))
        self._thresholds = np.concatenate([NO_THRESHOLDS if book is None else book.thresholds for book in codebooks])

    def __call__(self, samples: Samples) -> Quantized:
        checked = self._row_format.check(samples)
        is_complex = self.options.complex
        parts = 2 if is_complex else 1
        codes = np.empty((len(checked), parts * len(self._cells)), self._code_type)
        for start, rows in blocks(checked):
            found = codes[start : start + len(rows)]
            if is_complex and len(self._cells) == 1:  # Both parts have one codebook, so they need no transposing.
                rows, found = rows.reshape(-1, 1), found.reshape(-1, 1)
            _quantize(self._thresholds, self._cells, rows, found)
        shape = (*checked.shape, parts) if is_complex else checked.shape
        return Quantized(codes.reshape(shape), self.codebooks, None, is_complex)


@kernel()
def _quantize(thresholds: Floats, cells: Array, rows: Array, codes: Array) -> None:
    """Fill `codes`, which has the shape of `rows`. Column c has `cells[c]` cells, and the next run of thresholds."""
    width = rows.shape[1]
    parts = width // len(cells)
    tile = new_tile(rows)
    tile_codes = np.empty(tile.shape, codes.dtype)
    places = np.empty(len(rows), np.uint32)
    start = end = 0
    for first in range(0, width, len(tile)):
        for c in range(fill_tile(tile, rows, first, np.False_)):
            column, part = divmod(first + c, parts)
            if part == 0:
                start = end
                end += max(cells[column] - 1, 0)
            x = tile[c, : len(rows)]
            search(thresholds[start:end], x, places, WITHOUT_TIES)
            found = codes.reshape(-1) if width == 1 else tile_codes[c]  # A lone column needs no transposing.
            _write_codes(x, places, found, cells[column] > 0)
        if width > 1:
            drain_tile(tile_codes, codes, first)


@inlined
def _write_codes(x: Floats, places: Array, codes: Array, has_codebook: bool) -> None:
    """NaN is rare, so it is looked for first. With AVX2, one loop over all three types would be far slower."""
    has_nan = False
    for i in range(len(x)):
        has_nan |= x[i] != x[i]
    for i in range(len(x)):
        codes[i] = places[i]
    if has_nan or not has_codebook:
        for i in range(len(x)):
            no_code = (x[i] != x[i]) | (not has_codebook)
            codes[i] |= -no_code  # All bits set make -1, without a branch.
