"""A map's columns, as people name them on a command line."""

from typing import TYPE_CHECKING

from equiquant.cli.display import say
from equiquant_api.errors import InvalidArgument

if TYPE_CHECKING:
    from equiquant_api.options import Options


def labels(options: "Options") -> list[str]:
    if options.kind == "vector":
        return list(map(str, range(options.dim)))
    return list(options.names or map(str, range(options.columns)))


def position(options: "Options", column: str) -> int:
    """Of a column that is given by its name or, failing that, by its position."""
    if options.kind == "vector":
        raise InvalidArgument("a vector map has one codebook for all its dimensions; leave --column out")
    return options.column_index(int(column) if column.isdecimal() and column not in options.names else column)


def one_column(options: "Options", column: str | None) -> int:
    """The column that was asked for, or else the first, with a word that there are more."""
    if column is not None:
        return position(options, column)
    if options.kind == "scalar" and options.columns > 1:
        say(f"This is column {labels(options)[0]}, the first of {options.columns:,}; choose another with --column.")
    return 0
