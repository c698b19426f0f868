"""One map's producers: how far each has come, which stream feeds it, and how much of that is stored."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping

from equiquant.server.threads import Threads
from equiquant.store import RANDOM, ProducerRow, Store
from equiquant_api.errors import Displaced, LimitExceeded, NotFound, Unavailable
from equiquant_api.results import Learned

DAY = 86_400
NAMED_LIFE, RANDOM_LIFE = 90 * DAY, DAY


class Feed:
    """A stream's hold on a producer."""

    def __init__(self, producer: ProducerRow) -> None:
        self.producer = producer
        self._unsent: ProducerRow | None = None
        self._ended = False
        self._error: BaseException | None = None
        self._news = asyncio.Event()

    async def acknowledgements(self) -> AsyncIterator[ProducerRow]:
        """The producer as stored, after each commit. A slow reader gets only the latest."""
        while self._unsent or not self._ended:
            if stored := self._unsent:
                self._unsent = None
                yield stored
            else:
                await self._news.wait()
                self._news.clear()
        self.check()

    def acknowledge(self, stored: ProducerRow) -> None:
        self._unsent = stored
        self._news.set()

    def is_next(self, offset: int | None, rows: int) -> bool:
        """Whether rows that start at `offset` are new. Those sent again are not, and a gap is an error."""
        position = self.producer.offset
        if offset is None or offset == position:
            return True
        if offset + rows <= position:
            return False
        raise Displaced(
            f"rows from offset {offset:,} cannot follow the producer's {position:,}, as after a restore from backup; "
            "open a new stream and go on from its offset"
        )

    def check(self) -> None:
        if self._error:
            raise self._error

    def end(self, error: BaseException | None = None) -> None:
        if not self._ended:
            self._ended, self._error = True, error
            self._news.set()


class Ledger:
    """Holds only the producers that are streaming or not yet stored. The rest are looked up in the store."""

    def __init__(self, uid: str, store: Store, threads: Threads, max_named: int) -> None:
        self._uid, self._store, self._threads, self._max_named = uid, store, threads, max_named
        self.feeds: dict[str, Feed] = {}
        self.unsaved: dict[str, ProducerRow | None] = {}
        self._newcomers: set[str] = set()

    async def attach(self, name: str | None, token: str, claim: bool, start: int) -> Feed:
        """Give a producer to a stream. A random one that is claimed goes on from `start`."""
        key = name or RANDOM + token
        producer = await self._find(key)
        if name and not claim and (producer is None or producer.token != token):
            raise _displaced(name, "was deleted" if producer is None else "was taken over by another stream")
        if producer is None:
            if name:
                await self._admit(name)
            producer = ProducerRow(key, token, 0, offset=start if claim and not name else 0)
        elif producer.token != token:
            producer = producer._replace(token=token, learned=0, skipped=0)
        if previous := self.feeds.get(key):
            resumed = previous.producer.token == token
            previous.end(
                Unavailable("the stream resumed") if resumed else _displaced(key, "was taken over by another stream")
            )
        feed = self.feeds[key] = Feed(self._record(producer))
        return feed

    def detach(self, feed: Feed) -> None:
        """Ending the feed also stops a request of its that still waits for its turn."""
        feed.end(Unavailable("the stream has ended"))
        if self.feeds.get(feed.producer.name) is feed:
            del self.feeds[feed.producer.name]

    def advance(self, feed: Feed, rows: int, done: Learned) -> None:
        old = feed.producer
        counts = {
            "offset": old.offset + rows,
            "learned": old.learned + done.learned,
            "skipped": old.skipped + done.skipped,
        }
        feed.producer = self._record(old._replace(**counts))  # type: ignore[arg-type]

    async def has_done(self, request_id: str) -> bool:
        return await self._find(RANDOM + request_id) is not None

    def mark_done(self, request_id: str) -> None:
        """A change that must not be repeated is remembered like a random producer, in the same commit."""
        self._record(ProducerRow(RANDOM + request_id, request_id, 0))

    async def delete(self, name: str) -> None:
        if await self._find(name) is None:
            raise NotFound(f"the map has no producer named {name!r}")
        self.unsaved[name] = None
        if feed := self.feeds.pop(name, None):
            feed.end(_displaced(name, "was deleted"))

    def saved(self, producers: Mapping[str, ProducerRow | None]) -> None:
        self._newcomers -= producers.keys()
        for name, producer in producers.items():
            if self.unsaved[name] is producer:
                del self.unsaved[name]
            if producer and (feed := self.feeds.get(name)) and feed.producer.token == producer.token:
                feed.acknowledge(producer)

    async def _find(self, name: str) -> ProducerRow | None:
        if name in self.unsaved:
            return self.unsaved[name]
        return await self._threads.run(self._store.producer, self._uid, name)

    async def _admit(self, name: str) -> None:
        stored = await self._threads.run(self._store.count_named_producers, self._uid)
        if stored + len(self._newcomers) >= self._max_named:
            raise LimitExceeded(
                f"the map is at its limit of {self._max_named:,} producers; delete some, or reuse a name"
            )
        self._newcomers.add(name)

    def _record(self, producer: ProducerRow) -> ProducerRow:
        life = RANDOM_LIFE if producer.name.startswith(RANDOM) else NAMED_LIFE
        renewed = self.unsaved[producer.name] = producer._replace(expires_at=time.time() + life)
        return renewed


def _displaced(name: str, what_happened: str) -> Displaced:
    return Displaced(f"producer {name!r} {what_happened}; give each stream a name of its own, or open a new stream")
