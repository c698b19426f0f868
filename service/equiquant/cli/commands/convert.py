"""The commands that turn one file into another."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from equiquant.cli.kinds import scalar_choices
from equiquant.cli.options import AskedLevels, FileColumns, MethodOption, Name, ObjectiveOption, PinOption, SourceOption
from equiquant.files.dialect import Dialect
from equiquant.files.output import STANDARD
from equiquant_api.errors import InvalidArgument

if TYPE_CHECKING:
    from equiquant_client import Client

Input = Annotated[Path, typer.Argument(help="Any file that push reads; - is standard input.")]
Output = Annotated[
    Path, typer.Option("--output", "-o", help="A CSV, TSV, NPY, WAV or PNG file; - is CSV on standard output.")
]
Rate = Annotated[
    int | None, typer.Option(help="The sample rate of a WAV output.", show_default="the input's", min=1, max=2**30)
]
CodebookPath = Annotated[
    Path | None, typer.Option(help="The codebook's file.", show_default="the codes' file name, plus .codebook.json")
]


def quantize(
    client: "Client",
    dialect: Dialect,
    name: Name,
    file: Input,
    output: Output = STANDARD,
    source: SourceOption = None,
    column: FileColumns = None,
    method: MethodOption = None,
    objective: ObjectiveOption = None,
    levels: AskedLevels = None,
    pin: PinOption = None,
    values: Annotated[bool, typer.Option("--values", help="Write what the codes decode to, in their place.")] = False,
    distances: Annotated[
        bool, typer.Option("--distances", help="Write each row's distance to a vector map's nearest unit instead.")
    ] = False,
    codebook: CodebookPath = None,
    rate: Rate = None,
) -> None:
    """Write a file's codes, and beside them the codebook that they need.

    Examples:

        equiquant quantize rig day1.csv -o codes.npy

        equiquant quantize palette photo.png --values -o poster.png
    """
    from equiquant.cli import coding
    from equiquant.cli.converting import Conversion

    model = client.map(name)
    view = {"source": source, "pin": pin, **scalar_choices(model, method=method, objective=objective, levels=levels)}
    job = Conversion.for_map(model, file, column or (), dialect, output, rate)
    if distances and (values or model.options.kind == "scalar"):
        raise InvalidArgument("--distances is for vector maps, and is written in place of --values")
    written: coding.Written = "values" if values else "codes"
    coding.quantize(job, model, view, "distances" if distances else written, codebook)


def decode(
    dialect: Dialect,
    file: Annotated[Path, typer.Argument(help="Codes that quantize wrote; - is standard input.")],
    output: Output = STANDARD,
    codebook: CodebookPath = None,
    rate: Rate = None,
) -> None:
    """Turn codes back into values, with their codebook. It needs no server.

    Example:

        equiquant decode codes.npy -o values.csv
    """
    from equiquant.cli import coding

    coding.decode(file, codebook, dialect, output, rate)


def denoise(
    client: "Client",
    dialect: Dialect,
    name: Name,
    file: Input,
    output: Output = STANDARD,
    column: FileColumns = None,
    rate: Rate = None,
) -> None:
    """Take the noise off a file: by time and frequency if the map has a sample rate, and else row by row.

    Example:

        equiquant denoise mic speech.wav -o cleaner.wav
    """
    from equiquant.cli import denoising
    from equiquant.cli.converting import Conversion

    model = client.map(name)
    denoising.denoise(Conversion.for_map(model, file, column or (), dialect, output, rate), model)
