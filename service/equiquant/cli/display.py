"""Results go to standard output, messages and progress to standard error. Users' text is never read as markup."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from equiquant_api.options import Options

MOST_LISTED = 12  # About a line of names.


def say(message: str) -> None:
    """Tell the user something that is not the command's result."""
    print(printable(message), file=sys.stderr, flush=True)


def how_to_give_noise(name: str) -> str:
    return f"To fill the noise channel, run: equiquant push {name} --noise FILE"


def printable(text: str) -> str:
    """One line, without the control characters by which a column's name could steer a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def listed(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    more = len(names) - MOST_LISTED
    return ", ".join(names[:MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def size_of(options: "Options") -> str:
    if options.kind == "scalar":
        return f"{counted(options.columns, 'column')}, {options.levels:,} levels"
    return f"{counted(options.dim, 'dimension')}, {'x'.join(map(str, options.shape))} units"


def print_json(content: Any) -> None:
    """One line of strict JSON, in which a number that is not finite is null."""
    from pydantic_core import to_jsonable_python

    plain = to_jsonable_python(content, fallback=lambda array: array.tolist())
    # Python writes NaN and Infinity into JSON, and only its parser has a hook for them.
    strict = json.loads(json.dumps(plain), parse_constant=lambda _: None)
    print(json.dumps(strict), flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that are never cut short, and fast for any number of rows. Numbers stand to the right."""
    from rich.cells import cell_len

    columns = []
    for title, *cells in zip(header, *rows, strict=True):
        texts = [printable(title), *_texts(cells)]
        width = max(map(cell_len, texts))
        is_numeric = any(isinstance(cell, int | float) for cell in cells)
        pads = (" " * (width - cell_len(text)) for text in texts)
        columns.append([pad + text if is_numeric else text + pad for pad, text in zip(pads, texts, strict=True)])
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())


def _texts(cells: Sequence[object]) -> list[str]:
    """Floats get six digits, or as many more as it takes to tell them apart."""
    # Floats that agree to 12 digits differ only by rounding, and need not be told apart.
    distinct = {float(f"{cell:.12g}") for cell in cells if isinstance(cell, float) and math.isfinite(cell)}
    digits = 6
    while len({f"{cell:.{digits}g}" for cell in distinct}) < len(distinct):
        digits += 1

    def text(cell: object) -> str:
        if isinstance(cell, float):
            return f"{cell:.{digits}g}"
        if type(cell) is int:
            return f"{cell:,}"
        return "-" if cell is None else printable(str(cell))

    return list(map(text, cells))


@contextmanager
def progress(title: str, *, endless: bool, quiet: bool = False) -> Iterator[Callable[[int, float], None]]:
    """A bar, where a person watches. The function that it gives takes the rows done, and their share of all."""
    if quiet or not sys.stderr.isatty():
        yield lambda rows, share: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[rows]:,} rows"),
        TimeElapsedColumn() if endless else TimeRemainingColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(title), total=None if endless else 1, rows=0)
        yield lambda rows, share: bar.update(task, completed=share, rows=rows)
