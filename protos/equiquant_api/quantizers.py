"""Quantizers that need only numpy, for a client. The library's give the same codes, several times faster."""

from dataclasses import dataclass

import numpy as np

from equiquant_api.codebooks import ScalarCodebook, VectorCodebook, code_type
from equiquant_api.results import Quantized
from equiquant_api.rows import RowFormat
from equiquant_api.samples import Samples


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
        most_cells = max(len(book) for book in self.codebooks if book)
        codes = np.full(by_column.shape, -1, code_type(most_cells))
        for column, book in enumerate(self.codebooks):
            if book:
                codes[:, column] = book.quantize(by_column[:, column])
        return Quantized(codes.reshape(values.shape), self.codebooks, complex=is_complex)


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
