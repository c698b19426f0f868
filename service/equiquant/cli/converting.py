"""Turns one file into another, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from equiquant.cli.columns import labels
from equiquant.cli.display import counted, progress, say
from equiquant.cli.file_columns import describe, matching_columns
from equiquant.files import open_table
from equiquant.files.dialect import Dialect
from equiquant.files.output import STANDARD
from equiquant.files.table import Table
from equiquant.files.text.cells import MISSING, NUMBER
from equiquant.files.writers import Form, write_rows
from equiquant_api.arrays import Array
from equiquant_api.errors import InvalidArgument

if TYPE_CHECKING:
    from equiquant_client import AnyMap


@dataclass
class Conversion:
    """Some columns of a file that is read, and the file that is written from them."""

    table: Table
    columns: Sequence[int]
    output: Path
    form: Form

    def __post_init__(self) -> None:
        if self.output != STANDARD and self.output.resolve() == self.table.path.resolve():
            raise InvalidArgument(f"{self.output} is the input too; write to another file")

    @classmethod
    def for_map(
        cls, model: "AnyMap", file: Path, wanted: Sequence[str], dialect: Dialect, output: Path, rate: int | None
    ) -> Self:
        """A conversion of the file's columns that match a map's."""
        table = open_table(file, dialect, wanted or model.row_format.names, say)
        columns = matching_columns(table, wanted, model.row_format)
        say(f"{table}: {describe(table, columns)}.")
        names = list(map(table.label, columns)) if table.names else labels(model)
        own_rate = table.rate_of(columns) or getattr(model.options, "sample_rate", None)
        return cls(table, columns, output, Form(fit_for_header(names), rate or own_rate, table.size))

    def run(self, convert: Callable[[Array], Array], names: Sequence[str] | None = None) -> None:
        """Write `convert` of each batch of rows, under these names or else the input's."""
        self.run_stream(partial(map, convert), names)

    def run_stream(
        self, convert: Callable[[Iterator[Array]], Iterator[Array]], names: Sequence[str] | None = None
    ) -> None:
        """`run`, for a conversion whose output may lag behind its input."""
        count = 0

        def batches() -> Iterator[Array]:
            nonlocal count
            for rows in filter(len, self.table.batches(self.columns)):
                yield rows
                count += len(rows)
                show(count, self.table.share_read)
            if not count:
                raise self.table.fault("it has no rows")

        with progress(self.table.path.name, endless=self.table.is_pipe, quiet=self.output == STANDARD) as show:
            write_rows(self.output, self.form._replace(names=names or self.form.names), convert(batches()))
        if self.output != STANDARD:
            say(f"Wrote {counted(count, 'row')} to {self.output}.")


def fit_for_header(names: Sequence[str]) -> list[str]:
    """A name that is a number would be read back as data."""
    return [f"column {name}" if NUMBER.fullmatch(name) or name in MISSING else name for name in names]
