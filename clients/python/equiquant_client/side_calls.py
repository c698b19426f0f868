"""Further calls that carry a stream's requests to a distant server.

The server lets a call send about 1 MiB in each round trip, since a wider window would be memory that it cannot count.
Several calls carry more, and the server grants them only while it has room.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import grpc

from equiquant_api.wire.v1.ingest_pb2 import IngestRequest, Open
from equiquant_client.connection import Connection

MOST_SIDE_CALLS = 8  # So many requests, with the stream's own, are about the half of its buffer that is under way.
SLOW_WRITE_SECONDS = 0.02  # A request that takes longer is held up by distance, or by a server that is behind.
# Below this the link itself is the limit. More calls would share it, until each took so long that the server gave up.
LEAST_BYTES_PER_SECOND = 2_000_000
IDLE_SECONDS = 0.5  # A side call that has had nothing to send for so long ends.
LOOK_SECONDS = 0.005  # How often it looks meanwhile.
REFUSED_SECONDS = 1.0  # How long after a refusal no more are tried.


def is_held_up_by_distance(nbytes: int, seconds: float) -> bool:
    """Whether more calls may help, if it took so long to write a request of this size."""
    return SLOW_WRITE_SECONDS < seconds < nbytes / LEAST_BYTES_PER_SECOND


class SideCalls:
    """Those of one call of a stream. The stream's own call tells of any failure, so they end without a word."""

    def __init__(self, connection: Connection, opening: Open, take_request: Callable[[], bytes | None]) -> None:
        self._connection = connection
        self._opening = opening
        self._take_request = take_request
        self._tasks: set[asyncio.Task[None]] = set()
        self._refused_until = 0.0
        self._finishing = False

    def widen(self, wanted: int) -> None:
        """Open calls until there are so many, or as many as are of use."""
        if asyncio.get_running_loop().time() < self._refused_until:
            return
        while len(self._tasks) < min(wanted, MOST_SIDE_CALLS):
            task = asyncio.create_task(self._run())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def finish(self) -> None:
        """Wait until the server has learned what they carry. No request may be left to take."""
        self._finishing = True
        if self._tasks:
            await asyncio.wait(self._tasks)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _run(self) -> None:
        first = IngestRequest(open=self._opening)
        first.open.side = True
        call = self._connection.ingest(self._opening.map.name)
        try:
            with suppress(asyncio.InvalidStateError):  # The call is over already, and reading tells why.
                await call.write(first.SerializeToString())
            await call.read()
            with suppress(asyncio.InvalidStateError):
                while request := await self._next_request():
                    await call.write(request)
                await call.done_writing()
            await call.code()
        except grpc.RpcError:
            self._refused_until = asyncio.get_running_loop().time() + REFUSED_SECONDS
        finally:
            call.cancel()

    async def _next_request(self) -> bytes | None:
        loop = asyncio.get_running_loop()
        give_up_at = loop.time() + IDLE_SECONDS
        while not (request := self._take_request()) and not self._finishing and loop.time() < give_up_at:
            await asyncio.sleep(LOOK_SECONDS)
        return request
