"""Codes for rows, from one fixed codebook."""

import numpy as np

from equiquant.jit import kernel_rows
from equiquant.vector.cosine import comparable
from equiquant.vector.nearest import distances_to_units, search_with
from equiquant_api.codebooks import VectorCodebook, code_type
from equiquant_api.errors import InvalidArgument
from equiquant_api.results import Quantized
from equiquant_api.rows import RowFormat
from equiquant_api.samples import Samples

FLOAT_TYPES = np.dtype(np.float32), np.dtype(np.float64)


class VectorQuantizer:
    """An immutable quantizer, which any number of threads may call at once."""

    def __init__(self, row_format: RowFormat, codebooks: tuple[VectorCodebook, ...]) -> None:
        self._row_format = row_format
        options = row_format.options
        assert options.kind == "vector"
        if [book.values.shape for book in codebooks] != [(options.units, options.dim)]:
            raise InvalidArgument(f"this map needs one codebook of {options.units} units with dim={options.dim}")
        self._row_shape = (options.dim,)
        self.options = options
        self.codebooks = tuple(codebooks)
        (book,) = codebooks
        self._search = search_with(book.values, book.penalties)
        self._code_type = code_type(len(book))

    def __call__(self, samples: Samples, distances: bool = False) -> Quantized:
        """Give each row's code, and on request its distance. A row that is not finite gets -1 and NaN."""
        # Checking takes a tenth of a small call's time, and an array of the right width and type needs none.
        if type(samples) is np.ndarray and samples.shape[1:] == self._row_shape and samples.dtype in FLOAT_TYPES:
            rows = kernel_rows(samples)
        else:
            rows = kernel_rows(self._row_format.check(samples))
        (book,) = self.codebooks
        rows = comparable(rows, book.metric)
        codes = self._search(rows)
        lengths = distances_to_units(rows, book.values, codes) if distances else None
        return Quantized(codes.astype(self._code_type), self.codebooks, lengths)
