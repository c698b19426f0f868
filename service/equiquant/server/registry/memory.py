"""The loaded maps, within a budget of memory."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from equiquant.kinds import state_bytes
from equiquant.server.registry.live import LiveMap
from equiquant_api.errors import LimitExceeded, Unavailable
from equiquant_api.options import Options

OVERHEAD_BYTES = 32_768  # What a loaded map's Python objects take.
# A busy map stays for ten times as long as it took to load, so that maps which take turns spend little on that.
TENURE_FACTOR = 10
SHORTEST_TENURE_SECONDS = 0.25
LOOK_SECONDS = 0.02  # How often a map that waits for room looks for some.
LEAVING_SECONDS = 1.0  # How long it waits for one map to go, before it asks another too.


@dataclass
class Tenancy:
    nbytes: int
    safe_until: float
    """On the monotonic clock. Until then the map is unloaded only if it is idle."""
    is_read: bool = False


class Memory:
    """Counts each map at the most that its state can take, so that learning never outgrows the budget.

    One that has been read counts twice, for its readers' copies and the distributions and solves that it keeps.
    """

    def __init__(self, budget: int) -> None:
        self.maps: OrderedDict[str, LiveMap] = OrderedDict()
        """By name, the least recently used first."""
        self.used = 0
        """Bytes, with those that are kept free for maps on their way in."""
        self._budget = budget
        self._tenancies: dict[LiveMap, Tenancy] = {}
        self._waiting = asyncio.Lock()

    def use(self, name: str) -> LiveMap | None:
        """The loaded map of this name, which becomes the most recently used."""
        if name in self.maps:
            self.maps.move_to_end(name)
        return self.maps.get(name)

    def add(self, live: LiveMap, loading_seconds: float) -> None:
        tenure = max(SHORTEST_TENURE_SECONDS, TENURE_FACTOR * loading_seconds)
        self.maps[live.row.name] = live
        self._tenancies[live] = Tenancy(_cost(live.info.options), time.monotonic() + tenure)
        self.used += self._tenancies[live].nbytes

    def discard(self, live: LiveMap) -> None:
        if live in self._tenancies:
            del self.maps[live.row.name]
            self.used -= self._tenancies.pop(live).nbytes

    @asynccontextmanager
    async def room_for(self, options: Options) -> AsyncIterator[None]:
        """Unload maps until there is room for one more, and keep it free within the block."""
        cost = _cost(options)
        if cost > self._budget:
            raise LimitExceeded(f"the map needs {cost:,} bytes, and all may use {self._budget:,}; raise --memory-mib")
        await self._make_room(cost)
        self.used += cost
        try:
            yield
        finally:
            self.used -= cost

    async def room_to_read(self, live: LiveMap) -> None:
        """Count a map as one that is read. If twice its state is more than the budget, it gets all of that."""
        tenancy = self._tenancies.get(live)
        if tenancy is None or tenancy.is_read:
            return
        more = min(state_bytes(live.info.options), self._budget - tenancy.nbytes)
        await self._make_room(more, spared=live, unless=lambda: tenancy.is_read or live not in self._tenancies)
        if live in self._tenancies and not tenancy.is_read:
            tenancy.is_read = True
            tenancy.nbytes += more
            self.used += more

    async def _make_room(
        self, nbytes: int, spared: LiveMap | None = None, unless: Callable[[], bool] = lambda: False
    ) -> None:
        """Idle maps go first. Those who need the room of a busy one queue for it."""
        if self._unload_idle(nbytes, spared):
            return
        async with self._waiting:
            while not (unless() or self._unload_idle(nbytes, spared)):
                candidates = (live for live in self.maps.values() if live is not spared and self._may_go(live))
                victim = min(candidates, key=lambda live: live.changing, default=None)  # A change may prove slow.
                if victim:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(LEAVING_SECONDS):
                            await victim.retire(_unloaded(victim))
                else:
                    await asyncio.sleep(LOOK_SECONDS)

    def _unload_idle(self, nbytes: int, spared: LiveMap | None) -> bool:
        """Unload idle maps until so many bytes are free, and say whether they are."""
        while self.used + nbytes > self._budget:
            victim = next((live for live in self.maps.values() if live is not spared and live.idle), None)
            if victim is None:
                return False
            victim.close(Unavailable(f"{_unloaded(victim)}; try again"))
        return True

    def _may_go(self, live: LiveMap) -> bool:
        """Slow work would keep the map in memory anyway. One with a fault is on its way out already."""
        if live.fault or live.readers.held_up or live.readers.lane.has_long_job:
            return False
        return time.monotonic() >= self._tenancies[live].safe_until


def _cost(options: Options) -> int:
    return state_bytes(options) + OVERHEAD_BYTES


def _unloaded(live: LiveMap) -> str:
    return f"map {live.row.name!r} was unloaded to make room"
