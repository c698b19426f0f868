"""Leaves out what stands below the data: totals and other summaries, and notes such as `End of file`."""

import re
from collections.abc import Callable, Iterable, Iterator

from equiquant.files.text.cells import Kind, is_fault
from equiquant.files.text.layout import ROW_INDEX, UNNAMED_INDEX, Layout
from equiquant.files.text.lines import Block, count, line_start
from equiquant.files.text.rows import Row, split_rows

_TOTAL = r"(?:grand )?(?:total|sum)s?\b"
STARTS_WITH_TOTAL = re.compile(rb'^"?' + _TOTAL.encode(), re.I | re.M)
ONLY_TOTAL = re.compile(_TOTAL + r"\W*(?:\(.*\))?", re.I)
STATISTIC = re.compile(
    r"(?:mean|average|avg|median|min(?:imum)?|max(?:imum)?|count|sd|std|st(?:d|andard)?\W*dev(?:iation)?)\W*", re.I
)
LONGEST_FOOTER = 1000  # Lines, with the empty ones. The search for a footer goes no further up.


def without_footer(blocks: Iterable[Block], layout: Layout, notify: Callable[[str], None]) -> Iterator[Block]:
    """Lines that may be the footer are held back until the file ends, or more data shows that they are not."""
    held = Block(0, b"")
    data = held
    for block in blocks:
        if held.text:
            block = Block(held.first_line, held.text + block.text)
        start = _footer_start(block.text, data.text, layout)
        data = Block(block.first_line, block.text[:start])
        footer = block.text[start:]
        held = Block(data.first_line + count(data.text, b"\n") if footer else 0, footer)
        if data.text:
            yield data

    for row in _rows(held, layout):
        if row.filled and not row.is_comment:
            summary = "a statistic" if _is_statistic(row, layout) else "a total"
            notify(f"leaving out line {row.line:,}, which is {summary if row.has_number else 'a note'}.")
    last = line_start(data.text, len(data.text.rstrip()))
    if STARTS_WITH_TOTAL.match(data.text, last):
        line = data.first_line + count(data.text[:last], b"\n")
        notify(f"line {line:,} is read as data; remove it if it is a total.")


def _footer_start(text: bytes, earlier: bytes, layout: Layout) -> int:
    """A total is a footer only if it stands alone. Where rows above say Total too, it is a group like any other."""
    start = end = len(text)
    for _ in range(LONGEST_FOOTER):
        if not end:
            break
        begin = line_start(text, end - 1)
        line = text[begin:end]
        row = next(_rows(Block(0, line), layout))
        if line.count(b'"') % 2 and not row.is_comment:  # The end of a cell of several lines.
            break
        is_lone_total = _is_total(row, layout) and not STARTS_WITH_TOTAL.search(earlier + text[:begin])
        if is_lone_total or _is_statistic(row, layout) or _is_note(row, layout):
            start = begin
        elif row.filled and not row.is_comment:
            break
        end = begin
    return start


def _is_total(row: Row, layout: Layout) -> bool:
    """Among rows that start with words of their own, `Total protein` is one more of them."""
    matches = ONLY_TOTAL.fullmatch if layout.body.has_labels else ONLY_TOTAL.match
    return not row.is_comment and bool(matches(row.cell(0)))


def _is_statistic(row: Row, layout: Layout) -> bool:
    """Such as `Mean` under a column of times or numbers. Among rows with labels of their own, `Max` may be a name."""
    # The whole column decides, since in a short table the statistics may be most of the rows that shape the body.
    has_no_labels = layout.left_out.get(0) in (None, ROW_INDEX, UNNAMED_INDEX, Kind.STAMP.value)
    is_out_of_place = layout.body.width > 1 and has_no_labels
    return is_out_of_place and not row.is_comment and bool(STATISTIC.fullmatch(row.cell(0)))


def _is_note(row: Row, layout: Layout) -> bool:
    """Text alone on its line, where a row of data has several cells."""
    if layout.body.width == 1 or len(row.cells) != 1 or row.is_comment:
        return False
    return row.kind(0) is Kind.WORD and not is_fault(row.cells[0])


def _rows(block: Block, layout: Layout) -> Iterator[Row]:
    return split_rows(block.lines(), layout.delimiter, block.first_line)
