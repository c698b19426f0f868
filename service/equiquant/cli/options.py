"""The arguments and options that several commands share."""

import functools
import inspect
import signal
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from equiquant.files.dialect import Dialect
from equiquant_api.errors import InvalidArgument
from equiquant_api.wire.network import DEFAULT_ADDRESS

if TYPE_CHECKING:
    from equiquant_client import Client

# The choices are spelled out again because their home imports pydantic, which --help should not wait for.
Channel = Literal["observed", "noise"]
Source = Literal["observed", "noise", "clean"]
Method = Literal["likelihood", "shortcut", "cepstrum"]
Objective = Literal["entropy", "distortion"]

Name = Annotated[str, typer.Argument(help="The map.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
SourceOption = Annotated[Source | None, typer.Option("--source", help="What to ask about.", show_default="observed")]
MethodOption = Annotated[Method | None, typer.Option("--method", help="How the clean source is inferred.")]
ObjectiveOption = Annotated[
    Objective | None, typer.Option("--objective", help="Equally likely cells (the default), or least squared error.")
]
PinOption = Annotated[str | None, typer.Option("--pin", help="Use the codebooks stored under this label.")]
MapColumn = Annotated[str | None, typer.Option("--column", help="A column's name, or its number from 0.")]
MapColumns = Annotated[
    list[str] | None, typer.Option("--column", help="A column's name, or its number from 0. Repeat it for more.")
]
FileColumns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        help="A column of the file: its name, or its number from 0. Repeat it for more.",
        show_default="the map's columns, or all numeric ones",
    ),
]


def _half_life(word: str) -> float | str:
    try:
        return word if word == "auto" else float(word)
    except ValueError:
        raise typer.BadParameter("give a number of rows, or auto") from None


def _sample_rate(word: str) -> float:
    try:
        return 0.0 if word.lower() in ("off", "none") else float(word)
    except ValueError:
        raise typer.BadParameter("give a number of hertz, or off") from None


SampleRate = Annotated[
    float | None,
    typer.Option(
        help="Rows are a waveform's samples at this rate, so the map finds the noise itself.",
        parser=_sample_rate,
        metavar="HERTZ|off",
    ),
]
Levels = Annotated[int | None, typer.Option(help="The cells of a scalar map's codebooks.", show_default="32")]
AskedLevels = Annotated[
    int | None, typer.Option("--levels", help="The cells of a scalar codebook.", show_default="the map's own")
]
HalfLife = Annotated[
    Any,
    typer.Option(
        help="Halve a sample's weight after this many rows; auto keeps as long a memory as the stream allows.",
        parser=_half_life,
        metavar="ROWS|auto",
    ),
]
HalfLifeSeconds = Annotated[float | None, typer.Option(help="Halve a sample's weight after this time.")]
Shape = Annotated[str | None, typer.Option(help="A vector map's lattice, such as 64, 16x16 or 8x8x4.")]
Rule = Annotated[
    str | None,
    typer.Option(
        help="Scalar: mer (the default), mer-basic, mer-fast. "
        "Vector: dsom (the default), mer, som, neural-gas, kmeans, balanced, neural-field."
    ),
]


def _table(text: str, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Tables (found from the file unless given)", **more)


def _delimiter(word: str) -> str:
    if (mark := {"tab": "\t", "\\t": "\t", "space": " "}.get(word, word)) not in tuple(",;\t| :"):
        raise typer.BadParameter("choose from , ; | : tab space")
    return mark


def describe_table(
    delimiter: Annotated[str | None, _table("One of , ; | : tab space", parser=_delimiter, metavar="MARK")] = None,
    decimal: Annotated[Literal[".", ","] | None, _table("The decimal mark. The other then marks thousands.")] = None,
    header_line: Annotated[int | None, _table("The line with the columns' names, from 1.", min=1)] = None,
    data_line: Annotated[int | None, _table("The first line of data. Alone, it means no names.", min=1)] = None,
    sheet: Annotated[
        str | None, _table("A workbook's sheet, or an FCS file's data set: name, or number from 1.")
    ] = None,
) -> Dialect:
    return Dialect(delimiter, decimal, header_line, data_line, sheet)


def _server(name: str, text: str, variable: str | None = None, **more: Any) -> Any:
    variable = f"EQUIQUANT_{variable or name.upper()}"
    return typer.Option(f"--{name}", envvar=variable, help=text, rich_help_panel="Server", **more)


def connect(
    server: Annotated[str, _server("server", "Its host:port.")] = DEFAULT_ADDRESS,
    token: Annotated[str | None, _server("token", "Its token. The variable keeps it out of process lists.")] = None,
    tls: Annotated[bool, _server("tls", "Use TLS with the system's authorities.")] = False,
    ca: Annotated[Path | None, _server("ca", "Use TLS, and trust this authority.")] = None,
    cert: Annotated[Path | None, _server("cert", "A client certificate.")] = None,
    key: Annotated[Path | None, _server("key", "Its private key.")] = None,
    insecure: Annotated[bool, _server("insecure", "Send the token without TLS.", "CLIENT_INSECURE")] = False,
    retry_seconds: Annotated[
        float, _server("retry-seconds", "How long to wait out an outage.", "RETRY_SECONDS", min=0)
    ] = 60,
    connect_seconds: Annotated[
        float, _server("connect-seconds", "How long to wait for its first answer.", "CONNECT_SECONDS", min=0)
    ] = 3,
) -> "Client":
    from equiquant_client import Client

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a command can say how far it got.
    return Client(
        server,
        token=token,
        tls=tls,
        ca=ca,
        cert=cert,
        key=key,
        insecure=insecure,
        retry_seconds=retry_seconds,
        connect_seconds=connect_seconds,
    )


GROUPS: dict[str, Callable[..., Any]] = {"dialect": describe_table, "client": connect}


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Where a command has a parameter named in `GROUPS`, Typer sees that group's options in its place."""
    own = inspect.signature(command).parameters
    groups = {name: inspect.signature(make).parameters for name, make in GROUPS.items() if name in own}
    parameters = [parameter for name, parameter in own.items() if name not in groups]
    parameters += [parameter for group in groups.values() for parameter in group.values()]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        with ExitStack() as stack:
            for name, group in groups.items():
                made = GROUPS[name](**{option: given.pop(option) for option in group})
                given[name] = stack.enter_context(made) if isinstance(made, AbstractContextManager) else made
            command(**given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def given(**options: Any) -> dict[str, Any]:
    """Those that the user gave."""
    return {name: value for name, value in options.items() if value is not None}


def flag_of(option: str) -> str:
    """How an option of a map is spelled on the command line."""
    return f"--{option.replace('_', '-')}"


def lattice(shape: str | None) -> tuple[int, ...] | None:
    if shape is None:
        return None
    axes = shape.lower().replace(",", "x").split("x")
    if not all(axis.strip().isdecimal() for axis in axes):
        raise InvalidArgument(f"{shape!r} is not a shape; write it like 64, 16x16 or 8x8x4")
    return tuple(map(int, axes))
