"""One map's producers: the named stream positions, and the random ones that make any retry safe."""

from equiquant.server.registry.feed import Feed, Opening
from equiquant.server.registry.positions import DAY_SECONDS, IDLE_LIFE_SECONDS, TAKEN_OVER, Positions
from equiquant.server.threads import Threads
from equiquant.store import RANDOM, ProducerRow, Store
from equiquant_api.errors import Displaced, LimitExceeded, NotFound

RANDOM_LIFE_SECONDS = DAY_SECONDS  # Every `update` leaves one, and only a retry ever asks for it.


def producer_name(opening: Opening) -> str:
    """A stream that names no producer gets a random one."""
    return opening.producer or RANDOM + opening.token


class Producers(Positions[str, ProducerRow]):
    def __init__(self, uid: str, store: Store, threads: Threads, limit: int) -> None:
        super().__init__(uid, store, threads, limit)
        self._presumed_new: set[str] = set()

    async def attach(self, opening: Opening) -> Feed:
        """Give a stream its producer, which is made if it is new."""
        name = producer_name(opening)
        if opening.presumed_new and name not in self.unsaved:
            self._presumed_new.add(name)
            row = None
        else:
            row = await self._find(name)
        if opening.producer and not opening.claim:
            if row is None:
                raise self._displaced(name, "was deleted")
            if row.token != opening.token:
                raise self._displaced(name, TAKEN_OVER)
        if row is None:
            row = ProducerRow(name, opening.token, expires_at=0)
            if opening.producer:
                await self._admit(name)
            elif opening.claim:
                row = row._replace(offset=opening.start)
        return self._hand_over(name, row, opening)

    def take_presumed(self) -> set[str]:
        """The producers that have been presumed new since the last commit, which the next must check."""
        presumed = self._presumed_new
        self._presumed_new = set()
        return presumed

    async def delete(self, name: str) -> None:
        if await self._find(name) is None:
            raise NotFound(f"the map has no producer named {name!r}")
        self.unsaved[name] = None
        self._end_stream(name, "was deleted")

    async def has_done(self, request_id: str) -> bool:
        return await self._find(RANDOM + request_id) is not None

    def mark_done(self, request_id: str) -> None:
        """A change that must not be repeated is remembered as a random producer, in the same commit."""
        name = RANDOM + request_id
        self._record(name, ProducerRow(name, request_id, expires_at=0))

    def _life_seconds(self, key: str) -> float:
        return RANDOM_LIFE_SECONDS if key.startswith(RANDOM) else IDLE_LIFE_SECONDS

    def _load(self, key: str) -> ProducerRow | None:
        return self._store.producer(self._uid, key)

    def _count(self) -> int:
        return self._store.count_named_producers(self._uid)

    def _too_many(self) -> Exception:
        return LimitExceeded(f"the map is at its limit of {self._limit:,} producers; delete some, or reuse a name")

    def _displaced(self, key: str, what_happened: str) -> Displaced:
        return Displaced(f"producer {key!r} {what_happened}; give each stream a name of its own, or open a new stream")
