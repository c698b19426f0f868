"""The columns of a file that say how much each row counts: its weight, and its time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from equiquant.cli.display import say
from equiquant.files.dialect import TimeFormat
from equiquant.files.table import Table
from equiquant_api.arrays import Array, Floats
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import Options
from equiquant_api.weighing import InvalidRow, batch_time, batch_weights


class Lesson(NamedTuple):
    values: Array
    times: Floats | None
    weights: Floats | None


@dataclass(frozen=True)
class Weighing:
    """The positions of those columns in one file. They are read after the map's own, in this order."""

    time_column: int | None = None
    weight_column: int | None = None

    @classmethod
    def of(cls, table: Table, time: str | None, time_format: TimeFormat | None, weight: str | None) -> "Weighing":
        """Find the columns that the user named, and set the table up to read them apart from its values."""
        if time_format and time is None:
            raise InvalidArgument("--time-format says how --time-column is written; give that too")
        found = cls(*(None if name is None else table.find(name) for name in (time, weight)))
        if not found.columns:
            return found
        if table.complex:
            raise table.fault("its values are complex, so no column can hold times or weights")
        table.numeric = [column for column in table.numeric if column not in found.columns]
        table.reading += f" {found.time_column} {found.weight_column}"
        if found.time_column is not None:
            table.read_times(found.time_column, time_format)
        return found

    @property
    def columns(self) -> list[int]:
        return [column for column in (self.time_column, self.weight_column) if column is not None]

    def check(self, table: Table, values: Sequence[int], options: Options) -> None:
        """Refuse what the map could not honour, and say so if it would miss the file's times."""
        if len({*values, *self.columns}) < len(values) + len(self.columns):
            raise table.fault("a column can hold only one of values, times and weights")
        if self.weight_column is not None:
            batch_weights(options, [], [], 0)
        keeps_clock = options.kind == "scalar" and options.half_life_seconds
        if self.time_column is not None and not keeps_clock:
            raise InvalidArgument("--time-column needs a map that fades by time; make one with --half-life-seconds")
        if self.time_column is None and keeps_clock and not table.is_pipe:
            say(f"{table}: all its rows count as new, so none fades; give --time-column to go by their own times.")

    def describe(self, table: Table) -> str:
        roles = {"times": self.time_column, "weights": self.weight_column}
        return "".join(f"; {role} from {table.label(at)}" for role, at in roles.items() if at is not None)

    def split(self, table: Table, options: Options, rows: Array, rows_before: int) -> Lesson:
        """Part a batch into the map's values and the rest. A wrong time or weight is named by its row in the file."""
        if not self.columns:
            return Lesson(rows, None, None)
        width = rows.shape[1] - len(self.columns)
        times = None if self.time_column is None else np.asarray(rows[:, width], np.float64)
        weights = None if self.weight_column is None else np.asarray(rows[:, -1], np.float64)
        try:
            batch_time(options, times, len(rows))
            batch_weights(options, rows, weights, len(rows))
        except InvalidRow as error:
            raise table.fault(f"row {rows_before + error.row + 1:,} of the data: {error.cause}; mend it") from None
        return Lesson(rows[:, :width], times, weights)
