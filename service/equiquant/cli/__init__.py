"""The `equiquant` command."""

import sys

import typer

from equiquant.cli.server import restore, serve
from equiquant_protos.errors import EquiquantError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(serve)
app.command()(restore)


def main() -> None:
    try:
        app()
    except EquiquantError as error:
        sys.exit(f"equiquant: {error}")
