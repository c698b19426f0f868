"""Reads the columns of a dict, a record array, or a pandas, Polars or Arrow table, without importing those."""

from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from equiquant_api.arrays import Array
from equiquant_api.errors import InvalidArgument
from equiquant_api.limits import MAX_COLUMN_NAME
from equiquant_api.samples import as_numbers


def is_data_frame(samples: object) -> bool:
    if isinstance(samples, np.ndarray):
        return samples.dtype.names is not None
    return isinstance(samples, Mapping) or hasattr(type(samples), "columns")


class DataFrame:
    """Labelled columns of any types. Only those that are taken need to be numbers."""

    def __init__(self, table: Any) -> None:
        self._table = table
        if isinstance(table, Mapping):
            self._labels = list(table)
        elif isinstance(table, np.ndarray):
            self._labels = list(table.dtype.names or ())
        elif not hasattr(type(table), "__len__"):
            raise InvalidArgument(f"a {type(table).__name__} holds no rows yet; collect it first")
        else:
            self._labels = list(table.column_names if hasattr(table, "column_names") else table.columns)

    @property
    def names(self) -> tuple[str, ...]:
        """The labels as text, cut to the length that a map can keep."""
        return tuple(str(label)[:MAX_COLUMN_NAME] for label in self._labels)

    @property
    def is_numbered(self) -> bool:
        """Whether the labels are mere numbers, as in a frame that was made from an array."""
        return all(isinstance(label, Number) for label in self._labels)

    def take(self, places: Sequence[int], complex: bool) -> Array:
        """The columns at these positions, in shape (rows, places)."""
        if self._is_one_block():
            block = as_numbers(self._table, f"column {self._labels[0]!r}", complex=complex)
            return block if list(places) == list(range(block.shape[1])) else block[:, places]
        columns = [
            as_numbers(self._column(place), f"column {self._labels[place]!r}", complex=complex) for place in places
        ]
        shapes = {column.shape for column in columns}
        if len(shapes) != 1 or columns[0].ndim != 1:
            raise InvalidArgument(f"columns must be sequences of one length, got shapes {sorted(shapes)}")
        return np.stack(columns, axis=1)

    def _is_one_block(self) -> bool:
        """Whether this is a pandas frame of one numeric dtype, which gives its array with no work for each column."""
        dtypes = set(self._table.dtypes) if hasattr(self._table, "iloc") else set()
        return len(dtypes) == 1 and all(isinstance(dtype, np.dtype) and dtype.kind in "fiubc" for dtype in dtypes)

    def _column(self, place: int) -> Any:
        """By position in pandas and Arrow, where two columns may share a label."""
        if hasattr(self._table, "iloc"):
            return self._table.iloc[:, place]
        if hasattr(self._table, "column_names"):
            return self._table[place]
        return self._table[self._labels[place]]
