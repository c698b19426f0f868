"""The half of a stream that talks to the server. It runs on the background loop."""

import asyncio
import threading
import time
import uuid
from contextlib import suppress

import grpc

from equiquant_api.errors import Displaced
from equiquant_api.results import Learned
from equiquant_api.wire.v1.ingest_pb2 import IngestRequest, IngestResponse, Open
from equiquant_client.connection import Connection, IngestCall
from equiquant_client.outbox import Outbox
from equiquant_client.retries import Retries
from equiquant_client.side_calls import SideCalls, is_held_up_by_distance

# The server forgets a stream without a producer's name after a day. One that was idle this long claims its place anew.
FORGOTTEN_SECONDS = 20 * 3600


class Sender:
    """Makes one call after another, for as long as something is not acknowledged.

    The outbox and the public fields are shared with the callers' threads, under `changed`.
    """

    def __init__(self, connection: Connection, opening: Open, outbox: Outbox, changed: threading.Condition) -> None:
        self.start: int | None = 0 if opening.brief else None
        """The producer's offset when the stream began; None until the server has told it."""
        self.counts = Learned(0, 0)
        self.closing = False
        """No more rows will be added."""
        self.wake = asyncio.Event()
        """Set, on the loop, when the outbox or `closing` has changed."""
        self._connection = connection
        self._opening = Open(token=uuid.uuid4().hex)
        self._opening.MergeFrom(opening)
        self._outbox = outbox
        self._changed = changed
        self._retries = Retries(connection.patience)
        self._heard_at = time.time()

    async def run(self) -> None:
        """Return once the stream is closing and all is stored."""
        eager = self._opening.brief  # An `update` sends its rows with its opening, which saves a round trip.
        while await self._has_work():
            call = self._connection.ingest(self._opening.map.name)
            try:
                await self._converse(call, eager)
            except grpc.RpcError as failure:
                await asyncio.sleep(self._retries.pause_after(failure))
            finally:
                call.cancel()
            eager = False
            with self._changed:
                self._outbox.rewind()

    async def _has_work(self) -> bool:
        """Wait until there is a reason to call the server. False once there never will be."""
        while True:
            with self._changed:
                if self.start is None or self._outbox.stored < self._outbox.added:
                    return True
                if self.closing:
                    return False
                self._retries = Retries(self._connection.patience)  # Time spent idle is not time spent failing.
                self.wake.clear()
            await self.wake.wait()

    async def _converse(self, call: IngestCall, eager: bool) -> None:
        """Make one call. Unless `eager`, hear the server's offset before sending rows.

        That spares sending again what it has, and lets its refusal through: gRPC hides a status behind a failed write.
        """
        unnamed = not (self._opening.producer or self._opening.HasField("file"))
        forgotten = unnamed and time.time() - self._heard_at > FORGOTTEN_SECONDS
        self._opening.claim = not eager and (self.start is None or forgotten)
        opening = IngestRequest(open=self._opening, offset=self._outbox.stored, flush=not eager).SerializeToString()
        responses = aiter(call)
        if not eager:
            with suppress(asyncio.InvalidStateError):  # The call is over already, and reading tells why.
                await call.write(opening)
            self._acknowledge(await anext(responses))
        sending = asyncio.create_task(self._send_all(call, opening if eager else b""))
        try:
            async for response in responses:
                self._acknowledge(response)
        finally:
            sending.cancel()

    async def _send_all(self, call: IngestCall, prefix: bytes) -> None:
        """Write requests until the stream closes. The first is merged with `prefix`."""
        side_calls = SideCalls(self._connection, self._opening, self._take_request)
        try:
            with suppress(grpc.RpcError, asyncio.InvalidStateError):  # The reader meets the same failure.
                while request := await self._next_request():
                    began = time.monotonic()
                    await call.write(prefix + request)  # Joining two serialized messages merges them.
                    prefix = b""
                    if is_held_up_by_distance(len(request), time.monotonic() - began):
                        side_calls.widen(self._outbox.backlog)
                await side_calls.finish()
                await call.done_writing()
        finally:
            side_calls.cancel()

    def _take_request(self) -> bytes | None:
        with self._changed:
            return self._outbox.next_request()

    async def _next_request(self) -> bytes | None:
        """Wait for a request. None once the stream is closing and all is sent."""
        while True:
            with self._changed:
                request = self._outbox.next_request()
                if request or self.closing:
                    return request
                linger = self._outbox.linger()
                self.wake.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(linger):
                    await self.wake.wait()

    def _acknowledge(self, response: IngestResponse) -> None:
        with self._changed:
            if self.start is None or response.offset > self._outbox.stored:
                self._retries.progressed()
            if self.start is None:
                self.start = response.offset
                self._outbox.start_at(response.offset)
            if response.offset < self._outbox.stored:
                raise Displaced(
                    f"the server has only {response.offset:,} of the producer's {self._outbox.stored:,} acknowledged "
                    "rows, as after a restore from backup; open a new stream and go on from its offset"
                )
            self._outbox.acknowledge(response.offset)
            self.counts = Learned(response.learned, response.skipped)
            self._heard_at = time.time()
            self._changed.notify_all()
