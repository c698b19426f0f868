"""Where the rows of delimited text end. A row has several lines if a quoted cell holds a line break."""

import re
from typing import NamedTuple

import numpy as np

from equiquant.files.text.rows import COMMENT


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
    if b'"' not in lines:
        return end
    has_comments = starts_a_line(lines, b"# ") or starts_a_line(lines, b"##")
    if count(lines, b'"') % 2 == 0 and not has_comments:
        return end
    pieces = (COMMENT.encode(), _quoted_cell(delimiter), _within_cell(delimiter))
    all_closed = re.compile(rb'(?m)(?:^%b|[^"\n]++|\n|%b|(?<=%b)")*+' % pieces)
    while (closed := all_closed.match(lines, 0, end)) and closed.end() < end:
        end = line_start(lines, closed.end())
    return end


def starts_a_line(text: bytes, start: bytes) -> bool:
    # To look for one byte is far faster than to look for several.
    return start[:1] in text and (text.startswith(start) or b"\n" + start in text)


def line_start(text: bytes, position: int) -> int:
    return text.rfind(b"\n", 0, position) + 1


def without_comments(text: bytes, delimiter: str) -> bytes:
    """Each comment becomes an empty line. A line inside a quoted cell is never one."""
    if not starts_a_line(text, b"#"):
        return text
    return re.sub(rb"(?m)(%b)|^%b" % (_quoted_cell(delimiter), COMMENT.encode()), rb"\1", text)


def _quoted_cell(delimiter: str) -> bytes:
    """A quotation mark anywhere but at the start of a cell is only a character, as in 5" disk."""
    return rb'(?<!%b)"(?:[^"]|"")*+"' % _within_cell(delimiter)


def _within_cell(delimiter: str) -> bytes:
    return rb"[^%b\n]" % re.escape(delimiter.encode())
