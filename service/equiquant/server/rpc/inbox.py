"""Reads the requests of a streaming call, no faster than the server's input queue has room."""

import asyncio
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from google.protobuf.message import DecodeError
from grpc import aio

from equiquant.server.rpc.traffic import InputQueue
from equiquant_api.errors import InvalidArgument, Unavailable
from equiquant_api.limits import MIB

Request = TypeVar("Request")

READ_AHEAD_BYTES = MIB // 2  # After a smaller request, a task that reads ahead would cost more time than it saves.


class Inbox(Generic[Request]):
    """A call's requests. Each counts as queued until the next is asked for.

    While a large one is dealt with, the next is already being read.
    """

    def __init__(
        self,
        context: aio.ServicerContext[Any, Any],
        parse: Callable[[bytes], Request],
        queue: InputQueue,
        stall_seconds: float,
    ) -> None:
        self.stall_seconds: float | None = stall_seconds
        """How long the sender may stay silent; None for a stream that may idle."""
        self.reads_ahead: Callable[[], bool] = lambda: True
        """Whether the request after a large one is read early."""
        self._context = context
        self._parse = parse
        self._queue = queue
        self._map_name = ""
        self._current_bytes = 0  # Of the request that is being dealt with,
        self._next_bytes = 0  # and of one that has been read and not yet handed out.
        self._peeked: Request | None = None
        self._reading_ahead: asyncio.Task[Request | None] | None = None

    async def first(self) -> Request:
        """The first request, which iteration then yields again."""
        request = self._hand_out(await self._read())
        if request is None:
            raise InvalidArgument("the call ended before its first request")
        self._peeked = request
        return request

    @property
    def current_bytes(self) -> int:
        """The size of the request that was handed out last."""
        return self._current_bytes

    def charge_to(self, map_name: str) -> None:
        """Count the call's requests as this map's. Call it straight after `first`."""
        self._queue.charge(self._current_bytes, map_name)
        self._map_name = map_name

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Request:
        request = self._peeked
        self._peeked = None
        if request is None:
            self.release()
            request = self._hand_out(await (self._reading_ahead or self._read_when_room()))
        if request is None:
            raise StopAsyncIteration
        self._reading_ahead = None
        if self._current_bytes >= READ_AHEAD_BYTES and self.reads_ahead():
            self._reading_ahead = asyncio.create_task(self._read_when_room())
            self._reading_ahead.add_done_callback(_mark_error_as_seen)
        return request

    def release(self) -> None:
        """Stop counting the current request as queued."""
        self._queue.remove(self._current_bytes, self._map_name)
        self._current_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._reading_ahead:
            self._reading_ahead.cancel()
            self._reading_ahead = None
        self._queue.remove(self._next_bytes, self._map_name)
        self._next_bytes = 0
        self.release()

    def _hand_out(self, request: Request | None) -> Request | None:
        self._current_bytes = self._next_bytes
        self._next_bytes = 0
        return request

    async def _read_when_room(self) -> Request | None:
        await self._queue.room(self._map_name)
        return await self._read()

    async def _read(self) -> Request | None:
        """The next request, or None after the last."""
        try:
            async with asyncio.timeout(self.stall_seconds):
                data = await self._context.read()
        except TimeoutError:
            raise Unavailable(f"the client sent nothing for {self.stall_seconds:g} seconds; try again") from None
        if data is aio.EOF:
            return None
        self._queue.add(len(data), self._map_name)
        self._next_bytes = len(data)
        return parsed(self._parse, data)


def parsed(parse: Callable[[bytes], Request], data: bytes) -> Request:
    try:
        return parse(data)
    except DecodeError:
        raise InvalidArgument("the request is not a valid message of this call's type") from None


def _mark_error_as_seen(reading: asyncio.Task[Any]) -> None:
    """The call may end before anyone asks for a request that was read ahead, and asyncio would log its refusal."""
    if not reading.cancelled():
        reading.exception()
