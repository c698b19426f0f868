"""Bounds on what callers can make the server hold: queued input, open streams, and calls under way."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from equiquant.server.settings import Settings
from equiquant_api.errors import EquiquantError, LimitExceeded, Unavailable
from equiquant_api.limits import MAX_MESSAGE_BYTES, MIB

SHORT_CALLS = 2000  # How many calls may be under way beside the open streams.
# Of the queue, for each side call. It and its stream may each hold a request that waits for an earlier one, and those
# must stay under the three eighths at which nothing more is read.
SIDE_CALL_BYTES = 6 * MAX_MESSAGE_BYTES
TURNSTILE_SECONDS = 0.001  # Time for a stream that has found room to fill it, before the next one looks.
LOOK_SECONDS = 0.5  # How often a stream that waits looks whether only other maps are in its way.
SLOW_SECONDS = 1.0  # A map that has finished no queued request for so long is a slow one.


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

    Maps that learn slowly can keep it half full by themselves. So a stream waits neither for them nor for the map
    that has the most, and neither may take the last quarter.
    """

    def __init__(self, limit: int) -> None:
        self.bytes = 0
        self._limit = limit
        self._kept_for_others = limit // 4
        self._by_map: Counter[str] = Counter()
        self._moved_at: dict[str, float] = {}  # When each of those maps began to queue, or last finished a request.
        self._freed = asyncio.Event()
        self._turnstile = asyncio.Lock()

    async def room(self, map_name: str = "") -> None:
        """Wait until another request may be read. Those who have to wait go on one at a time."""
        if self.bytes < self._limit // 2 or self._is_filled_by_others(map_name):
            return
        turn = asyncio.create_task(self._pass_turnstile())
        try:
            while not (turn.done() or self._is_filled_by_others(map_name)):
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
        if held and size + (self.bytes if self._is_slow(map_name) else held) > self._limit - self._kept_for_others:
            raise Unavailable(f"the server has too much input queued for map {map_name!r}; try again")
        self._by_map[map_name] += size
        self._moved_at.setdefault(map_name, time.monotonic())

    def remove(self, size: int, map_name: str = "") -> None:
        """`map_name` is the one that the request was charged to, if any."""
        self.bytes -= size
        if map_name:
            self._by_map[map_name] -= size
            if not self._by_map[map_name]:
                del self._by_map[map_name]
                self._moved_at.pop(map_name, None)
            elif size:
                self._moved_at[map_name] = time.monotonic()
        self._freed.set()

    @contextmanager
    def holding(self, size: int, map_name: str = "") -> Iterator[None]:
        """Count the only request of a call for as long as the block lasts."""
        self.add(size, map_name)
        try:
            yield
        finally:
            self.remove(size, map_name)

    async def _pass_turnstile(self) -> None:
        async with self._turnstile:
            while self.bytes >= self._limit // 2:
                self._freed.clear()
                await self._freed.wait()
            await asyncio.sleep(TURNSTILE_SECONDS)

    def _is_slow(self, map_name: str) -> bool:
        return time.monotonic() - self._moved_at[map_name] > SLOW_SECONDS

    def _is_filled_by_others(self, map_name: str) -> bool:
        """Whether there would be room but for the slow maps and the one that has the most, of which this is none."""
        blockers = set(filter(self._is_slow, self._moved_at))
        blockers.update(name for name, _ in self._by_map.most_common(1))
        rest = self.bytes - sum(self._by_map[name] for name in blockers)
        return map_name not in blockers and rest < self._kept_for_others and self.bytes < self._limit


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
        self.side_calls = Slots(
            queue_bytes // SIDE_CALL_BYTES, lambda: Unavailable("the server has no room for another side call")
        )
        self.stall_seconds = settings.stall_seconds

    @property
    def queued_bytes(self) -> int:
        return self.to_learn.bytes + self.to_answer.bytes
