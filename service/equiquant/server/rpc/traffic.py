"""Bounds on what callers can make the server hold: queued input, open streams, and calls under way."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from equiquant.server.settings import Settings
from equiquant_api.errors import EquiquantError, LimitExceeded, Unavailable
from equiquant_api.limits import MIB

SHORT_CALLS = 2000  # How many calls may be under way beside the open streams.
TURNSTILE_SECONDS = 0.001  # Time for a stream that has found room to fill it, before the next one looks.
LOOK_SECONDS = 0.5  # How often a stream that waits looks whether only another map is in its way.


class Slots:
    """Counts calls of some kind, and refuses those past a limit."""

    def __init__(self, limit: int, refusal: Callable[[], EquiquantError]) -> None:
        self.taken = 0
        self._limit = limit
        self._refusal = refusal

    @contextmanager
    def slot(self) -> Iterator[None]:
        if self.taken >= self._limit:
            raise self._refusal()
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1


class InputQueue:
    """Counts the bytes that have been read and not yet dealt with. While it is half full, nothing more is read.

    Room is not reserved before a read, since idle streams would then hold it all. Many idle streams that wake
    together can therefore overfill the queue, and those that come last are told to try again.

    A map that learns slowly can keep it half full by itself. So the last quarter is kept for the other maps.
    """

    def __init__(self, limit: int) -> None:
        self.bytes = 0
        self._limit = limit
        self._kept_for_others = limit // 4
        self._by_map: Counter[str] = Counter()
        self._freed = asyncio.Event()
        self._turnstile = asyncio.Lock()

    async def room(self, map_name: str = "") -> None:
        """Wait until another request may be read. Those who have to wait go on one at a time."""
        if self.bytes < self._limit // 2 or self._is_filled_by_other_than(map_name):
            return
        turn = asyncio.create_task(self._pass_turnstile())
        try:
            while not (turn.done() or self._is_filled_by_other_than(map_name)):
                await asyncio.wait([turn], timeout=LOOK_SECONDS)
        finally:
            turn.cancel()

    def add(self, size: int, map_name: str = "") -> None:
        """Count a request that has been read. An empty queue takes one of any size."""
        if self.bytes and self.bytes + size > self._limit:
            raise Unavailable("the server has too much input queued; try again")
        if map_name:
            self.charge(size, map_name)
        self.bytes += size

    def charge(self, size: int, map_name: str) -> None:
        """Note which map a request that was added is for. A map that has none queued takes one of any size."""
        held = self._by_map[map_name]
        if held and held + size > self._limit - self._kept_for_others:
            raise Unavailable(f"the server has too much input queued for map {map_name!r}; try again")
        self._by_map[map_name] += size

    def remove(self, size: int, map_name: str = "") -> None:
        """`map_name` is the one that the request was charged to, if any."""
        self.bytes -= size
        if map_name:
            self._by_map[map_name] -= size
            if not self._by_map[map_name]:
                del self._by_map[map_name]
        self._freed.set()

    async def _pass_turnstile(self) -> None:
        async with self._turnstile:
            while self.bytes >= self._limit // 2:
                self._freed.clear()
                await self._freed.wait()
            await asyncio.sleep(TURNSTILE_SECONDS)

    def _is_filled_by_other_than(self, map_name: str) -> bool:
        most = max(self._by_map.values(), default=0)
        return self._by_map[map_name] < most and self.bytes - most < self._kept_for_others


class Traffic:
    """One server's bounds."""

    def __init__(self, settings: Settings) -> None:
        max_streams = settings.max_streams
        self.streams = Slots(
            max_streams,
            lambda: LimitExceeded(f"the server is at its limit of {max_streams:,} open streams; close some"),
        )
        """Calls that may stay open for as long as they like."""
        self.calls = Slots(
            max_streams + SHORT_CALLS, lambda: Unavailable("the server has too many calls under way; try again")
        )
        """All calls, streams among them."""
        # Two queues, so that a backlog of samples to learn holds up no question.
        queue_bytes = settings.queue_mib * MIB
        self.to_learn = InputQueue(queue_bytes * 3 // 4)
        self.to_answer = InputQueue(queue_bytes // 4)
        self.stall_seconds = settings.stall_seconds

    @property
    def queued_bytes(self) -> int:
        return self.to_learn.bytes + self.to_answer.bytes
