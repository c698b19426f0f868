"""The loaded maps, within a budget of memory."""

from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from equiquant.kinds import state_bytes
from equiquant.server.registry.live import LiveMap
from equiquant_api.errors import LimitExceeded
from equiquant_api.options import Options

# What a loaded map takes beside its state: Python objects, cached codebooks and solves.
OVERHEAD_BYTES = 32_768


class Memory:
    """Counts each map at the most that its state can take, so that learning never outgrows the budget."""

    def __init__(self, budget: int) -> None:
        self.maps: OrderedDict[str, LiveMap] = OrderedDict()
        """By name, the least recently used first."""
        self.used = 0
        """Bytes, with those that are kept free for maps on their way in."""
        self._budget = budget

    def use(self, name: str) -> LiveMap | None:
        """The loaded map of this name, which becomes the most recently used."""
        if name in self.maps:
            self.maps.move_to_end(name)
        return self.maps.get(name)

    def add(self, live: LiveMap) -> None:
        self.maps[live.row.name] = live
        self.used += _cost(live.info.options)

    def discard(self, live: LiveMap) -> None:
        if self.maps.get(live.row.name) is live:
            del self.maps[live.row.name]
            self.used -= _cost(live.info.options)

    @asynccontextmanager
    async def room_for(self, options: Options) -> AsyncIterator[None]:
        """Unload maps, idle ones first, until there is room for one more, and keep it free within the block."""
        cost = _cost(options)
        if cost > self._budget:
            raise LimitExceeded(f"the map needs {cost:,} bytes, and all may use {self._budget:,}; raise --memory-mib")
        self.used += cost
        try:
            while self.used > self._budget and self.maps:
                oldest = next(iter(self.maps.values()))
                victim = next((live for live in self.maps.values() if live.idle), oldest)
                await victim.retire(f"map {victim.row.name!r} was unloaded to make room")
            yield
        finally:
            self.used -= cost


def _cost(options: Options) -> int:
    return state_bytes(options) + OVERHEAD_BYTES
