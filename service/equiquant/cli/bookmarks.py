"""How far a file has been pushed to a map's channel. The server keeps it, as producers, beside what was learned.

All of a file's producers start with `file.CHANNEL.`, its name and a digest of its path. They end in:

    rows              whose offset is the number of rows that are stored
    begun.CONTENT     a push of this content has started and not ended
    stopped.VALUES    a bad row ended it; the digest of the stored rows shows whether a mended file still has them
    done.CONTENT      it has ended

The last three are notes, which never send a row. They change in an order that a crash at any point leaves true.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto

import numpy as np

from equiquant.cli.options import Channel
from equiquant.files.table import Table
from equiquant_api.arrays import Array
from equiquant_api.limits import MIB
from equiquant_client import AnyMap

HASHED_BYTES = 16 * MIB
DIGITS = 20


class State(Enum):
    NEW = auto()
    UNFINISHED = auto()
    FINISHED = auto()
    CHANGED = auto()


class Bookmark:
    def __init__(self, model: AnyMap, channel: Channel, table: Table, columns: Sequence[int]) -> None:
        path = table.path.resolve()
        name = re.sub(r"[^A-Za-z0-9_-]", "_", path.name)[:40]
        self._model, self._table, self._columns = model, table, columns
        self._prefix = f"file.{channel}.{name}.{_digest([os.fsencode(path)])}."
        self._content = _fingerprint(table, columns)
        self.producer = self._prefix + "rows"

    def state(self) -> State:
        found = self._found()
        stored = found.get("rows", 0)
        if f"begun.{self._content}" in found:
            return State.UNFINISHED
        stops = [note for note in found if note.startswith("stopped.")]
        if stored and stops and f"stopped.{self._values(stored)}" in stops:
            return State.UNFINISHED
        if f"done.{self._content}" in found:
            return State.FINISHED
        return State.CHANGED if stored or any(note.startswith("done.") for note in found) else State.NEW

    def begin(self) -> None:
        self._note(f"begun.{self._content}", replacing=("begun.",))

    def begin_again(self) -> None:
        for ending in sorted(self._found()):  # `begun` goes before the count that it vouches for.
            if not ending.startswith("done."):
                self._model.delete_producer(self._prefix + ending)
        self.begin()

    def stop(self, stored: int) -> None:
        self._note(f"stopped.{self._values(stored)}", replacing=("stopped.",))

    def finish(self) -> None:
        self._note(f"done.{self._content}", replacing=("begun.", "stopped.", "done."))

    def _note(self, note: str, replacing: tuple[str, ...]) -> None:
        found = self._found()
        if note not in found:
            self._model.stream(self._prefix + note).close()
        for ending in found:
            if ending != note and ending.startswith(replacing):
                self._model.delete_producer(self._prefix + ending)

    def _found(self) -> dict[str, int]:
        return {each.name.removeprefix(self._prefix): each.offset for each in self._model.producers(self._prefix)}

    def _values(self, count: int) -> str:
        def first_rows(batches: Iterator[Array], left: int) -> Iterator[bytes]:
            while left > 0 and (rows := next(batches, None)) is not None:
                yield np.ascontiguousarray(rows[:left]).tobytes()
                left -= len(rows)

        return _digest(first_rows(self._table.lessons(self._columns), count))


def forget_files(model: AnyMap, channel: Channel) -> None:
    for producer in model.producers(f"file.{channel}."):
        model.delete_producer(producer.name)


def _fingerprint(table: Table, columns: Sequence[int]) -> str:
    """A small file is known by its bytes. To read a large one twice would be slow, so its time stands in for most."""
    status = table.path.stat()
    facts = [status.st_size, status.st_mtime_ns * (status.st_size > HASHED_BYTES), *columns]
    with table.path.open("rb") as file:
        return _digest([f"{facts} {table.reading}".encode(), file.read(HASHED_BYTES)])


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:DIGITS]
