"""What every kind of file looks like once it is open: columns of numbers, read in batches."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from equiquant.files.dialect import Dialect, TimeFormat
from equiquant.files.output import STANDARD
from equiquant_api.arrays import Array
from equiquant_api.checks import find_columns, loosely, some_of
from equiquant_api.errors import InvalidArgument

BATCH_VALUES = 1 << 19  # 4 MiB of doubles: enough that Python's share of the work is small.


@dataclass(frozen=True)
class Request:
    """The arguments of `open_table`."""

    path: Path
    dialect: Dialect
    expected: Sequence[str]
    notify: Callable[[str], None]


class Table(ABC):
    """Making one reads only the head of its file. A regular file may be read any number of times, a pipe once."""

    options: ClassVar[Sequence[str]] = ()
    """The fields of a `Dialect` that apply to this format."""

    width: int
    names: Sequence[str] = ()
    """Empty where the file names no columns."""
    complex = False
    rate: float | None = None
    """A recording's rows per second, in the columns of `numeric`."""
    size: tuple[int, int] | None = None
    """An image's width and height."""
    reading = ""
    """The choices by which the same bytes could have given other rows."""
    share_read = 0.0
    time_column: int | None = None
    """The column that `read_times` has chosen."""
    time_format: TimeFormat = "unix"

    def __init__(self, request: Request) -> None:
        self.request = request
        self.path = request.path
        self.sources = [request.path]
        """The files that the rows come from."""
        self.left_out: dict[int, str] = {}
        """For each column that is not used unless it is asked for, the reason in a few words."""
        self._notified: set[str] = set()

    def __str__(self) -> str:
        return "standard input" if self.path == STANDARD else str(self.path)

    @cached_property
    def numeric(self) -> list[int]:
        """The columns to use when none is asked for."""
        return [column for column in range(self.width) if column not in self.left_out]

    @property
    def is_pipe(self) -> bool:
        return self.path == STANDARD or not (self.path.is_file() or self.path.is_dir())

    @abstractmethod
    def batches(self, columns: Sequence[int]) -> Iterator[Array]:
        """Arrays of shape (n, len(columns)), with NaN for what is missing."""

    def lessons(self, columns: Sequence[int]) -> Iterator[Array]:
        """The same rows, in the order in which a map should learn them."""
        return self.batches(columns)

    def read_times(self, column: int, time_format: TimeFormat | None = None) -> None:
        """From now on, give this column's dates as Unix seconds. A format that is not given is found from the file."""
        from equiquant.files.dates import UnreadableTime, find_format

        texts = self._time_texts(column)
        try:
            self.time_format = time_format or ("unix" if texts is None else find_format(texts))
        except UnreadableTime as error:
            raise self.fault(f"column {self.label(column)!r}: {error}") from None
        if texts is None and self.time_format != "unix":
            raise self.fault(f"the times in column {self.label(column)!r} are not text; leave --time-format out")
        self.time_column = column
        self.reading += f" {self.time_format}"

    def rate_of(self, columns: Sequence[int]) -> float | None:
        """The rows per second of these columns. It differs from `rate` only in a file with several rates."""
        return self.rate

    def label(self, column: int) -> str:
        return (self.names[column] if self.names else "") or str(column)

    def find(self, column: str) -> int:
        """The position of a column that is given by its name or, failing that, by its position."""
        if column.isdecimal() and column not in self.names and int(column) < self.width:
            return int(column)
        if not self.names:
            raise self.fault(f"no column {column!r}; its columns have no names, only numbers 0 to {self.width - 1}")
        try:
            return find_columns([column], self.names)[0]
        except InvalidArgument as error:
            raise self.fault(f"{error}; choose with --column") from None

    def fault(self, cause: str) -> InvalidArgument:
        return InvalidArgument(f"{self}: {cause}")

    def notify(self, message: str) -> None:
        """Tell the user, once, though the file may be read several times."""
        if message not in self._notified:
            self._notified.add(message)
            self.request.notify(f"{self}: {message}")

    def _time_texts(self, column: int) -> Iterator[Sequence[str]] | None:
        """A column's cells in batches, as they are written; or None where their type leaves no doubt of the time."""
        return None

    def _spans(self, rows: int, width: int) -> Iterator[slice]:
        """Cuts this many rows into batches, and keeps `share_read` up."""
        step = batch_rows(width)
        for start in range(0, rows, step):
            stop = min(start + step, rows)
            self.share_read = stop / rows
            yield slice(start, stop)

    def _asked_sheet(self, names: Sequence[str]) -> int | None:
        """The position of the sheet that the dialect gives by name or number, if it gives one."""
        asked = self.request.dialect.sheet
        if asked is None:
            return None
        for position, name in enumerate(names):
            if loosely(name) == loosely(asked):
                return position
        if asked.isdecimal() and 1 <= int(asked) <= len(names):
            return int(asked) - 1
        raise self.fault(f"--sheet {asked} is not among: {some_of(names)}")


def batch_rows(width: int) -> int:
    return max(1, BATCH_VALUES // width)


def pick(rows: Array, columns: Sequence[int]) -> Array:
    """Copies only if some columns are left out or moved."""
    return rows if list(columns) == list(range(rows.shape[1])) else rows.take(columns, axis=1)


def distinct_names(names: Sequence[str], used: Sequence[int]) -> list[str]:
    """Where columns that are used share a name, each has its position added."""
    uses = Counter(names[column] for column in used)
    return [f"{name} ({column})" if name and uses[name] > 1 else name for column, name in enumerate(names)]
