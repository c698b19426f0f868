"""Finds the names of the columns and the first line of data, among titles, settings and units.

A row that might be data is left in, where it is read or is an error. The few exceptions are `doubtful`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

import numpy as np

from equiquant.files.dialect import Dialect
from equiquant.files.text.cells import Kind, is_fault, to_number
from equiquant.files.text.head import Head
from equiquant.files.text.names import clear_names, likeliest_names, named_as
from equiquant.files.text.rows import Row
from equiquant.files.text.settings import ends_in_settings, first_sound, like_data_above
from equiquant_api.arrays import Floats
from equiquant_api.errors import InvalidArgument

YEARS = range(1900, 2101)
FEWEST_STEPS = 3  # Fewer steps than these are often even by chance.
EVEN_STEPS = 1.1  # The longest step over the shortest. A spectrometer's wavelengths are rounded, and drift a little.


@dataclass(frozen=True)
class Heading:
    names: Row | None
    data_line: int
    sound_line: int
    """The first line that can be read as data. If it is not `data_line`, an error may lie between."""
    doubtful: Sequence[Row] = ()
    """Rows that were taken for settings though they might be data, of which the user is told."""


def find_heading(head: Head, dialect: Dialect, expected: Sequence[str]) -> Heading:
    """What `dialect` states is taken as given. `expected` names pick the row that has them all."""
    if dialect.data_line and not dialect.header_line:
        return Heading(None, dialect.data_line, dialect.data_line)
    if dialect.header_line:
        given = head.all_rows[0]
        return Heading(given, dialect.data_line or head.line_below(given), head.sound_below(given.line).line)
    if names := named_as(head, expected):
        sound = head.sound_below(names.line)
        return Heading(names, head.line_below(names), sound.line, like_data_above(head, names))

    sound = first_sound(head)
    above = head.above(sound)
    first = sound
    while above and head.body.is_spoiled(above[-1]):
        first = above.pop()
    if ends_in_settings(head, above):
        doubtful = list(takewhile(head.body.is_sound, reversed(above)))[::-1]
        return Heading(None, first.line, sound.line, doubtful)
    if names := clear_names(head, above) or likeliest_names(head, first):
        return Heading(names, head.line_below(names), sound.line, like_data_above(head, names))
    _refuse_too_few_names(head, above, first)
    _refuse_numbers_as_names(head, first)
    return Heading(None, first.line, sound.line)


def _refuse_too_few_names(head: Head, above: Sequence[Row], first: Row) -> None:
    """Names that do not match the data may show that its numbers were cut at their decimal commas."""
    if above and above[-1].extent > 1 and not above[-1].has_number and not head.fits(above[-1]):
        raise InvalidArgument(
            f"line {above[-1].line} has {len(above[-1].cells)} cells and the data has {head.body.width}; "
            f"mend it, or give --data-line {first.line} to read the columns without names"
        )


def _refuse_numbers_as_names(head: Head, first: Row) -> None:
    below = next((row for row in head.rows if row.line > first.line), None)
    if below and (_may_be_names(head, first, below) or _is_axis(head, first)):
        line = first.line
        raise InvalidArgument(f"line {line} may be names or data; give --header-line {line} or --data-line {line}")


def _may_be_names(head: Head, first: Row, below: Row) -> bool:
    """Numbers may be names: channels beside `time`, pandas' 0, 1, 2, or years or wavelengths beside a label."""
    if head.body.kinds[0] is Kind.STAMP and first.kind(0) is Kind.WORD and not is_fault(first.cell(0)):
        return True
    columns = [column for column in first.filled if first.kind(column) is Kind.NUMBER]
    if len(columns) < 2 or not all(first.cells[column].isdecimal() for column in columns):
        return False
    numbers = [int(first.cells[column]) for column in columns]
    is_scale = 2 < len(numbers) < head.body.width and all(left < right for left, right in pairwise(numbers))
    if all("." in below.cell(column) for column in columns):
        return is_scale or numbers == list(range(len(numbers)))
    return is_scale and all(_is_year(first.cell(column)) and not _is_year(below.cell(column)) for column in columns)


def _is_axis(head: Head, first: Row) -> bool:
    """Over labelled rows, whether the numbers run one way as wavelengths do, and are unlike all that lie below."""
    body = head.body
    below = [row for row in head.rows if row.line > first.line and body.is_sound(row)]
    if not body.has_labels or len(body.numeric) < 2 or not below:
        return False
    axis = _numbers(first, body.numeric)
    values = np.array([_numbers(row, body.numeric) for row in below])
    steps = np.diff(axis)
    if not (all(steps > 0) or all(steps < 0)) or np.isnan(values).all():
        return False
    low = np.nanmin(values)
    high = np.nanmax(values)
    spread = high - low
    lies_apart = axis.min() > high + spread or axis.max() < low - spread
    return bool(lies_apart) or (_is_even(axis) and not any(map(_is_even, values)))


def _numbers(row: Row, columns: Sequence[int]) -> Floats:
    """With either decimal mark, since the file's is not yet known. NaN for what is not a finite number."""
    cells = (row.cell(column).replace(",", ".") for column in columns)
    numbers = np.array([to_number(cell, ".", is_decimal_known=False) for cell in cells], float)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _is_even(numbers: Floats) -> bool:
    steps = np.abs(np.diff(numbers))
    return len(steps) >= FEWEST_STEPS and bool(steps.max() < EVEN_STEPS * steps.min())


def _is_year(cell: str) -> bool:
    return cell.isdecimal() and int(cell) in YEARS
