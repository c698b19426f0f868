"""What every kind of file looks like once it is open: columns of numbers, read in batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

from equiquant.files.output import STANDARD
from equiquant_api.arrays import Array
from equiquant_api.checks import find_columns
from equiquant_api.errors import InvalidArgument

BATCH_VALUES = 1 << 19


class Table(ABC):
    """Making one reads only the head of its file. A regular file may be read any number of times, a pipe once."""

    width: int
    names: Sequence[str] = ()
    """Empty where the file names no columns."""
    numeric: Sequence[int]
    """The columns to use when none is asked for."""
    complex = False
    rate: int | None = None
    """A recording's rows per second."""
    size: tuple[int, int] | None = None
    """An image's width and height."""
    reading = ""
    """The choices by which the same bytes could have given other rows."""
    share_read = 0.0

    def __init__(self, path: Path) -> None:
        self.path = path

    def __str__(self) -> str:
        return "standard input" if self.path == STANDARD else str(self.path)

    @property
    def is_pipe(self) -> bool:
        return self.path == STANDARD or not self.path.is_file()

    @abstractmethod
    def batches(self, columns: Sequence[int]) -> Iterator[Array]:
        """Arrays of shape (n, len(columns)), with NaN for what is missing."""

    def lessons(self, columns: Sequence[int]) -> Iterator[Array]:
        """The same rows, in the order in which a map should learn them."""
        return self.batches(columns)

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

    def _spans(self, rows: int, width: int) -> Iterator[slice]:
        step = batch_rows(width)
        for start in range(0, rows, step):
            self.share_read = min(1, (start + step) / rows)
            yield slice(start, start + step)


def batch_rows(width: int) -> int:
    return max(1, BATCH_VALUES // width)


def pick(rows: Array, columns: Sequence[int]) -> Array:
    """Copies only if some columns are left out or moved."""
    return rows if list(columns) == list(range(rows.shape[1])) else rows.take(columns, axis=1)
