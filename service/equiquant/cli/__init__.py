"""The `equiquant` command."""

import gc
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from equiquant.cli.commands import convert, drift, maps, pins, push, queries, snapshots
from equiquant.cli.display import say
from equiquant.cli.options import with_groups
from equiquant.cli.server import restore, serve
from equiquant_api.errors import EquiquantError

PANELS: dict[str, list[Callable[..., None]]] = {
    "Learn": [serve, push.push],
    "Ask": [
        queries.plot,
        queries.codebook,
        queries.quantiles,
        queries.cdf,
        queries.report,
        drift.drift,
        queries.sample,
        queries.watch,
    ],
    "Convert files": [convert.quantize, convert.decode, convert.denoise],
    "Maps": [
        maps.create,
        maps.list_maps,
        maps.show,
        maps.label,
        maps.delete,
        maps.reset,
        maps.merge,
        maps.copy_channel,
    ],
    "Pins and producers": [pins.pin, pins.pins, pins.delete_pin, pins.producers, pins.delete_producer],
    "Save and load": [snapshots.export, snapshots.import_map, snapshots.backup, restore],
}
# Imports make many objects and little garbage. At Python's own threshold, collecting takes a sixth of a short command.
COMMAND_GC_THRESHOLD = 10_000
RENAMED = {"list_maps": "list", "import_map": "import"}

app = typer.Typer(pretty_exceptions_enable=False, context_settings={"help_option_names": ["--help", "-h"]})
for panel, commands in PANELS.items():
    for command in commands:
        app.command(RENAMED.get(command.__name__), rich_help_panel=panel)(with_groups(command))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("equiquant"))
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Quantizers whose cells stay equally likely, and the distribution of the clean signal under noise.

    From a noisy file and a file of noise to a picture of the clean distribution:

        equiquant serve        (in a terminal of its own)

        equiquant push mic noisy.wav --noise pause.wav

        equiquant plot mic --open
    """


def main() -> None:
    """Run a command. Any failure that is not a bug is one line and a non-zero status."""
    gc.set_threshold(COMMAND_GC_THRESHOLD)
    warnings.filterwarnings("ignore", "Glyph .* missing from font")  # A column's name in a plot.
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], standalone_mode=False))
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        hint = f" (see {context.command_path} --help)" if context else ""
        _fail(" ".join(error.format_message().split()).rstrip(".") + hint, error.exit_code)
    except EquiquantError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    finally:
        gc.freeze()  # Or the interpreter's last collections walk every import, for a fifth of a short command's time.


def _fail(message: str, status: int = 1) -> NoReturn:
    say(f"equiquant: {message}")
    sys.exit(status)
