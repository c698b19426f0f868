"""Quantizes samples with a fixed codebook for each column."""

from collections.abc import Sequence

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.blocks import blocks, fill_tile, new_tile
from equiquant.scalar.searchsorted import search
from equiquant_api.arrays import Array, Floats
from equiquant_api.codebooks import ScalarCodebook, code_type
from equiquant_api.errors import InvalidArgument
from equiquant_api.results import Quantized
from equiquant_api.rows import RowFormat
from equiquant_api.samples import Samples

NO_THRESHOLDS = np.empty(0)


class ScalarQuantizer:
    """Immutable, and safe to call from any thread. A column whose codebook is None gets the code -1."""

    def __init__(self, row_format: RowFormat, codebooks: Sequence[ScalarCodebook | None]) -> None:
        self._row_format = row_format
        options = row_format.options
        if len(codebooks) != options.width:
            raise InvalidArgument(f"a map of {options.width} columns needs as many codebooks, got {len(codebooks)}")
        self.options, self.codebooks = options, tuple(codebooks)
        cells = [0 if book is None else len(book.thresholds) + 1 for book in codebooks]
        self._cells, self._code_type = np.array(cells), code_type(max(cells))
        self._thresholds = np.concatenate([NO_THRESHOLDS if book is None else book.thresholds for book in codebooks])

    def __call__(self, samples: Samples) -> Quantized:
        checked = self._row_format.check(samples)
        codes = np.empty((len(checked), self.options.width * (1 + self.options.complex)), self._code_type)
        for start, rows in blocks(checked):
            _quantize(self._thresholds, self._cells, rows, codes[start : start + len(rows)])
        shape = (*checked.shape, 2) if self.options.complex else checked.shape
        return Quantized(codes.reshape(shape), self.codebooks, None, self.options.complex)


@kernel()
def _quantize(thresholds: Floats, cells: Array, rows: Array, codes: Array) -> None:
    parts, start = rows.shape[1] // len(cells), 0
    size = len(rows) * parts
    tile = new_tile(rows, parts)
    ranks, found = np.empty(size, np.uint32), np.empty(tile.shape, codes.dtype)
    for first in range(0, len(cells), len(tile)):
        count = fill_tile(tile, rows, first, parts)
        for c in range(count):
            x, ready = tile[c, :size], cells[first + c] > 0
            end = start + cells[first + c] - ready
            search(thresholds[start:end], x, ranks, False)
            start, column = end, codes.reshape(-1) if len(cells) == 1 else found[c]
            for i in range(size):
                column[i] = ranks[i] | -((x[i] != x[i]) | (not ready))
        if len(cells) > 1:
            for part in range(parts):
                for i in range(len(rows)):
                    for c in range(count):
                        codes[i, np.uint64((first + c) * parts + part)] = found[c, np.uint64(i * parts + part)]
