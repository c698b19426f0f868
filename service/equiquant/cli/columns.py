"""A map's columns, as people name them on a command line."""

from typing import TYPE_CHECKING

from equiquant.cli.display import say
from equiquant_api.errors import InvalidArgument

if TYPE_CHECKING:
    from equiquant_client import AnyMap


def labels(model: "AnyMap") -> list[str]:
    """Each column's name, or else its number."""
    return list(model.row_format.names or map(str, range(model.options.width)))


def position(model: "AnyMap", column: str) -> int:
    """The position of a column that is given by its name or, failing that, by its number."""
    if model.options.kind == "vector":
        raise InvalidArgument("a vector map has one codebook for all its dimensions; leave --column out")
    return any_position(model, column)


def any_position(model: "AnyMap", column: str) -> int:
    """`position`, for a command that can also tell a vector map's columns apart."""
    is_number = column.isdecimal() and column not in model.row_format.names
    return model.row_format.column_index(int(column) if is_number else column)


def one_column(model: "AnyMap", column: str | None) -> int:
    """The column that was asked for, or else the first, with a word that there are more."""
    if column is not None:
        return position(model, column)
    if model.options.kind == "scalar" and model.options.columns > 1:
        first, count = labels(model)[0], model.options.columns
        say(f"This is column {first}, the first of {count:,}; choose another with --column.")
    return 0
