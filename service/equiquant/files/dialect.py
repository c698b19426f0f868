"""What a user may say of a file, so that it need not be found from the file."""

from dataclasses import dataclass
from typing import Literal

from equiquant_api.errors import InvalidArgument

TimeFormat = Literal["ymd", "dmy", "mdy", "unix", "excel"]
"""The order of a date's year, month and day; or seconds from 1970; or a spreadsheet's count of days."""


@dataclass(frozen=True)
class Dialect:
    """How a table is written. A field that is None is found from the file."""

    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    header_line: int | None = None
    """The line with the columns' names, counted from 1."""
    data_line: int | None = None
    """The first line of data. Given alone, it means that the columns have no names."""
    sheet: str | None = None
    """A workbook's sheet or an FCS file's data set: its name, or its number from 1."""

    def __post_init__(self) -> None:
        if self.header_line and self.data_line and self.data_line <= self.header_line:
            raise InvalidArgument("--data-line must come after --header-line")
