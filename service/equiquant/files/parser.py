"""Turns a block of whole rows of text into numbers, through Arrow, or says which line is wrong."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyarrow import csv

from equiquant.files.layout import COMMENT, MISSING, NUMBER, Layout
from equiquant.files.lines import lines_above
from equiquant.files.table import Table
from equiquant_api.arrays import Array


class Parser:
    """Any number of threads may use it at once."""

    def __init__(self, table: Table, layout: Layout, columns: Sequence[int]) -> None:
        self._table, self._layout, self._width = table, layout, len(columns)
        self._names, wanted = list(map(str, range(layout.width))), list(map(str, columns))
        self._conversion = csv.ConvertOptions(
            column_types=dict.fromkeys(wanted, pa.float64()),
            include_columns=wanted,
            null_values=list(MISSING),
            decimal_point=layout.decimal,
        )

    def __call__(self, line: int, block: bytes) -> Array:
        """The rows of a block that starts on this line."""
        with suppress(pa.ArrowInvalid):
            rows = self._parse(block)
            if not self._may_have_false_rows(block, rows):
                return rows
        block = self._tidy(block)
        with suppress(pa.ArrowInvalid):
            return self._parse(block)
        try:
            return self._parse(block, ignore_empty_lines=False)  # Fails again, counting the empty rows too.
        except pa.ArrowInvalid as failure:
            raise self._table.fault(self._explain(str(failure), block, line)) from None

    def _parse(self, block: bytes, *, ignore_empty_lines: bool = True) -> Array:
        table = csv.read_csv(
            pa.py_buffer(block),
            csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=self._names),
            csv.ParseOptions(delimiter=self._layout.delimiter, ignore_empty_lines=ignore_empty_lines),
            self._conversion,
        )
        if not len(table):
            return np.empty((0, self._width))
        rows: Array = table.combine_chunks().to_batches()[0].to_tensor(null_to_nan=True).to_numpy()
        return rows

    def _may_have_false_rows(self, block: bytes, rows: Array) -> bool:
        """Arrow takes a line of bare delimiters for a row, and a comment too if it has enough of them."""
        starts = (b"# ", b"##", *(self._layout.delimiter.encode(), b'""') * bool(np.isnan(rows[:, 0]).any()))
        return block.startswith(starts) or any(b"\n" + start in block for start in starts if start[:1] in block)

    def _tidy(self, block: bytes) -> bytes:
        """Without the padding, comments and blank rows that Arrow stumbles over. Every line keeps its number."""
        delimiter = self._layout.delimiter.encode()
        mark, quotes = re.escape(delimiter), rb'|""' * (self._layout.width > 1)
        for odd, plain in (("\r", ""), ("\N{MINUS SIGN}", "-"), ("\N{NO-BREAK SPACE}", " ")):
            block = block.replace(odd.encode(), plain.encode())
        block = re.sub(rb"(?m)\n(?:%b|(?:[ \t]|%b%b)++)$" % (COMMENT.encode(), mark, quotes), b"\n", b"\n" + block)
        while b"  " in block:
            block = block.replace(b"  ", b" ")
        for edge in {delimiter, b"\n"} - {b" "}:
            block = block.replace(b" " + edge, edge).replace(edge + b" ", edge)
        return block[1:]

    def _explain(self, failure: str, block: bytes, line: int) -> str:
        if row := re.search(r"Row #(\d+)", failure):
            line += lines_above(int(row[1]) - 1, block, self._layout.delimiter)
        if cell := re.search(r"column #(\d+).*?invalid value '(.*)'", failure, re.S):
            label, remedy = self._table.label(int(cell[1])), "mend or empty the cell"
            if line == self._layout.data_line:
                remedy += ", or give --header-line and --data-line"
            elif NUMBER.fullmatch(cell[2]):
                remedy += ", or give --decimal"
            return f"line {line:,}, column {label!r}: {cell[2]!r:.60} is not a number; {remedy}"
        if cells := re.search(r"Expected \d+ columns, got (\d+)", failure):
            return f"line {line:,} should have {self._layout.width} cells, not {cells[1]}; mend it"
        return f"from line {line:,}: {failure}"
