"""What producers and pushed files share: each is a stream's position, which is stored together with its map."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Generic, TypeVar

from equiquant.server.registry.feed import Feed, Opening
from equiquant.server.threads import Threads
from equiquant.store import FileRow, ProducerRow, Store
from equiquant_api.errors import Displaced, Unavailable

Key = TypeVar("Key")
Row = TypeVar("Row", ProducerRow, FileRow)

DAY_SECONDS = 86_400
IDLE_LIFE_SECONDS = 90 * DAY_SECONDS  # Outlasts any pause in a source that is still in use.
TAKEN_OVER = "was taken over by another stream"


class Positions(ABC, Generic[Key, Row]):
    """One map's positions of one kind. Only those that are streaming or not yet stored are held in memory.

    Whatever changes a position must run in the map's turn, and may not wait between two changes that belong together.
    """

    def __init__(self, uid: str, store: Store, threads: Threads, limit: int) -> None:
        self.feeds: dict[Key, Feed] = {}
        self.unsaved: dict[Key, Row | None] = {}
        """The changes for the next commit. None is a deletion."""
        self._uid = uid
        self._store = store
        self._threads = threads
        self._limit = limit
        self._newcomers: set[Key] = set()  # They count against the limit, and the store does not have them yet.

    def detach(self, key: Key, feed: Feed) -> None:
        """Ending the feed also stops a request of the stream's that still waits for its turn."""
        feed.end()
        if self.feeds.get(key) is feed:
            del self.feeds[key]

    def saved(self, committed: Mapping[Key, Row | None]) -> None:
        """Hear that a commit is durable, and acknowledge it to the streams."""
        self._newcomers -= committed.keys()
        for key, row in committed.items():
            if self.unsaved[key] is row:
                del self.unsaved[key]
            feed = self.feeds.get(key)
            if row and feed and feed.position.token == row.token:
                feed.acknowledge(row)

    async def _find(self, key: Key) -> Row | None:
        if key in self.unsaved:
            return self.unsaved[key]
        return await self._threads.run(self._load, key)

    async def _admit(self, key: Key) -> None:
        """Count a new position against the limit."""
        stored = await self._threads.run(self._count)
        if stored + len(self._newcomers) >= self._limit:
            raise self._too_many()
        self._newcomers.add(key)

    def _hand_over(self, key: Key, row: Row, opening: Opening) -> Feed:
        """Give a position to a stream, and end the stream that had it."""
        if row.token != opening.token:
            row = row._replace(token=opening.token, learned=0, skipped=0)
        previous = self.feeds.get(key)
        if previous:
            resumed = previous.position.token == opening.token
            previous.end(Unavailable("the stream resumed") if resumed else self._displaced(key, TAKEN_OVER))
        self.feeds[key] = Feed(row, partial(self._record, key))
        self._record(key, row)
        return self.feeds[key]

    def _record(self, key: Key, row: Row) -> None:
        """Take a change into the next commit. It also renews the position's life."""
        row = row._replace(expires_at=time.time() + self._life_seconds(key))
        self.unsaved[key] = row
        if key in self.feeds:
            self.feeds[key].position = row

    def _end_stream(self, key: Key, what_happened: str) -> None:
        if key in self.feeds:
            self.feeds.pop(key).end(self._displaced(key, what_happened))

    def _life_seconds(self, key: Key) -> float:
        return IDLE_LIFE_SECONDS

    @abstractmethod
    def _load(self, key: Key) -> Row | None:
        """Look a position up in the store. Called in a thread."""

    @abstractmethod
    def _count(self) -> int:
        """How many stored positions count against the limit. Called in a thread."""

    @abstractmethod
    def _too_many(self) -> Exception:
        """The error for a new position past the limit."""

    @abstractmethod
    def _displaced(self, key: Key, what_happened: str) -> Displaced:
        """The error for a stream that has lost its position."""
