"""The commands that move maps between a server and files."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from equiquant.cli.display import say
from equiquant.cli.options import Name
from equiquant.files.output import STANDARD, check_target, writing
from equiquant_api.errors import InvalidArgument
from equiquant_api.limits import MAX_SNAPSHOT_BYTES

if TYPE_CHECKING:
    from equiquant_client import Client


def export(
    client: "Client",
    name: Name,
    file: Annotated[Path, typer.Argument(help="The snapshot; - is standard output.")],
    pins: Annotated[bool, typer.Option(help="Whether the map's pins go with it.")] = True,
) -> None:
    """Save a map as a snapshot, for `import` or Python's equiquant.from_bytes.

    Example:

        equiquant export mic mic.snapshot
    """
    if file == STANDARD and sys.stdout.isatty():
        raise InvalidArgument("a snapshot is not text; name a file, or redirect standard output")
    with writing(file) as target:
        size = target.write(client.map(name).export(pins))
    say(f"Exported {name}: {size:,} bytes.")


def import_map(
    client: "Client",
    name: Annotated[str, typer.Argument(help="The new map.")],
    file: Annotated[Path, typer.Argument(help="The snapshot; - is standard input.")],
) -> None:
    """Create a map from a snapshot.

    Example:

        equiquant import mic-copy mic.snapshot
    """
    with sys.stdin.buffer if file == STANDARD else file.open("rb") as source:
        model = client.import_map(name, source.read(MAX_SNAPSHOT_BYTES + 1))
    say(f"Imported the {model.options.kind} map {name}.")


def backup(client: "Client", file: Annotated[Path, typer.Argument(help="The backup.")]) -> None:
    """Save all maps, pins and producers of a running server, for `restore`.

    Example:

        equiquant backup nightly.backup
    """
    if file == STANDARD:
        raise InvalidArgument("a backup goes to a file; name one")
    client.backup(check_target(file))
    say(f"Wrote {file}: {file.stat().st_size:,} bytes.")
