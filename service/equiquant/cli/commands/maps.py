"""The commands that make, describe, combine and delete maps."""

import json as jsonlib
from typing import TYPE_CHECKING, Annotated, Any

import typer

from equiquant.cli.display import listed, print_json, print_table, say, size_of
from equiquant.cli.kinds import scalar_only
from equiquant.cli.options import (
    Channel,
    HalfLife,
    HalfLifeSeconds,
    Json,
    Levels,
    Name,
    Rule,
    SampleRate,
    Shape,
    given,
    lattice,
)
from equiquant_api.errors import InvalidArgument

if TYPE_CHECKING:
    from equiquant_client import Client

Labels = Annotated[list[str] | None, typer.Option("--label", help="A label. Repeat it for more.", metavar="KEY=VALUE")]


def create(
    client: "Client",
    name: Name,
    levels: Levels = None,
    column: Annotated[list[str] | None, typer.Option(help="A column's name. Repeat it for more.")] = None,
    columns: Annotated[int | None, typer.Option(help="A number of columns without names.")] = None,
    half_life: HalfLife = None,
    half_life_seconds: HalfLifeSeconds = None,
    sample_rate: SampleRate = None,
    clean_min: Annotated[float | None, typer.Option(help="The least possible clean value.")] = None,
    clean_max: Annotated[float | None, typer.Option(help="The greatest possible clean value.")] = None,
    complex: Annotated[bool, typer.Option("--complex", help="Samples are complex numbers.")] = False,
    dim: Annotated[
        int | None,
        typer.Option(
            help="Make a vector map, of this many dimensions.", show_default="one for each --column, with --shape"
        ),
    ] = None,
    shape: Shape = None,
    seed: Annotated[int | None, typer.Option(help="A vector map's random seed.", show_default="0")] = None,
    rule: Rule = None,
    option: Annotated[list[str] | None, typer.Option(help="An option of the rule.", metavar="NAME=VALUE")] = None,
    label: Labels = None,
    exist_ok: Annotated[bool, typer.Option("--exist-ok", help="Accept a map that has these options.")] = False,
) -> None:
    """Create an empty map. `push` makes one by itself, with fewer options.

    Examples:

        equiquant create rig --levels 64 --column flow --column pressure --half-life-seconds 3600

        equiquant create palette --dim 3 --shape 8x8 --rule kmeans
    """
    from equiquant_api.options import ScalarOptions, VectorOptions

    if column and columns:
        raise InvalidArgument("give the columns' names with --column or their number with --columns, not both")
    names = column or None
    has_bounds = clean_min is not None or clean_max is not None
    vector = given(dim=dim, shape=lattice(shape), seed=seed)
    scalar = given(
        levels=levels,
        columns=columns or (None if vector else names),
        half_life=None if vector else half_life,
        half_life_seconds=half_life_seconds,
        sample_rate=sample_rate or None,
        clean_bounds=(clean_min, clean_max) if has_bounds else None,
        complex=complex or None,
    )
    rule_options = dict(map(_assignment, option or ()))
    if vector and scalar:
        raise InvalidArgument("--dim, --shape and --seed make a vector map, which takes no options of a scalar map")
    if vector and dim is None and not (shape and names):
        raise InvalidArgument("a vector map needs --dim, or --shape and its columns' names with --column")
    misplaced = rule_options.keys() & {*scalar, *VectorOptions.model_fields, "name", "exist_ok"}
    if misplaced:
        raise InvalidArgument(f"{min(misplaced)} is not an option of the rule; leave it out of --option")
    options: ScalarOptions | VectorOptions
    if vector:
        rule_options |= given(half_life=half_life)
        options = VectorOptions.checked(**vector, **given(rule=rule), columns=names, rule_options=rule_options)
    else:
        options = ScalarOptions.checked(**scalar, **given(rule=rule), **rule_options)
    client.create(name, options, labels=_labels(label), exist_ok=exist_ok)
    say(f"The {options.kind} map {name} is ready.")


