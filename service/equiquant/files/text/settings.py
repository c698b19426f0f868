"""Tells settings such as `Rate,48000` from the data below them, which they can look just like."""

from collections.abc import Sequence

from equiquant.files.text.cells import Kind
from equiquant.files.text.head import Head
from equiquant.files.text.rows import Row
from equiquant_api.errors import InvalidArgument

FEW_SETTINGS = 4  # More rows than these in the shape of the data are a table. As many unlike it are settings.


def first_sound(head: Head) -> Row:
    """The first row that reads as data, and is not a setting such as `Rate,48000` with names further down."""
    body = head.body
    first = head.sound_below(0)
    if not body.is_labelled(first):
        return first
    sound = [row for row in head.rows if body.is_sound(row)] or [first]
    end = next((row for row in sound if not body.is_labelled(row)), sound[-1])
    if ends_in_settings(head, head.above(end)):
        return end
    if _is_under_names(head, first):
        return first
    names = [row for row in head.rows if first.line < row.line < end.line and body.is_names(row)]
    if body.has_labels:
        names = [row for row in names if _only_settings_above(head, row)][:1]
    if names:
        return head.sound_below(names[-1].line)
    if body.kinds[0] is Kind.STAMP and head.follows_gap(end):
        raise InvalidArgument(
            f"line {first.line} may be a setting or data; give --data-line {end.line} or --data-line {first.line}"
        )
    return first


def ends_in_settings(head: Head, above: Sequence[Row]) -> bool:
    """Whether settings run right down to the data, which then has no names."""
    body = head.body
    settings = [row for row in above if not body.is_marker(row)]
    if body.has_labels or len(settings) < 2 or not all(map(body.is_labelled, settings[-FEW_SETTINGS:])):
        return False
    if sum(map(body.is_sound, settings)) > sum(map(head.is_surely_data, head.rows)):
        return False  # These are the table, and the few rows below them only lack a label.
    last = settings[-1]
    has_value = last.has_number or last.is_setting or Kind.STAMP in last.kinds
    if not has_value or head.is_names(last) or body.is_units(last):  # Rigol writes numbers beside both.
        return False
    if body.is_marker(above[-1]) or not body.reaches(last):
        return True
    # Under the one row of names that a table has, such rows are data with a fault in it.
    names = [row for row in settings if head.is_names(row)]
    is_mixed = not names or any(row.has_number and row.line < names[-1].line for row in settings)
    return is_mixed and len({row.cells[0] for row in settings}) >= FEW_SETTINGS


def like_data_above(head: Head, names: Row) -> list[Row]:
    """In a table whose rows start with a word, those above the names that have just the same shape."""
    body = head.body
    sound = [row for row in head.rows if row.line < names.line and body.has_labels and body.is_sound(row)]
    return [row for row in sound if len(row.cells) == body.width and all(map(row.cell, body.numeric))]


def _is_under_names(head: Head, row: Row) -> bool:
    """Whether a row that starts with a word is in its place under a row of names."""
    if head.body.kinds[0] is Kind.STAMP or len(row.cells) != head.body.width or row.is_setting:
        return False
    return any(map(head.body.is_names, head.above(row)))


def _only_settings_above(head: Head, names: Row) -> bool:
    """Where data starts with a word too, settings differ from it in shape, or are few and set off by a gap."""
    alike = like_data_above(head, names)
    return not alike or (len(alike) <= FEW_SETTINGS and head.follows_gap(names))
