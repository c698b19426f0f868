"""Quantizers that need only numpy, for a client. The library's give the same codes, several times faster."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from equiquant_api.arrays import Array, Floats
from equiquant_api.codebooks import CODES_AT_ONCE, ScalarCodebook, VectorCodebook, code_type
from equiquant_api.results import Quantized
from equiquant_api.rows import RowFormat
from equiquant_api.samples import Samples

MANY_COLUMNS = 16  # From here on, one search in all columns is quicker than a call for each.


@dataclass(frozen=True)
class PlainScalarQuantizer:
    """A column whose codebook is None gets the code -1."""

    row_format: RowFormat
    codebooks: tuple[ScalarCodebook | None, ...]

    def __call__(self, samples: Samples) -> Quantized:
        values = self.row_format.check(samples)
        is_complex = self.row_format.options.complex
        if is_complex:
            values = np.stack([values.real, values.imag], axis=-1)
        by_column = values.reshape(len(values), len(self.codebooks), 2 if is_complex else 1)
        codes = np.full(by_column.shape, -1, code_type(self._most_cells))
        if len(self.codebooks) >= MANY_COLUMNS:
            rows = max(CODES_AT_ONCE // len(self.codebooks), 1)
            for first in range(0, len(values), rows):
                codes[first : first + rows] = self._bisect(by_column[first : first + rows])
        else:
            for column, book in enumerate(self.codebooks):
                if book:
                    codes[:, column] = book.quantize(by_column[:, column])
        return Quantized(codes.reshape(values.shape), self.codebooks, complex=is_complex)

    @cached_property
    def _most_cells(self) -> int:
        return max(len(book) for book in self.codebooks if book)

    @cached_property
    def _edges(self) -> Floats:
        """Each column's row holds its cells' lower edges. NaN, which no sample reaches, fills it to a power of 2."""
        edges = np.full((len(self.codebooks), 1 << (self._most_cells - 1).bit_length()), np.nan)
        for row, book in zip(edges, self.codebooks, strict=True):
            if book:
                row[0] = -np.inf
                row[1 : len(book)] = book.thresholds
        return edges

    def _bisect(self, by_column: Array) -> Array:
        """The codes of samples by row, column and part, from one binary search in all columns at once."""
        samples = by_column.astype(np.promote_types(by_column.dtype, np.float64), copy=False)
        edges = self._edges.ravel()
        step = self._edges.shape[1]
        starts = np.arange(0, len(edges), step)[:, None]
        places = np.broadcast_to(starts, samples.shape).copy()
        while step > 1:
            step //= 2
            places += step * (samples >= edges[step:].take(places))
        return np.where(samples >= edges[starts], places - starts, -1)


@dataclass(frozen=True)
class PlainVectorQuantizer:
    """A row that is not finite gets the code -1, and the distance NaN."""

    row_format: RowFormat
    codebooks: tuple[VectorCodebook, ...]

    def __call__(self, samples: Samples, distances: bool = False) -> Quantized:
        (book,) = self.codebooks
        rows = self.row_format.check(samples).reshape(-1, self.row_format.options.width)
        codes = book.quantize(rows)
        if not distances:
            return Quantized(codes, self.codebooks)
        lengths = np.hypot.reduce(book.comparable(rows) - book.decode(codes), axis=1, initial=0)
        return Quantized(codes, self.codebooks, np.where(codes < 0, np.nan, lengths))
