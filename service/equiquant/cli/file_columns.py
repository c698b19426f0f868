"""Chooses the columns of a file that go to a map."""

import math
from collections.abc import Sequence

from equiquant.cli.display import listed
from equiquant.files.table import Table
from equiquant_api.checks import loosely
from equiquant_api.limits import MAX_COLUMN_NAME
from equiquant_api.options import Options
from equiquant_api.rows import RowFormat


def chosen_columns(table: Table, wanted: Sequence[str]) -> list[int]:
    """The columns that were asked for, or else the numeric ones."""
    columns = list(map(table.find, wanted)) or list(table.numeric)
    if not columns:
        raise table.fault(f"it has no numeric column, only {_left_out(table, columns)}")
    if len(set(columns)) < len(columns):
        raise table.fault("a column is asked for twice")
    return columns


def matching_columns(table: Table, wanted: Sequence[str], row_format: RowFormat) -> list[int]:
    """The column for each of a map's: by name where both have names, else in order."""
    names = row_format.names
    width = row_format.options.width
    goes_by_name = row_format.options.names or _overlap(names, table.names)
    if table.names and goes_by_name and not wanted:
        return list(range(width)) if tuple(table.names) == names else chosen_columns(table, names)
    columns = chosen_columns(table, wanted)
    labels = list(map(table.label, columns))
    if len(columns) != width:
        raise table.fault(
            f"the map takes {width} column{'s' if width > 1 else ''} and this gives {len(columns)} ({listed(labels)}); "
            "choose with --column, or use another map"
        )
    if table.names and _overlap(names, labels):
        by_name = chosen_columns(table, names)
        if set(by_name) != set(columns):
            raise table.fault(f"the map's columns are {listed(names)}, not {listed(labels)}")
        return by_name
    return columns


def describe(table: Table, columns: Sequence[int], also_read: Sequence[int] = ()) -> str:
    """Say which columns are used, and why each of the others is not."""
    used = f"column{'s' if len(columns) > 1 else ''} {listed(list(map(table.label, columns)))}"
    others = _left_out(table, [*columns, *also_read])
    return f"{used}; not {others}" if others else used


def check_rate(table: Table, columns: Sequence[int], options: Options) -> None:
    """Refuse a recording whose frequencies would mean something else to the map."""
    if options.kind == "vector" or not options.sample_rate:
        return
    rate = table.rate_of(columns)
    if rate and not math.isclose(rate, options.sample_rate):
        raise table.fault(
            f"its sample rate is {rate:,.10g} Hz, and the map's is {options.sample_rate:,.10g} Hz; "
            "resample it, or use a new map"
        )


def names_of(table: Table, columns: Sequence[int]) -> tuple[str, ...]:
    """The names of these columns, as a map can remember them. Empty if the file has none."""
    return tuple(table.label(column)[:MAX_COLUMN_NAME] for column in columns) if table.names else ()


def _overlap(names: Sequence[str], others: Sequence[str]) -> bool:
    return not set(map(loosely, names)).isdisjoint(map(loosely, others))


def _left_out(table: Table, columns: Sequence[int]) -> str:
    by_reason: dict[str, list[str]] = {}
    for column in sorted(set(range(table.width)) - set(columns)):
        reason = table.left_out.get(column, "not asked for")
        is_unnamed = bool(table.names) and not table.names[column]
        if not (is_unnamed and reason.startswith("empty")):  # A delimiter at the end of each line is no column.
            by_reason.setdefault(reason, []).append(table.label(column))
    return listed([f"{listed(labels)} ({reason})" for reason, labels in by_reason.items()])
