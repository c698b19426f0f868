"""Turns one file into another, a batch at a time."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from equiquant.cli.codebooks import Legend, beside
from equiquant.cli.columns import labels
from equiquant.cli.display import counted, listed, progress, say
from equiquant.cli.file_columns import describe, matching_columns
from equiquant.files import open_table
from equiquant.files.dialect import Dialect
from equiquant.files.layout import MISSING, NUMBER
from equiquant.files.output import STANDARD, writing
from equiquant.files.table import Table
from equiquant.files.writers import Form, write_rows
from equiquant_api.arrays import Array
from equiquant_client import AnyMap, InvalidArgument

FULL_SCALE = 2.0**31  # Of the 32-bit integers in a WAV file of codes.


@dataclass
class Conversion:
    table: Table
    columns: Sequence[int]
    output: Path
    form: Form

    def __post_init__(self) -> None:
        if self.output != STANDARD and self.output.resolve() == self.table.path.resolve():
            raise InvalidArgument(f"{self.output} is the input too; write to another file")

    @classmethod
    def for_map(
        cls, model: AnyMap, file: Path, wanted: Sequence[str], dialect: Dialect, output: Path, rate: int | None
    ) -> Self:
        table = open_table(file, dialect, wanted or model.row_format.names, say)
        columns = matching_columns(table, wanted, model.row_format)
        say(f"{table}: {describe(table, columns)}.")
        names = list(map(table.label, columns)) if table.names else labels(model)
        return cls(table, columns, output, Form(_fit_for_header(names), rate or table.rate, table.size))

    def run(self, convert: Callable[[Array], Array], names: Sequence[str] | None = None) -> None:
        count = 0

        def batches() -> Iterator[Array]:
            nonlocal count
            for rows in filter(len, self.table.batches(self.columns)):
                yield convert(rows)
                show(count := count + len(rows), self.table.share_read)
            if not count:
                raise self.table.fault("it has no rows")

        with progress(self.table.path.name, endless=self.table.is_pipe, quiet=self.output == STANDARD) as show:
            write_rows(self.output, self.form._replace(names=names or self.form.names), batches())
        if self.output != STANDARD:
            say(f"Wrote {counted(count, 'row')} to {self.output}.")


def quantize(
    job: Conversion,
    model: AnyMap,
    view: dict[str, Any],
    values: bool,
    distances: bool,
    codebook: Path | None,
) -> None:
    """The whole file gets the codebooks of one moment, though the map may go on learning."""
    if codebook and codebook.resolve() in (job.table.path.resolve(), job.output.resolve()):
        raise InvalidArgument(f"the codebook would replace {codebook}; give it a file of its own")
    books = model.codebooks(**view)
    legend = Legend(books, job.form.names, model.options.complex, job.form.rate, job.form.size)
    if distances and (values or not legend.is_vector):
        raise InvalidArgument("--distances is for vector maps, and is written in place of --values")
    if unready := [name for name, book in zip(legend.columns, books, strict=False) if not book]:
        say(f"These columns are not ready, and get the code -1: {listed(unready)}.")
    unmoved = legend.is_vector  # The server's search for the nearest unit is far faster, while it has the same units.

    def convert(rows: Array) -> Array:
        nonlocal unmoved
        rows = model.row_format.check(rows)
        if unmoved:
            served = model.quantize(rows, **view)
            unmoved = served.codebooks == books
        codes = served.codes[:, None] if unmoved else legend.quantize(rows)
        if distances:
            return np.asarray(np.linalg.norm(rows - legend.decode(codes), axis=1, keepdims=True))
        return legend.decode(codes) if values else codes

    run = partial(job.run, convert, ["distance"] if distances else None if values else legend.code_names)
    if (values or distances) and not codebook:
        return run()
    content = json.dumps(legend.to_dict()).encode()
    if job.output == STANDARD:
        # Codes leave as they are made, so their codebook goes first. Its name keeps it from replacing another.
        path = codebook or beside(Path(f"{model.name}-{hashlib.sha256(content).hexdigest()[:8]}"))
        with writing(path) as file:
            file.write(content)
        say(f"Wrote the codebook to {path}.")
        return run()
    with writing(path := codebook or beside(job.output)) as file:
        file.write(content)
        run()
    return say(f"Wrote the codebook to {path}.")


def decode(file: Path, codebook: Path | None, dialect: Dialect, output: Path, rate: int | None) -> None:
    if not codebook and not (file != STANDARD and beside(file).exists()):
        raise InvalidArgument(f"there is no codebook beside {file}; give the one that made the codes with --codebook")
    legend, table = Legend.read(codebook or beside(file)), open_table(file, dialect, notify=say)
    if len(table.numeric) != len(legend.code_names):
        raise table.fault(f"it has {len(table.numeric)} numeric columns, and the codebook {len(legend.code_names)}")

    def convert(rows: Array) -> Array:
        rows = np.where(np.isnan(rows), -1, rows * FULL_SCALE if table.rate else rows)
        codes = rows.clip(-FULL_SCALE, FULL_SCALE).astype(np.int64)
        if (codes != rows).any():
            raise table.fault(f"{rows[codes != rows][0]} is not a code; give a file that `quantize` wrote")
        return legend.decode(codes)

    form = Form(_fit_for_header(legend.columns), rate or legend.rate or table.rate, legend.size)
    Conversion(table, table.numeric, output, form).run(convert)


def _fit_for_header(names: Sequence[str]) -> list[str]:
    """A name that is a number would be read back as data."""
    return [f"column {name}" if NUMBER.fullmatch(name) or name in MISSING else name for name in names]
