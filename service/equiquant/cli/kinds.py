"""Refuses the commands and options that a map's kind does not have."""

from typing import TYPE_CHECKING, Any

from equiquant.cli.options import given
from equiquant_api.errors import InvalidArgument

if TYPE_CHECKING:
    from equiquant_client import AnyMap, RemoteScalarMap, RemoteVectorMap


def scalar_only(model: "AnyMap", what: str) -> "RemoteScalarMap":
    """The map, if it is a scalar one. `what` names the command or option that needs that."""
    if model.options.kind != "scalar":
        raise InvalidArgument(f"{what} is for scalar maps, and this is a vector map")
    return model


def vector_only(model: "AnyMap", what: str) -> "RemoteVectorMap":
    """The map, if it is a vector one. `what` names the command or option that needs that."""
    if model.options.kind != "vector":
        raise InvalidArgument(f"{what} is for vector maps, and this is a scalar map")
    return model


def scalar_choices(model: "AnyMap", **choices: object) -> dict[str, Any]:
    """Those that the user gave, as keywords for a verb. A vector map takes none of them."""
    chosen = given(**choices)
    for name in chosen:
        scalar_only(model, f"--{name}")
    return chosen
