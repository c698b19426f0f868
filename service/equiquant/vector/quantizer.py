"""Codes for rows, from one fixed codebook."""

import numpy as np

from equiquant.jit import kernel_rows
from equiquant.vector.nearest import NO_DISTANCES, search_with
from equiquant_api.codebooks import VectorCodebook, code_type, directions
from equiquant_api.errors import InvalidArgument
from equiquant_api.results import Quantized
from equiquant_api.rows import RowFormat
from equiquant_api.samples import Samples


class VectorQuantizer:
    """An immutable quantizer, which any number of threads may call at once."""

    def __init__(self, row_format: RowFormat, codebooks: tuple[VectorCodebook, ...]) -> None:
        self._row_format = row_format
        options = row_format.options
        assert options.kind == "vector"
        if [book.values.shape for book in codebooks] != [(options.units, options.dim)]:
            raise InvalidArgument(f"this map needs one codebook of {options.units} units with dim={options.dim}")
        self.options = options
        self.codebooks = tuple(codebooks)
        (book,) = codebooks
        self._search = search_with(book.values, book.penalties)
        self._code_type = code_type(len(book))

    def __call__(self, samples: Samples, distances: bool = False) -> Quantized:
        """Give each row's code, and on request its distance. A row that is not finite gets -1 and NaN."""
        rows = kernel_rows(self._row_format.check(samples))
        if self.codebooks[0].metric == "cosine":
            rows = kernel_rows(directions(rows))
        lengths = np.empty(len(rows)) if distances else NO_DISTANCES
        codes = self._search(rows, lengths).astype(self._code_type)
        return Quantized(codes, self.codebooks, lengths if distances else None)
