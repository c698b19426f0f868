"""The commands that ask a map what it has learned."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from equiquant.cli.columns import any_position, labels, one_column, position
from equiquant.cli.display import how_to_give_noise, print_json, print_table, say
from equiquant.cli.kinds import scalar_choices, scalar_only, vector_only
from equiquant.cli.options import (
    AskedLevels,
    Json,
    MapColumn,
    MapColumns,
    MethodOption,
    Name,
    ObjectiveOption,
    PinOption,
    SourceOption,
)
from equiquant.files.dialect import Dialect
from equiquant.files.output import STANDARD
from equiquant_api.errors import InvalidArgument

if TYPE_CHECKING:
    from equiquant_client import AnyMap, Client

USUAL_LEVELS = [0, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1]
PICTURES = (".png", ".svg", ".pdf")


def codebook(
    client: "Client",
    name: Name,
    source: SourceOption = None,
    column: MapColumn = None,
    every: Annotated[bool, typer.Option("--all", help="Every column's, from one state of the map.")] = False,
    method: MethodOption = None,
    objective: ObjectiveOption = None,
    levels: AskedLevels = None,
    pin: PinOption = None,
    json: Json = False,
) -> None:
    """Print a codebook: its cells or units, what each decodes to, and its share of the samples.

    Examples:

        equiquant codebook mic --source clean

        equiquant codebook rig --all --pin v1 --json > rig.codebook.json
    """
    from equiquant.cli.codebook_file import CodebookFile
    from equiquant.cli.codebook_text import print_codebook

    model = client.map(name)
    choices = scalar_choices(model, method=method, objective=objective, levels=levels)
    if not every:
        choices |= scalar_choices(model, column=one_column(model, column) or None)
        chosen = model.codebook(source, pin=pin, **choices)
        return print_json(chosen.to_dict()) if json else print_codebook(chosen)
    if column is not None:
        raise InvalidArgument("give --column or --all, not both")
    books = model.codebooks(source, pin=pin, **choices)
    names = labels(model)
    if json:
        return print_json(CodebookFile(books, names, model.options.complex).to_dict())
    for label, book in zip(names, books, strict=False):
        print_codebook(book, label if len(books) > 1 else None)
    return None


def quantiles(
    client: "Client",
    name: Name,
    levels: Annotated[list[float] | None, typer.Argument(help="From 0 to 1.", show_default="nine usual ones")] = None,
    source: SourceOption = None,
    column: MapColumn = None,
    method: MethodOption = None,
    json: Json = False,
) -> None:
    """Print the value at each level of a scalar map's distribution.

    Example:

        equiquant quantiles mic 0.5 0.99 --source clean
    """
    model = scalar_only(client.map(name), "quantiles")
    levels = levels or USUAL_LEVELS
    values = model.quantiles(levels, source or "observed", one_column(model, column), method).tolist()
    if json:
        return print_json({"levels": levels, "values": values})
    return print_table(("level", "value"), zip(map(float, levels), values, strict=True))


def cdf(
    client: "Client",
    name: Name,
    values: Annotated[list[float], typer.Argument(help="In the samples' units. Put -- before negative ones.")],
    source: SourceOption = None,
    column: MapColumn = None,
    method: MethodOption = None,
    json: Json = False,
) -> None:
    """Print the share of a scalar map's distribution at or under each value.

    Example:

        equiquant cdf stained 100 1000 --source clean
    """
    model = scalar_only(client.map(name), "cdf")
    shares = model.cdf(values, source or "observed", one_column(model, column), method).tolist()
    if json:
        return print_json({"values": values, "shares": shares})
    return print_table(("value", "share"), zip(values, shares, strict=True))


def report(
    client: "Client",
    dialect: Dialect,
    name: Name,
    column: MapColumn = None,
    intervals: Annotated[bool, typer.Option("--intervals", help="Each clean threshold with its interval.")] = False,
    confidence: Annotated[float | None, typer.Option(help="Of the intervals.", show_default="0.9")] = None,
    source: SourceOption = None,
    samples: Annotated[
        Path | None, typer.Option(help="A file of rows for a vector map to score.", show_default="its latest")
    ] = None,
    json: Json = False,
) -> None:
    """Report on a map's noise and clean signal, and on how well a vector map fits.

    Examples:

        equiquant report mic

        equiquant report mic --intervals --confidence 0.95

        equiquant report cells --samples held-out.csv
    """
    from equiquant_client import RemoteVectorMap

    model = client.map(name)
    index = None if column is None else position(model, column)
    if source and model.options.kind == "scalar":
        raise InvalidArgument("a scalar map's report is about all its sources; leave --source out")
    if samples:
        vector_only(model, "--samples")
    if intervals or confidence is not None:
        found = scalar_only(model, "--intervals").intervals(
            0.9 if confidence is None else confidence, one_column(model, column)
        )
        rows = zip(found.thresholds.tolist(), found.lower.tolist(), found.upper.tolist(), strict=True)
        return print_json(found) if json else print_table(("threshold", "lower", "upper"), rows)
    if isinstance(model, RemoteVectorMap):
        from equiquant.cli.vector_rows import print_report, report_on_file

        source = source or "observed"
        return print_report(report_on_file(model, source, samples, dialect) if samples else model.report(source), json)
    reports = model.reports() if index is None else [model.report(index)]
    names = labels(model)
    if json:
        return print_json([{"name": names[each.column], **each.model_dump()} for each in reports])
    for each in reports:
        if each.not_ready:
            say(f"Column {names[each.column]} has no clean codebook: {each.not_ready}")
    if any(each.noise_mean is None for each in reports):
        say(how_to_give_noise(name))
    columns = ["noise_mean", "noise_level", "snr_db", "fit", "mutual_information"]
    if reports[0].half_life:
        columns.append("half_life")
    cells = ([names[each.column], *(getattr(each, figure) for figure in columns)] for each in reports)
    return print_table(("column", *columns), cells)


def sample(
    client: "Client",
    name: Name,
    count: Annotated[int, typer.Argument(help="How many rows.", min=1)],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A CSV, TSV or NPY file; - is CSV on standard output.")
    ] = STANDARD,
    source: SourceOption = None,
    seed: Annotated[int | None, typer.Option(help="The same seed draws the same rows.", min=0)] = None,
) -> None:
    """Write rows drawn from a vector map's source.

    Example:

        equiquant sample cells 10000 --source clean -o stains.csv
    """
    from equiquant.cli.vector_rows import write_sample

    write_sample(vector_only(client.map(name), "sample"), count, source or "observed", seed, output)


def watch(
    client: "Client",
    name: Name,
    source: SourceOption = None,
    column: MapColumn = None,
    method: MethodOption = None,
    objective: ObjectiveOption = None,
    levels: AskedLevels = None,
    interval: Annotated[float, typer.Option(help="The least seconds between codebooks.")] = 1,
    most: Annotated[int | None, typer.Option("--count", help="Stop after this many.", min=1)] = None,
    json: Json = False,
) -> None:
    """Print a line, with the noise level, whenever the codebook has moved. --json adds the whole codebook.

    Example:

        equiquant watch mic --source clean --json
    """
    from equiquant.cli.codebook_text import summary

    model = client.map(name)
    choices = scalar_choices(
        model, column=one_column(model, column) or None, method=method, objective=objective, levels=levels
    )
    with model.watch(source, interval=interval, **choices) as books:
        for book in islice(books, most):
            noise = _noise_figures(model, choices.get("column", 0))
            if json:
                print_json(book.to_dict() | noise)
            else:
                print(summary(book, **noise), flush=True)


def _noise_figures(model: "AnyMap", column: int) -> dict[str, float | None]:
    """Both are None while the map cannot give them."""
    from equiquant_client import NotReady, RemoteScalarMap

    try:
        found = model.report(column) if isinstance(model, RemoteScalarMap) else model.report()
    except NotReady:
        return {"noise_level": None, "snr_db": None}
    return {"noise_level": found.noise_level, "snr_db": found.snr_db}


def plot(
    client: "Client",
    name: Name,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A PNG, SVG or PDF file.", show_default="NAME.png")
    ] = None,
    column: MapColumns = None,
    method: MethodOption = None,
    scale: Annotated[
        Literal["linear", "asinh"] | None,
        typer.Option(help="Of a scalar map's values. asinh is logarithmic away from 0.", show_default="by the tails"),
    ] = None,
    show: Annotated[bool, typer.Option("--open", help="Open the file in the desktop's viewer.")] = False,
) -> None:
    """Draw a scalar map's densities and thresholds, or a vector map's units, shares and component planes.

    Examples:

        equiquant plot mic --open

        equiquant plot rig --column flow -o flow.svg
    """
    from equiquant import plots
    from equiquant.files.output import writing

    model = client.map(name)
    path = output or Path(f"{name}.png")
    if path.suffix.lower() not in PICTURES:
        raise InvalidArgument(f"cannot tell a format from {str(path)!r}; end it in one of {', '.join(PICTURES)}")
    columns = [any_position(model, each) for each in column or ()]
    if not columns and model.options.kind == "scalar" and model.options.columns > plots.USUAL_COLUMNS:
        say(f"These are the first {plots.USUAL_COLUMNS} of {model.options.columns:,} columns; choose with --column.")
    with writing(path) as file:
        figure = plots.plot(model, columns or None, title=name, method=method, scale=scale)
        file.write(plots.render(figure, path.suffix.lower().lstrip(".")))
    say(f"Wrote {path}.")
    if show:
        typer.launch(str(path.resolve()))
