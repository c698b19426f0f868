"""Three ways to find the row of names, from the surest to the least sure."""

from collections.abc import Sequence
from itertools import takewhile

from equiquant.files.text.cells import NUMBER, Kind
from equiquant.files.text.head import Head, is_title
from equiquant.files.text.rows import Row
from equiquant.files.text.settings import FEW_SETTINGS, like_data_above
from equiquant_api.checks import loosely

CHANNELS = set("12345678")  # Keysight names an oscilloscope's channels by a digit alone.


def named_as(head: Head, expected: Sequence[str]) -> Row | None:
    """The row that has all of these names, if no data lies above it."""
    wanted = {loosely(name) for name in expected if not NUMBER.fullmatch(name)}
    above_data = takewhile(lambda row: not head.is_surely_data(row), head.all_rows)
    matches = [row for row in above_data if wanted and wanted <= set(map(loosely, row.cells)) and head.fits(row)]
    if head.body.has_labels:
        return next((row for row in matches[:1] if len(like_data_above(head, row)) <= FEW_SETTINGS), None)
    # A setting may mention a column too, as `Source,CH1` does, so a row that adjoins the data comes first.
    adjoining = [row for row in matches if head.line_below(row) >= head.sound_below(row.line).line]
    return next(iter(adjoining or matches), None)


def clear_names(head: Head, above: Sequence[Row]) -> Row | None:
    """The lowest row that names every column of numbers and is not a row of units."""
    notes = list(takewhile(head.is_note, reversed(above)))[::-1]
    rest = above[: len(above) - len(notes)]
    if notes and head.is_names(notes[0]) and not (rest and _stands_over(head, rest[-1], notes[0])):
        return notes[0]  # Such as Second,Volt under a list of settings.
    if notes and rest and head.body.is_units(notes[0]) and head.fits(rest[-1]):
        return rest[-1]
    candidates = [row for row in rest if head.is_names(row)]
    while len(candidates) > 1 and _may_be_data_under(head, candidates[-1], candidates[-2]):
        candidates.pop()
    return candidates[-1] if candidates else None


def likeliest_names(head: Head, first: Row) -> Row | None:
    """Of the last paragraph above the data, comments included, the first row that names the most columns."""
    paragraph: list[Row] = []
    for row in takewhile(lambda row: row.line < first.line, head.all_rows):
        is_other_text = len(row.cells) != head.body.width and {Kind.WORD, Kind.STAMP} & set(row.kinds)
        if head.body.texts(row) or is_other_text:
            paragraph = [row] if head.follows_gap(row) else [*paragraph, row]
    fitting = [row for row in paragraph if head.fits(row) and row.extent <= head.body.width]
    if head.body.width == 1:
        fitting = [row for row in fitting if not is_title(row)] or fitting[-1:]
    return max(fitting, key=lambda row: (not row.is_comment, sum(map(bool, row.cells[1:]))), default=None)


def _stands_over(head: Head, row: Row, units: Row) -> bool:
    """Whether `row` has the names that `units` belongs to."""
    is_channels = head.fits(row) and CHANNELS.issuperset(row.cells[1 : row.extent]) and row.extent > 1
    adjoins = row.next_line == units.line and row.extent <= max(units.extent, head.body.width)
    return adjoins and not is_title(row) and (head.is_names(row) or is_channels)


def _may_be_data_under(head: Head, row: Row, upper: Row) -> bool:
    """With one column of numbers, or rows that start with a word, a failed reading looks just like names."""
    body = head.body
    if upper.is_comment:  # Of two comments, the lower may be a remark.
        return row.is_comment and not is_title(upper)
    is_alike = upper.next_line == row.line and upper.filled == row.filled and not is_title(upper)
    return is_alike and not body.stamps and (body.has_labels or len(body.numeric) == 1)
