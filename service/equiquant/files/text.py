"""Delimited text, from a file or a pipe, cut into blocks of whole rows as it arrives."""

import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import chain, starmap
from pathlib import Path

from equiquant.files.dialect import Dialect
from equiquant.files.layout import Layout, find_layout
from equiquant.files.lines import as_utf8, count, end_of_rows
from equiquant.files.output import STANDARD
from equiquant.files.parser import Parser
from equiquant.files.table import Table
from equiquant_api.arrays import Array
from equiquant_api.errors import InvalidArgument
from equiquant_api.limits import MIB

BLOCK_BYTES, LONGEST_ROW = MIB, 16 * MIB
SAMPLE_BYTES, FEWEST_LINES, MOST_LINES = 1 << 15, 16, 500
PARSERS = min(4, os.cpu_count() or 1)
TOTAL = re.compile(rb'^"?(?:grand )?(?:total|sum)s?\b', re.I | re.M)


class Text(Table):
    def __init__(self, path: Path, dialect: Dialect, expected: Sequence[str], notify: Callable[[str], None]) -> None:
        super().__init__(path)
        self._notify_once = cache(notify)  # A file may be read several times.
        chunks, head, layout = self._lines(), b"", None
        while not layout and (chunk := next(chunks, None)) and len(head) < BLOCK_BYTES:
            layout = self._layout_of(head := head + chunk, dialect, expected)
        if not layout:
            raise self.fault("no numbers were found in it; it should be a table with a row for each sample")
        self._layout, self._piped = layout, chain([head], chunks) if self.is_pipe else None
        self.width, self.names, self.numeric = layout.width, layout.names, layout.numeric
        self.reading = f"{layout.delimiter} {layout.decimal} {layout.data_line}"

    def batches(self, columns: Sequence[int]) -> Iterator[Array]:
        parse = Parser(self, self._layout, columns)
        if self._piped:  # To read ahead would hold back the rows that have come.
            yield from starmap(parse, self._blocks(self._piped))
            return
        with ThreadPoolExecutor(PARSERS) as threads:
            pending: deque[Future[Array]] = deque()
            for line, block in self._blocks(self._lines()):
                pending.append(threads.submit(parse, line, block))
                if len(pending) > PARSERS:
                    yield pending.popleft().result()
            yield from map(Future.result, pending)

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

    def _chunks(self) -> Iterator[bytes]:
        self.share_read, size = 0, 0 if self.is_pipe else self.path.stat().st_size
        standard = self.path == STANDARD
        with open(sys.stdin.fileno() if standard else self.path, "rb", buffering=0, closefd=not standard) as file:
            while chunk := file.read(BLOCK_BYTES):
                self.share_read = size and file.tell() / size
                yield chunk

    def _lines(self) -> Iterator[bytes]:
        """Whole lines, as soon as they are there. A file's last comes with those before it."""
        rest = b""
        for chunk in as_utf8(self._chunks()):
            if self.share_read != 1 and (end := chunk.rfind(b"\n") + 1):
                yield rest + memoryview(chunk)[:end]
                rest = chunk[end:]
            elif len(rest := rest + chunk) > LONGEST_ROW:
                raise self.fault(f"a line is longer than {LONGEST_ROW // MIB} MiB; give each sample a row of its own")
        if rest:
            yield rest + b"\n"

    def _blocks(self, chunks: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
        """Whole rows of data, with the number of their first line."""
        line, rest = 1, b""
        for chunk in chunks:
            if line < self._layout.data_line:
                *above, chunk = chunk.split(b"\n", self._layout.data_line - line)
                line += len(above)
            end = end_of_rows(lines := rest + chunk, self._layout.delimiter)
            block, rest = lines[:end], lines[end:]
            if block:
                yield line, self._without_total(line, block) if self.share_read == 1 else block
                line += count(block, b"\n")
            if len(rest) > LONGEST_ROW:
                break
        if rest:
            raise self.fault(f"line {line:,} opens a quotation that is never closed")

    def _without_total(self, line: int, block: bytes) -> bytes:
        last = block.rfind(b"\n", 0, len(block.rstrip(b'\r\n\t ,;"'))) + 1
        if not TOTAL.match(block, last) or TOTAL.search(block, 0, last):
            return block
        line += count(block[:last], b"\n")
        self._notify_once(f"{self}: leaving out line {line:,}, which is a total.")
        return block[:last] + b"\n"