def list_maps(
    client: "Client",
    prefix: Annotated[str, typer.Argument(help="List only the names that start so.")] = "",
    label: Labels = None,
    json: Json = False,
) -> None:
    """List the maps, with what each channel has learned. With --label, only those that have it.

    Example:

        equiquant list --json
    """
    infos = client.list(prefix, _labels(label))
    if json:
        return print_json(infos)
    rows = (
        (info.name, info.options.kind, info.options.rule, size_of(info.options), *_by_channel(info.learned))
        for info in infos
    )
    return print_table(("map", "kind", "rule", "size", "observed", "noise"), rows)


def show(client: "Client", name: Name, json: Json = False) -> None:
    """Show a map's options and counts.

    Example:

        equiquant show mic --json
    """
    info = client.map(name).info()
    if json:
        return print_json(info)
    options = info.options.model_dump()
    options |= options.pop("rule_options", {})
    options["labels"] = ", ".join(f"{key}={value}" for key, value in info.labels.items())
    options["names"] = listed(info.names)
    shown = {key: value for key, value in options.items() if value not in (None, "", (None, None))}
    print_table(("map", name), ((key, str(value)) for key, value in shown.items()))
    print()
    rows = [("learned", *_by_channel(info.learned)), ("skipped", *_by_channel(info.skipped))]
    return print_table(("", "observed", "noise"), rows)


def label(
    client: "Client",
    name: Name,
    labels: Annotated[list[str], typer.Argument(help="Each as KEY=VALUE. KEY= removes one.", metavar="KEY=VALUE...")],
) -> None:
    """Set or remove some of a map's labels, and keep the others.

    Example:

        equiquant label mic site=lab-2 trial=
    """
    model = client.map(name)
    changed = model.info().labels | _labels(labels)
    model.set_labels({key: value for key, value in changed.items() if value})
    say(f"Labelled {name}.")


def delete(client: "Client", names: Annotated[list[str], typer.Argument(help="The maps.")]) -> None:
    """Delete maps for good, with their pins and producers.

    Example:

        equiquant delete trial-1 trial-2
    """
    models = [client.map(name) for name in dict.fromkeys(names)]  # All first, so that a misspelt name deletes nothing.
    for model in models:
        client.delete(model.name)
        say(f"Deleted {model.name}.")


def reset(
    client: "Client", name: Name, channel: Annotated[Channel, typer.Option(help="The channel to empty.")]
) -> None:
    """Forget what one channel has learned, and which files it came from. Lifetime counts stay.

    Example:

        equiquant reset mic --channel noise
    """
    client.map(name).reset(channel)
    say(f"The {channel} channel of {name} is empty.")


def merge(client: "Client", name: Name, other: Annotated[str, typer.Argument(help="The map to add to it.")]) -> None:
    """Add all that another scalar map with equal options has learned.

    Example:

        equiquant merge week monday
    """
    if name == other:
        raise InvalidArgument(f"{name} would count everything twice; name two maps")
    client.map(name).merge(client.map(other))
    say(f"Added {other} to {name}.")


def copy_channel(
    client: "Client",
    name: Name,
    other: Annotated[str, typer.Argument(help="The map to copy from.")],
    channel: Annotated[Channel, typer.Option(help="The channel to replace.")] = "noise",
) -> None:
    """Replace one channel of a scalar map with another map's.

    Example:

        equiquant copy-channel stained control --channel noise
    """
    if name == other:
        raise InvalidArgument(f"{name} already has its own {channel} channel; name two maps")
    scalar_only(client.map(name), "copy-channel").copy_channel(client.map(other), channel)
    say(f"{name} now has the {channel} channel of {other}.")


def _by_channel(counts: dict[Channel, int]) -> tuple[int, int]:
    return counts["observed"], counts["noise"]


def _labels(texts: list[str] | None) -> dict[str, str]:
    labels = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise InvalidArgument(f"write a label as KEY=VALUE, got {text!r}")
        if key in labels:
            raise InvalidArgument(f"the label {key} is given twice, and a map has one value for it")
        labels[key] = value
    return labels


def _assignment(text: str) -> tuple[str, Any]:
    """Read NAME=VALUE. The value is JSON where it can be, and otherwise text."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InvalidArgument(f"write --option as NAME=VALUE, got {text!r}")
    try:
        return key.replace("-", "_"), jsonlib.loads(value)
    except ValueError:
        return key.replace("-", "_"), value
