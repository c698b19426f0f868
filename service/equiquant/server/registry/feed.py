"""The link between one ingest stream and its position in a map."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any, NamedTuple

from equiquant.store import FileKey, FileRow, ProducerRow
from equiquant_api.errors import Displaced, Unavailable
from equiquant_api.results import Learned

Position = ProducerRow | FileRow


class Opening(NamedTuple):
    """What a stream says of itself when it opens or resumes."""

    token: str
    """Stays the same when the stream resumes, and so tells it from a rival."""
    producer: str | None = None
    file: FileKey | None = None
    claim: bool = False
    """Take the position from whichever stream has it."""
    start: int = 0
    """The offset from which a stream goes on if it has neither producer nor file, and has been forgotten."""
    presumed_new: bool = False
    """The token is said to be unused. The store is not asked, and refuses the commit if that was wrong."""


class Feed:
    """A stream's hold on a position. It carries acknowledgements back to the stream, and the reason why it ended."""

    def __init__(self, position: Position, record: Callable[[Any], object]) -> None:
        """`record` takes each new position into the map's next commit."""
        self.position = position
        """Counts all that has been learned, stored or not."""
        self.has_side_calls = False
        """Whether its requests may arrive out of order."""
        self._record = record
        self._unsent: Position | None = None
        self._ended = False
        self._error: BaseException | None = None
        self._news = asyncio.Event()
        self._moved = asyncio.Event()

    def is_next(self, offset: int | None, rows: int) -> bool:
        """Whether rows that start at `offset` are new. Those sent again are not, and a gap is an error."""
        expected = self.position.offset
        if offset is None or offset == expected:
            return True
        if offset + rows <= expected:
            return False
        raise Displaced(
            f"rows from offset {offset:,} cannot follow the producer's {expected:,}, as after a restore from backup; "
            "open a new stream and go on from its offset"
        )

    def advance(self, rows: int, counts: Learned) -> None:
        """Move past rows that have just been learned."""
        old = self.position
        self._record(
            old._replace(
                offset=old.offset + rows, learned=old.learned + counts.learned, skipped=old.skipped + counts.skipped
            )
        )
        self._moved.set()

    async def reach(self, offset: int) -> None:
        """Wait until the rows before this offset have been learned, or the stream has ended."""
        while self.position.offset < offset and not self._ended:
            self._moved.clear()
            await self._moved.wait()

    def acknowledge(self, stored: Position) -> None:
        self._unsent = stored
        self._news.set()

    async def acknowledgements(self) -> AsyncIterator[Position]:
        """The position as stored, after each commit. A slow reader gets only the latest."""
        while self._unsent or not self._ended:
            stored = self._unsent
            if stored:
                self._unsent = None
                yield stored
            else:
                await self._news.wait()
                self._news.clear()
        if self._error:
            raise self._error

    def end(self, error: BaseException | None = None) -> None:
        """End the stream. Only the first reason counts."""
        if not self._ended:
            self._ended = True
            self._error = error
            self._news.set()
            self._moved.set()

    def check(self) -> None:
        """Raise unless the stream is open. Once it has ended, another may have moved its position on."""
        if self._ended:
            raise self._error or Unavailable("the stream has ended")
