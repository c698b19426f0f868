"""The command that teaches files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from equiquant.cli.display import print_json, say
from equiquant.cli.options import (
    Channel,
    FileColumns,
    HalfLife,
    HalfLifeSeconds,
    Json,
    Levels,
    Rule,
    SampleRate,
    Shape,
    given,
    lattice,
)
from equiquant.files.dialect import Dialect, TimeFormat
from equiquant.files.output import STANDARD
from equiquant_api.errors import InvalidArgument

if TYPE_CHECKING:
    from equiquant_client import Client


def push(
    client: "Client",
    dialect: Dialect,
    name: Annotated[str, typer.Argument(help="The map. With --each, an optional prefix for the maps' names.")],
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Tables, workbooks, recordings, FCS files or images; - is standard input."),
    ] = None,
    channel: Annotated[Channel, typer.Option(help="Signal plus noise, or noise alone.")] = "observed",
    noise: Annotated[list[Path] | None, typer.Option(help="A file for the noise channel as well.")] = None,
    column: FileColumns = None,
    weight_column: Annotated[str | None, typer.Option(help="The column that says how much each row counts.")] = None,
    time_column: Annotated[
        str | None, typer.Option(help="The column with each row's date and time, for --half-life-seconds.")
    ] = None,
    time_format: Annotated[
        TimeFormat | None,
        typer.Option(
            help="The order of its year, month and day, or Unix time, or a spreadsheet's days.",
            show_default="found from the file",
        ),
    ] = None,
    each: Annotated[bool, typer.Option("--each", help="Make a map for each file, named after it.")] = False,
    again: Annotated[bool, typer.Option("--again", help="Learn a finished or changed file once more.")] = False,
    levels: Levels = None,
    half_life: HalfLife = None,
    half_life_seconds: HalfLifeSeconds = None,
    sample_rate: SampleRate = None,
    shape: Shape = None,
    rule: Rule = None,
    json: Json = False,
) -> None:
    """Teach files to a map, and create it if it is missing.

    A push that was cut short goes on from where it stopped when it is run again. Images and --shape make a vector map.
    A new map takes a recording's sample rate, and then needs no file of noise.

    Examples:

        equiquant push mic speech.wav --noise pause.wav

        equiquant push rig day1.csv day2.csv --column flow --column pressure

        equiquant push --each --noise control.csv stained-*.csv

        equiquant push sales orders.csv --time-column date --half-life-seconds 86400

        sensor | equiquant push live - --half-life auto
    """
    from equiquant.cli.pushing import Push, map_names

    paths = list(files or ())
    noise_paths = noise or []
    prefix = name
    if each and (Path(name).is_file() or not paths):  # The first word is a file, and not a prefix.
        paths.insert(0, Path(name))
        prefix = ""
    if each:
        paths = _without_noise(paths, noise_paths)
        if STANDARD in (*paths, *noise_paths):
            raise InvalidArgument("--each takes files, not standard input")
    if not paths and (each or not noise_paths):
        raise InvalidArgument("name a map and then its files, as in: equiquant push mic speech.wav")

    settings = given(
        levels=levels, half_life=half_life, half_life_seconds=half_life_seconds, shape=lattice(shape), rule=rule
    )
    if sample_rate is not None:
        settings["sample_rate"] = sample_rate or None  # Even `off` is a setting, which outranks a file's own rate.
    work = Push(client, column or (), dialect, settings, time_column, time_format, weight_column)
    if each:
        paths_by_map = {target: [path] for target, path in zip(map_names(prefix, paths), paths, strict=True)}
    else:
        paths_by_map = {name: paths}
    for target, its_paths in paths_by_map.items():
        for path in its_paths:
            work.add(target, path, channel)
        for path in noise_paths:
            work.add(target, path, "noise")
    for taught in work.run(again):
        if json:
            print_json(taught)


def _without_noise(paths: list[Path], noise_paths: list[Path]) -> list[Path]:
    """Leave out the noise's files, which a pattern such as *.csv takes in too."""
    noise = {path.resolve() for path in noise_paths}
    for path in paths:
        if path.resolve() in noise:
            say(f"{path} is the noise, so it gets no map of its own.")
    return [path for path in paths if path.resolve() not in noise]
