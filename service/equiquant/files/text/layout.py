"""How a text file is laid out, as its first lines tell."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from equiquant.files.dialect import Dialect
from equiquant.files.table import distinct_names
from equiquant.files.text.body import Body
from equiquant.files.text.cells import Kind, fits
from equiquant.files.text.delimiter import Split, find_split
from equiquant.files.text.head import Head
from equiquant.files.text.heading import Heading, find_heading
from equiquant.files.text.rows import Row, column_kind
from equiquant_api.errors import InvalidArgument

SETTINGS = "settings beside the data"
ROW_INDEX = "row numbers"
UNNAMED_INDEX = "no name, so taken for an index"
EMPTY_SO_FAR = "empty in the first lines"


@dataclass(frozen=True)
class Layout:
    delimiter: str
    decimal: str
    is_decimal_known: bool
    """False if no number has shown the mark, so that a later 1,234 could be either reading."""
    body: Body
    heading: Heading
    above: Sequence[Row]
    """The rows above the data, which come again where files were joined."""
    width: int
    """The most cells that a row may fill."""
    names: Sequence[str]
    left_out: dict[int, str]
    """Why each column that does not hold numbers is left out."""

    @property
    def numeric(self) -> list[int]:
        return [column for column in range(self.width) if column not in self.left_out]


def find_layout(lines: Sequence[str], dialect: Dialect, expected: Sequence[str]) -> Layout | None:
    """None if the lines hold no numbers. What `dialect` states is taken as given, and what is ambiguous is refused."""
    first_line = dialect.header_line or dialect.data_line or 1
    lines = lines[first_line - 1 :]
    if dialect.delimiter:
        split = Split.of(lines, dialect.delimiter, first_line)
    else:
        split = find_split(lines, first_line, dialect.decimal)
    if not split.numbers:
        return None

    body = Body(split.rows)
    heading = find_heading(Head(split.rows, body, split.delimiter), dialect, expected)
    above = [row for row in split.rows if row.line < heading.data_line and row.filled]
    repeats = {tuple(row.cells) for row in above if not body.is_sound(row)}
    below = [row for row in split.rows if row.line >= heading.data_line and not row.is_comment]
    data = [row for row in below if tuple(row.cells) not in repeats]
    beside_settings = [row.extent for row in data if any(map(row.cell, body.settings))]
    width = max([body.width, heading.names.extent if heading.names else 0, *beside_settings])
    left_out = {column: why for column in range(width) if (why := _why_left_out(column, data, body, heading.names))}
    numeric = [column for column in range(width) if column not in left_out]

    numbers = [row.cells[column] for row in data for column in numeric if row.kind(column) is Kind.NUMBER]
    shown = dialect.decimal or _shown_decimal(numbers)
    return Layout(
        delimiter=split.delimiter,
        decimal=shown or _customary_decimal(numbers, split),
        is_decimal_known=bool(shown),
        body=body,
        heading=heading,
        above=above,
        width=width,
        names=distinct_names(_names(heading.names, width), numeric) if heading.names else [],
        left_out=left_out,
    )


def _why_left_out(column: int, data: Sequence[Row], body: Body, names: Row | None) -> str | None:
    kind = column_kind(data, column)
    if column in body.settings:
        is_named = names is not None and names.kind(column) is Kind.WORD
        is_all_numbers = all(row.kind(column) in (Kind.NUMBER, Kind.EMPTY) for row in data)
        if not (is_named and is_all_numbers):
            return SETTINGS
    if kind is Kind.EMPTY:
        return EMPTY_SO_FAR
    if kind is Kind.WORD:
        example = next(row.cells[column] for row in data if row.kind(column) is Kind.WORD)
        return f"text such as {example[:20]!r}"
    if kind is Kind.STAMP:
        return Kind.STAMP.value
    if column or not names or names.cell(0):
        return None
    # Beside named columns, a first one without a name is the row index that pandas and R write.
    is_whole = all(row.cell(0).isdecimal() for row in data if row.kind(0) is Kind.NUMBER)
    return ROW_INDEX if is_whole else UNNAMED_INDEX


def _names(row: Row, width: int) -> list[str]:
    names = list(map(row.cell, range(width)))
    names[0] = re.sub(r"^#(?=\w)", "", names[0])
    return names


def _shown_decimal(numbers: Sequence[str]) -> str | None:
    """The mark that more numbers need. 1.5 and 1,234.5 need a point, while 1,234 and 12 need neither."""
    need_point = sum(not fits(number, ",") for number in numbers)
    need_comma = sum(not fits(number, ".") for number in numbers)
    if need_point == need_comma == 0:
        return None
    return "." if need_point >= need_comma else ","


def _customary_decimal(numbers: Sequence[str], split: Split) -> str:
    """Semicolons go with decimal commas, and other delimiters with points. The other mark, as in 1,234, is unclear."""
    has_commas = any("," in number for number in numbers)
    customary, other = (",", ".") if split.delimiter == ";" and (split.width > 1 or not has_commas) else (".", ",")
    if unclear := next((number for number in numbers if other in number), None):
        raise InvalidArgument(decimals_or_thousands(unclear, other))
    return customary


def decimals_or_thousands(number: str, mark: str) -> str:
    other = "." if mark == "," else ","
    return (
        f"the {mark!r} in {number} may mark decimals or thousands; "
        f"give --decimal {mark} for decimals, or --decimal {other} for thousands"
    )
