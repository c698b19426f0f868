"""The rows that a map takes: how wide they are, and which of a table's columns goes where."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Self

import numpy as np

from equiquant_api.arrays import Array
from equiquant_api.checks import find_columns, loosely, some_of
from equiquant_api.data_frames import DataFrame, is_data_frame
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import Options
from equiquant_api.samples import Rows, Samples, as_table


@dataclass(frozen=True)
class RowFormat:
    """Checks samples for one map, and puts their columns in the map's order.

    Names that were given as an option are required of every table. A map without them remembers those of the first
    table that it learns, which are less strict: a table with wholly other names goes by position, as an array does.
    """

    options: Options
    remembered_names: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The columns' names, given or remembered. Empty if there are none."""
        return self.options.names or self.remembered_names

    def check(self, samples: Samples) -> Array:
        """The samples in shape (n, width), or (n,) where the width is 1 and they came that way."""
        return self._as_table(samples) if type(samples) is np.ndarray else self.read(samples).values

    def read(self, samples: Samples) -> Rows:
        """`check`, with the names that a map which has none could remember."""
        if isinstance(samples, Rows):
            return self._read_rows(samples)
        if is_data_frame(samples):
            return self._read_data_frame(DataFrame(samples))
        return Rows(self._as_table(samples))

    def remembering(self, rows: Rows) -> Self:
        """The format of a map that has learned these rows."""
        if rows.names and len(rows.values) and not self.names:
            return replace(self, remembered_names=rows.names)
        return self

    def places_in(self, names: Sequence[str]) -> list[int]:
        """For each of the map's columns, its position among columns of these names."""
        if tuple(names) == self.names:
            return list(range(len(names)))
        if self.options.names:
            return find_columns(self.names, names)
        present = set(map(loosely, names))
        missing = [name for name in self.names if loosely(name) not in present]
        if len(missing) == len(self.names):
            return list(range(len(names)))
        if missing:
            raise InvalidArgument(
                f"the map has learned the columns {some_of(self.names)}, and these lack {some_of(missing)}; "
                "rename them, or pass an array to go by position"
            )
        return find_columns(self.names, names)

    def column_index(self, column: int | str) -> int:
        """The position of a column that is given by name or by position."""
        if isinstance(column, str) and self.names:
            return find_columns([column], self.names)[0]
        if isinstance(column, Integral) and 0 <= int(column) < self.options.width:
            return int(column)
        raise InvalidArgument(f"no column {column!r:.80}: this map's are numbered 0 to {self.options.width - 1}")

    def _read_data_frame(self, frame: DataFrame) -> Rows:
        names = frame.names
        if frame.is_numbered and not self.options.names:
            return Rows(self._as_table(frame.take(range(len(names)), self.options.complex)))
        places = self.places_in(names)
        values = self._as_table(frame.take(places, self.options.complex))
        return Rows(values, tuple(names[place] for place in places))

    def _read_rows(self, rows: Rows) -> Rows:
        values = self._as_table(rows.values)
        if not rows.names:
            return Rows(values)
        if len(rows.names) != self.options.width:
            raise InvalidArgument(f"samples of {self.options.width} columns cannot have {len(rows.names)} names")
        places = self.places_in(rows.names)
        if places == sorted(places):
            return Rows(values, rows.names)
        return Rows(values[:, places], tuple(rows.names[place] for place in places))

    def _as_table(self, samples: Samples) -> Array:
        options = self.options
        if options.kind == "scalar":
            return as_table(samples, options.columns, "columns", complex=options.complex)
        return as_table(samples, options.dim, "dim")
