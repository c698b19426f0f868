"""Delimited text as a table, cut into blocks of whole rows as it arrives."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import chain, islice

import numpy as np

from equiquant.files.table import Request, Table
from equiquant.files.text.asides import Asides
from equiquant.files.text.cells import Kind
from equiquant.files.text.footer import without_footer
from equiquant.files.text.layout import EMPTY_SO_FAR, Layout, find_layout
from equiquant.files.text.lines import Block, count, end_of_rows, starts_a_line
from equiquant.files.text.parser import Parser
from equiquant.files.text.rows import LONGEST_ROW, column_kind
from equiquant.files.text.source import Unreadable, as_utf8, read_chunks, with_line_feeds, without_padding
from equiquant_api.arrays import Array
from equiquant_api.errors import InvalidArgument
from equiquant_api.limits import MIB

BLOCK_BYTES = MIB
# The layout is found from the lines in this many bytes, within these bounds. Python splits them in some milliseconds.
SAMPLE_BYTES = 32 * 1024
FEWEST_SAMPLED = 16
MOST_SAMPLED = 500
PARSERS = min(4, os.cpu_count() or 1)  # More would outrun the server.


class Text(Table):
    options = ("delimiter", "decimal", "header_line", "data_line")

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        chunks = self._whole_lines()
        self._head, self._layout = self._read_head(chunks)
        self._rest_of_pipe = chunks if self.is_pipe else None
        layout = self._layout
        self.width = layout.width
        self.names = layout.names
        self.left_out = dict(layout.left_out)
        self.reading = f"{layout.delimiter} {layout.decimal} {layout.heading.data_line}"
        self._asides = Asides(layout, self.notify)
        self._asides.tell_of_comments_above()
        if doubtful := layout.heading.doubtful:
            self.notify(
                f"taking line {doubtful[-1].line} and those above it for settings; "
                f"give --data-line {doubtful[0].line} if they are data."
            )

    @cached_property
    def numeric(self) -> list[int]:
        """A column that starts empty is followed to its first values: to the end of a file, if it has a name."""
        empty = [column for column in range(self._layout.body.width) if self.left_out.get(column) == EMPTY_SO_FAR]
        named = [column for column in empty if self.names and self.names[column]]
        if named and not self.is_pipe:
            for column in self._follow(named, self._blocks(self._whole_lines())):
                self.left_out[column] = Kind.EMPTY.value
            empty = [column for column in empty if column not in named]
        self._follow(empty, self._blocks([self._head], is_whole=False))
        return super().numeric

    def batches(self, columns: Sequence[int]) -> Iterator[Array]:
        parse = Parser(self, self._layout, columns).parse
        if self._rest_of_pipe:  # To read ahead would hold back the rows that have come.
            yield from map(parse, self._blocks(chain([self._head], self._rest_of_pipe)))
            return
        blocks = self._blocks(self._whole_lines())
        yield from map(parse, islice(blocks, 1))  # A caller may want no more than a first look.
        with ThreadPoolExecutor(PARSERS) as threads:
            pending: deque[Future[Array]] = deque()
            for block in blocks:
                pending.append(threads.submit(parse, block))
                if len(pending) > PARSERS:
                    yield pending.popleft().result()
            yield from map(Future.result, pending)

    def _time_texts(self, column: int) -> Iterator[Sequence[str]]:
        parser = Parser(self, self._layout, [column])
        # A pipe can be read only once, so its first lines must settle the format.
        blocks = self._blocks([self._head], is_whole=False) if self.is_pipe else self._blocks(self._whole_lines())
        return ([row.cell(column) for row in parser.rows(block)] for block in blocks)

    def _utf8(self) -> Iterator[bytes]:
        """The file's text, cut anywhere."""
        return without_padding(with_line_feeds(as_utf8(self._bytes())))

    def _bytes(self) -> Iterator[bytes]:
        for chunk in read_chunks(self.path, BLOCK_BYTES):
            self.share_read = chunk.share_read
            yield chunk.content

    def _whole_lines(self) -> Iterator[bytes]:
        """Lines as soon as they are there. A file's last comes with those before it, even without its line break."""
        rest = b""
        try:
            for chunk in self._utf8():
                end = chunk.rfind(b"\n") + 1
                is_short_file = self.share_read == 1 and len(rest) + len(chunk) < BLOCK_BYTES
                if end and not is_short_file:
                    yield rest + memoryview(chunk)[:end]
                    rest = chunk[end:]
                else:
                    rest += chunk
                if len(rest) > LONGEST_ROW:
                    raise Unreadable(f"a line is longer than {LONGEST_ROW // MIB} MiB; give each sample its own row")
        except Unreadable as error:
            raise self.fault(str(error)) from None
        if rest:
            yield rest + b"\n"

    def _read_head(self, chunks: Iterator[bytes]) -> tuple[bytes, Layout]:
        """As much of the text as it takes to find the layout."""
        head = b""
        for chunk in chunks:
            head += chunk
            if layout := self._layout_of(head):
                return head, layout
            if len(head) >= BLOCK_BYTES:
                break
        if starts_a_line(head, b"# "):
            raise self.fault("no numbers were found in it outside its comments; remove the # from any row of data")
        raise self.fault("no numbers were found in it; it should be a table with a row for each sample")

    def _layout_of(self, head: bytes) -> Layout | None:
        dialect, expected = self.request.dialect, self.request.expected
        sampled = min(max(head.count(b"\n", 0, SAMPLE_BYTES), FEWEST_SAMPLED), MOST_SAMPLED)
        sampled += dialect.data_line or dialect.header_line or 0
        sample = b"\n".join(head.split(b"\n", sampled)[:sampled])
        try:
            layout = find_layout(Block(1, sample).lines(), dialect, expected)
            return layout or find_layout(Block(1, head).lines(), dialect, expected)
        except InvalidArgument as error:
            raise self.fault(str(error)) from None

    def _blocks(self, chunks: Iterable[bytes], is_whole: bool = True) -> Iterator[Block]:
        """The rows of data. Only in the whole text is the end a footer, and an open quotation a fault."""
        blocks = map(self._asides.unmark_labels, self._below_heading(chunks, is_whole))
        whole = self._asides.keep_headings_whole(blocks)
        return without_footer(whole, self._layout, self.notify) if is_whole else whole

    def _below_heading(self, chunks: Iterable[bytes], is_whole: bool) -> Iterator[Block]:
        data_line = self._layout.heading.data_line
        line = 1
        rest = b""
        for chunk in chunks:
            if line < data_line:
                *above, chunk = chunk.split(b"\n", data_line - line)
                line += len(above)
            text = rest + chunk
            end = end_of_rows(text, self._layout.delimiter)
            rest = text[end:]
            if end:
                yield Block(line, text[:end])
                line += count(text[:end], b"\n")
            if len(rest) > LONGEST_ROW:
                break
        if rest and is_whole:
            raise self.fault(f"line {line:,} opens a quotation that is never closed")

    def _follow(self, columns: Sequence[int], blocks: Iterator[Block]) -> Sequence[int]:
        """Settle whether each empty column holds numbers, by the first block that fills it. Gives those still empty."""
        while columns and (block := next(blocks, None)):
            parser = Parser(self, self._layout, columns)
            values = parser.parse_regular(block)
            if values is not None and np.isnan(values).all():
                continue
            rows = parser.rows(block)
            kinds = {column: column_kind(rows, column) for column in columns}
            for column, kind in kinds.items():
                if kind is Kind.NUMBER:
                    del self.left_out[column]
                elif kind is not Kind.EMPTY:
                    self.left_out[column] = kind.value
            columns = [column for column, kind in kinds.items() if kind is Kind.EMPTY]
        return columns
