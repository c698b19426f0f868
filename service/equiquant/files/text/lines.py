"""Where the rows of delimited text end. A row has several lines if a quoted cell holds a line break."""

import re
from typing import NamedTuple

import numpy as np


class Block(NamedTuple):
    """Whole rows of text."""

    first_line: int
    text: bytes

    def lines(self) -> list[str]:
        return self.text.decode(errors="replace").replace("\r", "").split("\n")


def count(text: bytes, byte: bytes) -> int:
    """Several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(byte)))


def end_of_rows(lines: bytes, delimiter: str) -> int:
    """Just past the last line break that is not inside a quoted cell."""
    end = len(lines)
    if b'"' not in lines or count(lines, b'"') % 2 == 0:
        return end
    # A quotation mark anywhere but at the start of a cell is only a character, as in 5" disk.
    within_cell = rb"[^%b\n]" % re.escape(delimiter.encode())
    quoted_cell = rb'(?<!%b)"(?:[^"]|"")*+"' % within_cell
    all_closed = re.compile(rb'(?:[^"]++|%b|(?<=%b)")*+' % (quoted_cell, within_cell))
    while (closed := all_closed.match(lines, 0, end)) and closed.end() < end:
        end = lines.rfind(b"\n", 0, closed.end()) + 1
    return end
