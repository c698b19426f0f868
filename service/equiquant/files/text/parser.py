"""Turns a block of text into numbers, or says which line is wrong.

Arrow parses a regular block, and one that is regular once it is tidied. Any other is read a row at a time.
"""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyarrow import csv

from equiquant.files.dates import seconds_of, seconds_of_array
from equiquant.files.table import Table
from equiquant.files.text.asides import Asides
from equiquant.files.text.cells import GROUPED, MISSING, Kind, to_number
from equiquant.files.text.layout import Layout, decimals_or_thousands
from equiquant.files.text.lines import Block, count, starts_a_line, without_comments
from equiquant.files.text.rows import Row, split_rows
from equiquant_api.arrays import Array


class Parser:
    """Reads some columns of one table. Any number of threads may use it at once."""

    def __init__(self, table: Table, layout: Layout, columns: Sequence[int]) -> None:
        self._table = table
        self._layout = layout
        self._columns = columns
        self._arrow_names = list(map(str, range(max(layout.body.width, max(columns) + 1))))
        self._asides = Asides(layout, table.notify)
        wanted = list(map(str, columns))
        types = {str(column): pa.string() if column == table.time_column else pa.float64() for column in columns}
        self._conversion = csv.ConvertOptions(
            column_types=types,
            strings_can_be_null=True,
            include_columns=wanted,
            null_values=list(MISSING),
            decimal_point=layout.decimal,
        )

    def parse(self, block: Block) -> Array:
        values = self.parse_regular(block)
        if values is None:
            rows = [self._values(row) for row in self.rows(block)]
            values = np.array(rows, float).reshape(-1, len(self._columns))
        if b'"' in block.text and len(values) < count(block.text, b"\n"):
            self._check_quotations(block)
        return values

    def parse_regular(self, block: Block) -> Array | None:
        """None if Arrow cannot read the block."""
        if self._asides.may_hide_settings(block.text):
            return None
        values = self._arrow(block.text)
        if values is None or self._may_have_false_rows(block.text, values):
            return self._arrow(self._tidy(block.text))
        return values

    def rows(self, block: Block) -> list[Row]:
        """The block's rows of data: no comments, no empty lines, and no repeat of the lines above the data."""
        lines = Block(block.first_line, self._tidy(block.text)).lines()
        rows = split_rows(lines, self._layout.delimiter, block.first_line)
        return self._asides.without_headings([row for row in rows if row.cells])

    def _arrow(self, text: bytes) -> Array | None:
        try:
            table = csv.read_csv(
                pa.py_buffer(text),
                csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=self._arrow_names),
                csv.ParseOptions(delimiter=self._layout.delimiter),
                self._conversion,
            )
        except pa.ArrowInvalid:
            return None
        if not len(table):
            return np.empty((0, len(self._columns)))
        batch = table.combine_chunks().to_batches()[0]
        if self._table.time_column in self._columns:
            place = self._columns.index(self._table.time_column)
            seconds = seconds_of_array(batch[place], self._table.time_format)
            if seconds is None:
                return None
            batch = batch.set_column(place, "seconds", pa.array(seconds))
        values: Array = batch.to_tensor(null_to_nan=True).to_numpy()
        return values

    def _may_have_false_rows(self, text: bytes, values: Array) -> bool:
        """Arrow takes a line of bare delimiters for a row, and a comment too if it has enough of them."""
        starts = [b"# ", b"##"]
        if np.isnan(values[:, 0]).any():
            starts += [self._layout.delimiter.encode(), b'""']
        return any(starts_a_line(text, start) for start in starts)

    def _tidy(self, text: bytes) -> bytes:
        """Without the padding, comments and blank rows that Arrow stumbles over. Every line keeps its number."""
        delimiter = self._layout.delimiter.encode()
        blank = rb"[ \t]|" + re.escape(delimiter)
        if self._layout.body.width > 1:  # In a single column, "" is how a missing value is written.
            blank += b'|""'
        text = b"\n" + text.replace(b"\r", b"").replace("\N{MINUS SIGN}".encode(), b"-")
        text = re.sub(rb"(?m)\n(?:%b)++$" % blank, b"\n", without_comments(text, self._layout.delimiter))
        while b"  " in text:
            text = text.replace(b"  ", b" ")
        for edge in {delimiter, b"\n"} - {b" "}:
            text = text.replace(b" " + edge, edge).replace(edge + b" ", edge)
        return text[1:]

    def _check_quotations(self, block: Block) -> None:
        """Two stray quotation marks, or ditto marks, would make one cell of all the rows between them."""
        lines = block.lines()
        if not any(line.count('"') % 2 for line in lines):
            return
        body = self._layout.body
        for row in self.rows(block):
            own_lines = lines[row.line - block.first_line : row.next_line - block.first_line]
            if len(own_lines) == 1:
                continue
            apart = split_rows([line.replace('"', "") for line in own_lines], self._layout.delimiter)
            filled = [each for each in apart if each.filled and not each.is_comment]
            if len(filled) > 1 and all(len(each.cells) == body.width and body.is_sound(each) for each in filled):
                raise self._table.fault(
                    f"a quotation mark joins lines {row.line:,} to {row.next_line - 1:,}, "
                    "though each is a row of data; remove the mark"
                )

    def _values(self, row: Row) -> list[float]:
        layout = self._layout
        if len(row.cells) != layout.body.width:
            self._check_length(row)
        values = []
        for column in self._columns:
            cell = row.cell(column)
            if column == self._table.time_column and cell not in MISSING:
                value = seconds_of(cell, self._table.time_format)
            else:
                value = to_number(cell, layout.decimal, layout.is_decimal_known)
            if value is None:
                raise self._table.fault(self._explain_cell(row, column))
            values.append(value)
        return values

    def _check_length(self, row: Row) -> None:
        """A row may have empty cells to spare."""
        layout = self._layout
        body = layout.body
        if self._may_be_short(row) if len(row.cells) < body.width else row.extent <= layout.width:
            return
        remedy = self._other_start(row)
        if body.width == 1 and layout.delimiter == ",":
            remedy += (
                "; if the comma is part of a number, give --decimal , or for thousands --delimiter ';' --decimal ."
            )
        cells = f"{body.width} cell{'s' if body.width > 1 else ''}"
        raise self._table.fault(f"line {row.line:,} should have {cells}, not {len(row.cells)}; mend it{remedy}")

    def _may_be_short(self, row: Row) -> bool:
        """A row may lack cells that come after its numbers, if their columns are named or empty."""
        layout = self._layout
        lacking = range(len(row.cells), layout.body.width)
        if any(column not in layout.left_out for column in lacking) or layout.body.texts(row):
            return False
        return all(layout.body.kinds[column] is Kind.EMPTY or any(layout.names[column:]) for column in lacking)

    def _explain_cell(self, row: Row, column: int) -> str:
        cell = row.cell(column)
        place = f"line {row.line:,}, column {self._table.label(column)!r}"
        if column == self._table.time_column:
            return f"{place}: {cell!r:.60} is not a time in the format {self._table.time_format}; mend it"
        other_mark = "," if self._layout.decimal == "." else "."
        if GROUPED[self._layout.decimal].fullmatch(cell):
            return f"{place}: {decimals_or_thousands(cell, other_mark)}"
        remedy = f", or give --decimal {other_mark}" if row.kind(column) is Kind.NUMBER else self._other_start(row)
        return f"{place}: {cell!r:.60} is not a number; mend or empty the cell{remedy}"

    def _other_start(self, row: Row) -> str:
        """The options with which the data would start below this row, if there is reason to think that it does."""
        heading = self._layout.heading
        if self._layout.body.is_names(row) and (row.line < heading.sound_line or self._layout.body.width > 1):
            return f", or give --header-line {row.line} if the table starts with these names"
        if row.line < heading.sound_line:
            header = f"--header-line {heading.names.line} " if heading.names else ""
            return f", or give {header}--data-line {heading.sound_line} if the data starts there"
        return ""
