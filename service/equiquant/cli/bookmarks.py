"""How far a file has been pushed to a map's channel. The server keeps the record, and this compares the file to it."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto

import numpy as np

from equiquant.cli.options import Channel
from equiquant.files.table import Table
from equiquant_api.limits import MIB
from equiquant_client import AnyMap, Stream

# Stored records hold these digests, so a change to how any is made would make every pushed file look new or changed.
HASHED_BYTES = 16 * MIB  # Hashing so much takes no time that a user would notice.
DIGEST_DIGITS = 20  # 80 bits.


class State(Enum):
    NEW = auto()
    UNFINISHED = auto()
    """Its stored rows are still its first rows, so a push can go on after them."""
    FINISHED = auto()
    CHANGED = auto()
    """The map has learned from another content, or from this one read in another way."""


class Bookmark:
    """The place that one file, read with these columns, has reached in one channel of a map."""

    def __init__(self, model: AnyMap, channel: Channel, table: Table, columns: Sequence[int]) -> None:
        self._table = table
        self._columns = columns
        self._file = model.pushed_file(_digest([os.fsencode(table.path.resolve())]), channel)
        self._content = _content_digest(table, columns)

    def state(self) -> State:
        record = self._file.record()
        if record.begun == self._content:
            return State.UNFINISHED
        if record.offset and record.stopped and record.stopped == self._rows_digest(record.offset):
            return State.UNFINISHED  # It stopped at a bad row, and has been mended.
        if record.finished == self._content:
            return State.FINISHED
        if record.offset or record.finished:
            return State.CHANGED
        return State.NEW

    def go_back_to_start(self) -> None:
        """Make the file unfinished, with none of its rows stored."""
        self._file.begin(self._content, again=True)

    def open_stream(self) -> Stream:
        """Begin or resume the push. The stream's offset is the number of rows to pass over."""
        self._file.begin(self._content)
        return self._file.stream()

    def stop(self, stored_rows: int) -> None:
        """Record that a bad row ended the push, so that it can go on once the file is mended."""
        self._file.stop(stored_rows, self._rows_digest(stored_rows))

    def finish(self, stored_rows: int) -> None:
        self._file.finish(stored_rows, self._content)

    def _rows_digest(self, count: int) -> str:
        """A digest of the values in the first `count` rows."""

        def first_rows() -> Iterator[bytes]:
            left = count
            for rows in self._table.lessons(self._columns):
                yield np.ascontiguousarray(rows[:left]).tobytes()
                left -= len(rows)
                if left <= 0:  # The next batch may hold the bad row.
                    return

        return _digest(first_rows())


def _content_digest(table: Table, columns: Sequence[int]) -> str:
    """A small file is known by its bytes. To read a large one twice would be slow, so its time stands in for most."""
    statuses = [source.stat() for source in table.sources]
    size = sum(status.st_size for status in statuses)
    modified = max(status.st_mtime_ns for status in statuses) if size > HASHED_BYTES else 0
    parts = [f"{[size, modified, *columns]} {table.reading}".encode()]
    bytes_left = HASHED_BYTES
    for source in table.sources:
        with source.open("rb") as file:
            parts.append(file.read(bytes_left))
        bytes_left -= len(parts[-1])
    return _digest(parts)


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:DIGEST_DIGITS]
