"""Chooses the columns of a file that go to a map."""

from collections.abc import Sequence

from equiquant.cli.display import listed
from equiquant.files.table import Table
from equiquant_api.options import Options


def chosen_columns(table: Table, wanted: Sequence[str]) -> list[int]:
    """The columns that were asked for, or else the numeric ones."""
    columns = list(map(table.find, wanted)) or list(table.numeric)
    if not columns:
        raise table.fault("it has no numeric column")
    if len(set(columns)) < len(columns):
        raise table.fault("a column is asked for twice")
    return columns


def matching_columns(table: Table, wanted: Sequence[str], options: Options) -> list[int]:
    """The column for each of a map's: by name where both have names, else in order."""
    names, width = (options.names, options.columns) if options.kind == "scalar" else ((), options.dim)
    if names and table.names and not wanted:
        return chosen_columns(table, names)
    columns = chosen_columns(table, wanted)
    labels = list(map(table.label, columns))
    if len(columns) != width:
        raise table.fault(
            f"the map takes {width} column{'s' * (width > 1)} and this gives {len(columns)} ({listed(labels)}); "
            "choose with --column, or use another map"
        )
    if table.names and {name.casefold() for name in names} & {label.casefold() for label in labels}:
        by_name = chosen_columns(table, names)
        if set(by_name) != set(columns):
            raise table.fault(f"the map's columns are {listed(names)}, not {listed(labels)}")
        return by_name
    return columns


def describe(table: Table, columns: Sequence[int]) -> str:
    """Say which columns are used, and which are not."""
    others = sorted(set(range(table.width)) - set(columns))
    unused = [table.label(column) for column in others if not table.names or table.names[column]]
    used = f"column{'s' * (len(columns) > 1)} {listed(list(map(table.label, columns)))}"
    return f"{used} (not {listed(unused)})" if unused else used
