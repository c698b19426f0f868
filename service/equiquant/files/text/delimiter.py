"""Finds the mark that separates a table's cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from equiquant.files.text.body import data_like, typical_rows
from equiquant.files.text.cells import GROUPED, NUMBER, Kind, fits, is_bracketed
from equiquant.files.text.rows import Row, split_rows
from equiquant_api.errors import InvalidArgument

DELIMITERS = ",;\t|"
ONE_COLUMN = ";"  # For a single column with commas in its numbers, any other mark would do.


@dataclass
class Split:
    """The first lines of a file, cut at one delimiter."""

    delimiter: str
    rows: list[Row]
    width: int
    numbers: list[list[str]]
    """The numbers in each row of that width which has any."""

    @classmethod
    def of(cls, lines: Sequence[str], delimiter: str, first_line: int) -> Self:
        rows = list(split_rows(lines, delimiter, first_line))
        width = max((len(row.cells) for row in typical_rows(rows)), default=0)
        fitting = [row for row in rows if row.has_number and len(row.cells) == width]
        numbers = [[row.cells[column] for column in row.filled if row.kind(column) is Kind.NUMBER] for row in fitting]
        return cls(delimiter, rows, width, numbers)

    @property
    def digits(self) -> int:
        return sum(map(str.isdigit, "".join(map("".join, self.numbers))))

    @property
    def rows_of_names(self) -> int:
        return sum(len(row.filled) > 1 and not row.has_number for row in self.rows) if self.width > 1 else 0


def find_split(lines: Sequence[str], first_line: int, decimal: str | None) -> Split:
    """The right delimiter leaves the most digits in cells that are numbers."""
    text = "".join(lines)
    splits = [Split.of(lines, mark, first_line) for mark in DELIMITERS if mark == "," or mark in text]
    best = max(splits, key=lambda split: (split.digits, split.rows_of_names))
    # Failing a rival that splits the names too, lines such as 49,5 need a closer look.
    if (best.delimiter == "," or not best.rows_of_names) and _is_one_column(splits[0].rows, decimal):
        return Split.of(lines, ONE_COLUMN, first_line)
    if " " in text and _is_spaced(spaced := Split.of(lines, " ", first_line), best):
        return best if _spaces_group_digits(spaced, lines, first_line) else spaced
    return best


def _is_spaced(spaced: Split, other: Split) -> bool:
    """Dates and titles have numbers between spaces too, so spaces must do far better than any other delimiter."""
    if len(spaced.numbers) == 1 and spaced.width >= 2 * len(spaced.numbers[0]):
        return False  # One line of prose is no table.
    unspaced = [numbers for numbers in other.numbers if other.width > 1 or " " not in numbers[0]]
    if len(spaced.numbers) > 2 * len(unspaced):
        return True
    # Cut at its commas, 1,5 2,5 has numbers as well.
    is_all_numbers = all(len(numbers) == spaced.width for numbers in spaced.numbers)
    return other.delimiter == "," and is_all_numbers and spaced.digits > other.digits


def _spaces_group_digits(spaced: Split, lines: Sequence[str], first_line: int) -> bool:
    """Whether the spaces in the data lie inside numbers, as in 1 000, and not between them."""
    data = data_like(spaced.rows)
    written = [lines[row.line - first_line].strip() for row in data]
    cut = [line for line in written if " " in line]
    if not cut or not all(map(NUMBER.fullmatch, written)):
        return False
    above = [row for row in spaced.rows if row.line < data[0].line and row.filled]
    names = [cell for row in above[-1:] for cell in row.cells if not is_bracketed(cell)]
    # Two columns would be of one width, and would have no zeros in front.
    is_uneven = len({len(row.cells) for row in data}) > 1 or any(" 0" in line for line in cut)
    if is_uneven and len(names) < 2:
        return True
    if not is_uneven and (len(names) > 1 or _is_counted(data)):
        return False
    if len(names) == 1:
        return True
    raise InvalidArgument(
        f"{cut[0]!r} may be two numbers or one; "
        "give --delimiter space for two, or --delimiter , for one with spaces between thousands"
    )


def _is_counted(rows: Sequence[Row]) -> bool:
    """Whether each row starts with its number."""
    counts = [int(row.cells[0]) for row in rows if row.cells[0].isdecimal()]
    return len(counts) == len(rows) > 2 and all(after == before + 1 for before, after in pairwise(counts))


def _is_one_column(rows: Sequence[Row], decimal: str | None) -> bool:
    """Whether the commas in these rows lie inside numbers, and not between them."""
    data = data_like(rows)
    lines = [",".join(row.cells) for row in data]
    if not any("," in line for line in lines) or not all(map(NUMBER.fullmatch, lines)):
        return False
    cut = [line for line, row in zip(lines, data, strict=True) if len(row.cells) > 1]
    may_be_thousands = all(map(GROUPED["."].fullmatch, cut))
    may_be_decimals = all(fits(line, ",") for line in cut)
    above = [row for row in rows if row.line < data[0].line and row.filled]
    has_several_names = bool(above) and above[-1].extent > 1
    has_one_name = bool(above) and not above[-1].is_comment and above[-1].next_line == data[0].line

    if decimal == ",":
        return True
    if has_several_names:
        return False
    if not cut:  # The commas are all in quotes.
        return decimal is None
    # Two columns would be of one width, and would have no zeros in front.
    is_uneven = len({len(row.cells) for row in data}) > 1 or any(re.search(r",0\d", line) for line in cut)
    if decimal == ".":
        return may_be_thousands and (has_one_name or is_uneven)
    if may_be_decimals and has_one_name:
        return True
    if not may_be_decimals and not (may_be_thousands and has_one_name):
        return may_be_thousands and len(cut) < len(lines)
    if not may_be_decimals and is_uneven:
        return True
    raise InvalidArgument(_two_or_one(cut[0], may_be_decimals, may_be_thousands))


def _two_or_one(line: str, may_be_decimals: bool, may_be_thousands: bool) -> str:
    remedies = ["--delimiter , for two"]
    if may_be_decimals:
        remedies.append("--decimal , for one with a decimal comma")
    if may_be_thousands:
        remedies.append(f"--delimiter '{ONE_COLUMN}' --decimal . for one with commas between thousands")
    return f"{line!r} may be two numbers or one; give {', or '.join(remedies)}"
