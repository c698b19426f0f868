"""The commands for what a server keeps beside a map: pins and producers."""

from typing import TYPE_CHECKING, Annotated

import typer

from equiquant.cli.display import print_json, print_table, say
from equiquant.cli.options import AskedLevels, Json, MethodOption, Name, ObjectiveOption, SourceOption

if TYPE_CHECKING:
    from equiquant_client import Client

Label = Annotated[str, typer.Argument(help="The pin's label.")]
TIME = "%Y-%m-%d %H:%M:%S %Z"


def pin(
    client: "Client",
    name: Name,
    label: Label,
    source: SourceOption = None,
    method: MethodOption = None,
    objective: ObjectiveOption = None,
    levels: AskedLevels = None,
    json: Json = False,
) -> None:
    """Store all columns' present codebooks under a label, where they never change.

    Example:

        equiquant pin mic v1 --source clean
    """
    made = client.map(name).pin(label, source or "observed", method, objective, levels=levels)
    say(f"Pinned the {made.source} codebooks of {name}; use them with --pin {label}.")
    if json:
        print_json(made)


def pins(client: "Client", name: Name, json: Json = False) -> None:
    """List a map's pins.

    Example:

        equiquant pins mic
    """
    found = client.map(name).pins()
    if json:
        return print_json(found)
    return print_table(
        ("pin", "source", "created"), ((pin.label, pin.source, f"{pin.created:{TIME}}") for pin in found)
    )


def delete_pin(client: "Client", name: Name, label: Label) -> None:
    """Delete a pin.

    Example:

        equiquant delete-pin mic v1
    """
    client.map(name).delete_pin(label)
    say(f"Deleted the pin {label}.")


def producers(client: "Client", name: Name, json: Json = False) -> None:
    """List a map's named producers.

    Example:

        equiquant producers mic
    """
    found = client.map(name).producers()
    if json:
        return print_json(found)
    rows = ((producer.name, producer.offset, f"{producer.expires:{TIME}}") for producer in found)
    return print_table(("producer", "rows", "expires"), rows)


def delete_producer(
    client: "Client", name: Name, names: Annotated[list[str], typer.Argument(help="The producers.")]
) -> None:
    """Forget producers' positions. What they taught stays.

    Example:

        equiquant delete-producer mic rig-1
    """
    model = client.map(name)
    for producer in names:
        model.delete_producer(producer)
        say(f"Deleted the producer {producer}.")
