"""The command that compares a map with an earlier state of it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from equiquant.cli.columns import labels
from equiquant.cli.display import print_json, print_table
from equiquant.cli.options import Json, Name, Source
from equiquant_api.errors import InvalidArgument

if TYPE_CHECKING:
    from equiquant_api.drift import Reference
    from equiquant_client import AnyMap, Client


def drift(
    client: "Client",
    name: Name,
    pin: Annotated[str | None, typer.Argument(help="The reference.", show_default="the newest observed pin")] = None,
    codebook: Annotated[
        Path | None, typer.Option(help="In place of a pin: a file from `codebook --all --json` or `quantize`.")
    ] = None,
    source: Annotated[Source | None, typer.Option(help="What to compare.", show_default="the pin's")] = None,
    json: Json = False,
) -> None:
    """Print how far each column has moved from a pin, by PSI and KS.

    Examples:

        equiquant drift rig v1

        equiquant drift rig --codebook rig.codebook.json --json
    """
    model = client.map(name)
    found = model.drift(_reference(model, pin, codebook), source)
    names = labels(model) if model.options.kind == "scalar" else ["all"]
    if json:
        return print_json([{"name": names[each.column], **each.model_dump()} for each in found])
    return print_table(("column", "psi", "ks"), ((names[each.column], each.psi, each.ks) for each in found))


def _reference(model: "AnyMap", pin: str | None, codebook: Path | None) -> "Reference":
    if pin is not None and codebook:
        raise InvalidArgument("give a pin or --codebook, not both")
    if pin is not None:
        return pin
    if codebook:
        return _from_file(model, codebook)
    observed = [each for each in model.pins() if each.source == "observed"]
    if not observed:
        raise InvalidArgument(f"{model.name} has no observed pin; make one with: equiquant pin {model.name} LABEL")
    return max(observed, key=lambda each: each.created).label


def _from_file(model: "AnyMap", path: Path) -> "Reference":
    """A file's codebooks, in the order of the map's columns."""
    from equiquant.cli.codebook_file import CodebookFile

    file = CodebookFile.read(path)
    if file.is_vector or not model.row_format.names or len(file.columns) != model.options.width:
        return file.codebooks
    return [file.codebooks[place] for place in model.row_format.places_in(file.columns)]
