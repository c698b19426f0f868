"""NumPy's array files: (n,), (n, columns), or records with named fields."""

from collections.abc import Iterator, Sequence

import numpy as np

from equiquant.files.table import Request, Table, pick
from equiquant_api.arrays import Array

NUMERIC_KINDS = "fiubc"  # Floats, signed and unsigned integers, booleans and complex numbers.


class Npy(Table):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        array = self._map()
        self._rows = len(array) if array.size else 0
        self.names = array.dtype.names or ()
        self.width = len(self.names) or array.shape[1]
        types = [array.dtype[name] for name in self.names] or [array.dtype] * self.width
        self.left_out = {column: dtype.name for column, dtype in enumerate(types) if dtype.kind not in NUMERIC_KINDS}
        self.complex = any(dtype.kind == "c" for dtype in types)

    def batches(self, columns: Sequence[int]) -> Iterator[Array]:
        for column in columns:
            if column in self.left_out:
                raise self.fault(f"column {self.label(column)!r} does not hold numbers")
        for span in self._spans(self._rows, self.width):
            rows = self._map()[span]  # Mapped anew for each batch, so that the pages of the last are let go.
            yield np.hstack([rows[self.names[column]] for column in columns]) if self.names else pick(rows, columns)

    def _map(self) -> Array:
        try:
            array = np.asarray(np.lib.format.open_memmap(self.path, "r"))
        except ValueError as error:
            raise self.fault(f"not a whole NPY file of numbers ({error})") from None
        most_axes = 1 if array.dtype.names else 2
        if not 1 <= array.ndim <= most_axes:
            raise self.fault(f"its shape is {array.shape}; save it as (rows,) or (rows, columns)")
        return array[:, None] if array.ndim == 1 else array
