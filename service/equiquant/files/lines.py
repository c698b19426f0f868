"""Where the lines and rows of delimited text end. A row has several lines if a quoted cell holds a line break."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain

import numpy as np


def as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Without a byte-order mark, and with a line feed at the end of each line."""
    first = next(chunks, b"")
    chunks = chain([first.removeprefix(codecs.BOM_UTF8)], chunks)
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        chunks = map(str.encode, codecs.iterdecode(chunks, "utf-16", "replace"))
    after_return = False
    for chunk in chunks:
        chunk, after_return = chunk.removeprefix(b"\n" * after_return), chunk.endswith(b"\r")
        if after_return or (b"\r" in chunk and _has_bare_return(chunk)):
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield chunk


def count(block: bytes, byte: bytes) -> int:
    """Several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(byte)))


def end_of_rows(lines: bytes, delimiter: str) -> int:
    """Just past the last line break that is not inside a quoted cell."""
    end = len(lines)
    if b'"' in lines and count(lines, b'"') % 2:
        closed = re.compile(rb'(?:[^"]++|%b|(?<=[^%b\n])")*+' % (_quoted(delimiter), re.escape(delimiter.encode())))
        while (match := closed.match(lines, 0, end)) and match.end() < end:
            end = lines.rfind(b"\n", 0, match.end()) + 1
    return end


def lines_above(row: int, block: bytes, delimiter: str) -> int:
    """How many lines the first `row` rows take, in a block without carriage returns."""
    flat = re.sub(_quoted(delimiter), lambda cell: cell[0].replace(b"\n", b"\r"), block)
    return row + sum(line.count(b"\r") for line in flat.split(b"\n")[:row])


def _quoted(delimiter: str) -> bytes:
    """The pattern of a quoted cell. A quotation mark anywhere but at a cell's start is only a character."""
    return rb'(?<![^%b\n])"(?:[^"]|"")*+"' % re.escape(delimiter.encode())


def _has_bare_return(chunk: bytes) -> bool:
    letters = np.frombuffer(chunk, np.uint8)
    return bool(np.any((letters[:-1] == ord("\r")) & (letters[1:] != ord("\n"))))
