"""Delimited text, from a file or a pipe. It is cut into blocks of whole rows as it arrives, and Arrow parses each."""

import codecs
import re
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from equiquant.cli.display import say
from equiquant.cli.files.layout import MISSING, NUMBER, Layout, find_layout
from equiquant.cli.files.table import Table
from equiquant.cli.options import Dialect
from equiquant_protos.arrays import Array
from equiquant_protos.errors import InvalidArgument
from equiquant_protos.limits import MIB

BLOCK_BYTES, LONGEST_ROW = MIB, 16 * MIB
SAMPLE_BYTES, FEWEST_LINES, MOST_LINES = 1 << 15, 16, 500
TOTAL = re.compile(rb'^"?(?:grand )?(?:total|sum)s?\b.*\n', re.I | re.M)

_say_once = cache(say)


class Text(Table):
    def __init__(self, path: Path, dialect: Dialect, expected: Sequence[str]) -> None:
        super().__init__(path)
        chunks, head = self._read(), b""
        for chunk in chunks:
            head += chunk
            if (layout := self._layout_of(head, dialect, expected)) or len(head) > LONGEST_ROW:
                break
        else:
            layout = None
        if not layout:
            raise self.fault("no numbers were found in it; it should be a table with a row for each sample")
        self._layout, self._piped = layout, chain([head], chunks) if self.is_pipe else None
        self.width, self.names, self.numeric = layout.width, layout.names, layout.numeric
        self.reading = f"{layout.delimiter} {layout.decimal} {layout.data_line}"

    def batches(self, columns: Sequence[int]) -> Iterator[Array]:
        for line, block in self._blocks():
            if self.share_read == 1:
                block = self._without_total(line, block)
            try:
                rows = self._parse(block, columns)
                if not (self._may_have_blank_row(block) and np.isnan(rows).all(axis=1).any()):
                    yield rows
                    continue
            except pa.ArrowInvalid:
                pass
            yield self._parse_untidy(line, block, columns)

    def _layout_of(self, head: bytes, dialect: Dialect, expected: Sequence[str]) -> Layout | None:
        if head.count(b"\0", 0, 64) > 1:
            raise self.fault("not a format that can be read; use CSV, TSV, Parquet, NPY, WAV, FLAC or an image")
        lines = head.decode(errors="replace").replace("\r", "").split("\n")
        sampled = min(max(head.count(b"\n", 0, SAMPLE_BYTES), FEWEST_LINES), MOST_LINES)
        sampled += dialect.data_line or dialect.header_line or 0
        try:
            return find_layout(lines[:sampled], dialect, expected) or find_layout(lines, dialect, expected)
        except InvalidArgument as error:
            raise self.fault(str(error)) from None

    def _read(self) -> Iterator[bytes]:
        """Whole lines of UTF-8 that end in a line feed, as soon as they are there."""
        chunks = self._read_bytes()
        first = next(chunks, b"")
        chunks = chain([first.removeprefix(codecs.BOM_UTF8)], chunks)
        if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            chunks = map(str.encode, codecs.iterdecode(chunks, "utf-16", "replace"))
        rest, after_return = b"", False
        for chunk in chunks:
            chunk, after_return = chunk.removeprefix(b"\n" * after_return), chunk.endswith(b"\r")
            if _has_bare_return(chunk):
                chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if end := chunk.rfind(b"\n") + 1:
                yield rest + memoryview(chunk)[:end] + (chunk[end:] + b"\n" if self.share_read == 1 else b"")
                rest = b"" if self.share_read == 1 else chunk[end:]
            elif len(rest := rest + chunk) > LONGEST_ROW:
                raise self.fault("a line is longer than 16 MiB; it should have a row for each sample")
        if rest:
            yield rest + b"\n"

    def _read_bytes(self) -> Iterator[bytes]:
        self.share_read, size = 0, 0 if self.is_pipe else self.path.stat().st_size
        standard = self.path == Path("-")
        with open(sys.stdin.fileno() if standard else self.path, "rb", buffering=0, closefd=not standard) as file:
            while chunk := file.read(BLOCK_BYTES):
                self.share_read = size and min(1, file.tell() / size)
                yield chunk

    def _blocks(self) -> Iterator[tuple[int, bytes]]:
        """Whole rows of data, with the number of their first line."""
        line, rest = 1, b""
        for chunk in self._piped or self._read():
            if line < self._layout.data_line:
                *above, chunk = chunk.split(b"\n", self._layout.data_line - line)
                line += len(above)
            block = rest + chunk
            end = self._end_of_rows(block)
            block, rest = block[:end], block[end:]
            if block:
                yield line, block
                line += _count(block, b"\n")
            if len(rest) > LONGEST_ROW:
                break
        if rest:
            raise self.fault(f"line {line:,} opens a quotation that is never closed")

    def _end_of_rows(self, block: bytes) -> int:
        """The last line break that is not inside a quoted cell."""
        end = len(block)
        if b'"' in block and _count(block, b'"') % 2:
            mark = self._layout.delimiter
            closed = re.compile(rb'(?:[^"]++|%b|(?<=[^%b\n])")*+' % (_quoted(mark), re.escape(mark.encode())))
            while (match := closed.match(block, 0, end)) and match.end() < end:
                end = block.rfind(b"\n", 0, match.end()) + 1
        return end

    def _without_total(self, line: int, block: bytes) -> bytes:
        last = block.rfind(b"\n", 0, len(block.rstrip(b'\r\n\t ,;"'))) + 1
        if TOTAL.match(block, last) and not TOTAL.search(block, 0, last):
            line += _count(block[:last], b"\n")
            _say_once(f"{self}: leaving out line {line:,}, which is a total.")
            return block[:last] + b"\n"
        return block

    def _may_have_blank_row(self, block: bytes) -> bool:
        starts = (self._layout.delimiter.encode(), b'""', b"#")
        return block.startswith(starts) or any(b"\n" + start in block for start in starts if start[:1] in block)

    def _parse(self, block: bytes, columns: Sequence[int], *, ignore_empty_lines: bool = True) -> Array:
        names, wanted = list(map(str, range(self.width))), list(map(str, columns))
        table = csv.read_csv(
            pa.py_buffer(block),
            csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=self._layout.delimiter, newlines_in_values=True, ignore_empty_lines=ignore_empty_lines
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.float64()),
                include_columns=wanted,
                null_values=list(MISSING),
                decimal_point=self._layout.decimal,
            ),
        )
        if not len(table):
            return np.empty((0, len(columns)))
        rows: Array = table.combine_chunks().to_batches()[0].to_tensor(null_to_nan=True).to_numpy()
        return rows

    def _parse_untidy(self, line: int, block: bytes, columns: Sequence[int]) -> Array:
        """Drop the padding, comments and blank rows that Arrow stumbles over. Every line keeps its number."""
        delimiter = self._layout.delimiter.encode()
        mark, quotes = re.escape(delimiter), rb'|""' * (self.width > 1)
        block = block.replace(b"\r", b"")
        block = block.replace("\N{MINUS SIGN}".encode(), b"-").replace("\N{NO-BREAK SPACE}".encode(), b" ")
        block = re.sub(rb"(?m)^(?:#(?!N/A).*|(?:[ \t]|%b%b)++)$" % (mark, quotes), b"", block)
        block = re.sub(rb"(?m)^ +| +$", b"", block)
        block = re.sub(rb" +%b *|%b +" % (mark, mark), delimiter, block)
        try:
            return self._parse(block, columns)
        except pa.ArrowInvalid as error:
            failure = error
        try:
            self._parse(block, columns, ignore_empty_lines=False)  # Fails again, counting the empty rows too.
        except pa.ArrowInvalid as error:
            failure = error
        raise self.fault(self._explain(str(failure), block, line))

    def _explain(self, failure: str, block: bytes, line: int) -> str:
        if row := re.search(r"Row #(\d+)", failure):
            line = _line_of(int(row[1]), block, self._layout.delimiter) + line - 1
        if cell := re.search(r"column #(\d+).*?invalid value '(.*)'", failure, re.S):
            remedy = "mend or empty the cell"
            if line == self._layout.data_line:
                remedy += ", or give --header-line and --data-line"
            elif NUMBER.fullmatch(cell[2]):
                remedy += ", or give --decimal"
            return f"line {line:,}, column {self.label(int(cell[1]))!r}: {cell[2]!r:.60} is not a number; {remedy}"
        if count := re.search(r"Expected \d+ columns, got (\d+)", failure):
            return f"line {line:,} should have {self.width} cells, not {count[1]}; mend it"
        return f"from line {line:,}: {failure}"


def _line_of(row: int, block: bytes, delimiter: str) -> int:
    """Where a row starts, both counted from 1. They differ after a quoted line break."""
    flat = re.sub(_quoted(delimiter), lambda cell: cell[0].replace(b"\n", b"\r"), block)
    return row + sum(line.count(b"\r") for line in flat.split(b"\n")[: row - 1])


def _quoted(delimiter: str) -> bytes:
    """The pattern of a quoted cell. A quotation mark anywhere but at a cell's start is only a character."""
    return rb'(?<![^%b\n])"(?:[^"]|"")*+"' % re.escape(delimiter.encode())


def _has_bare_return(chunk: bytes) -> bool:
    letters = np.frombuffer(chunk, np.uint8)
    return b"\r" in chunk and bool(
        chunk.endswith(b"\r") or ((letters[:-1] == ord("\r")) > (letters[1:] == ord("\n"))).any()
    )


def _count(block: bytes, byte: bytes) -> int:
    """Several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(byte)))
