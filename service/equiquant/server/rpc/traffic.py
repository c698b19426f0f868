"""Bounds on what callers can make the server hold: queued input, open streams, and calls that stall."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from google.protobuf.message import DecodeError
from grpc import aio

from equiquant.server.settings import Settings
from equiquant_api.errors import EquiquantError, InvalidArgument, LimitExceeded, Unavailable
from equiquant_api.limits import MIB

Request = TypeVar("Request")

READ_AHEAD_BYTES = MIB // 2
SHORT_CALLS = 2000  # How many may be under way beside the open streams.


class Slots:
    """Counts calls of some kind, and refuses those past a limit."""

    def __init__(self, limit: int, refusal: Callable[[], EquiquantError]) -> None:
        self.taken, self._limit, self._refusal = 0, limit, refusal

    @contextmanager
    def slot(self) -> Iterator[None]:
        if self.taken >= self._limit:
            raise self._refusal()
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1


class Traffic:
    def __init__(self, settings: Settings) -> None:
        most, room = settings.max_streams, settings.queue_mib * MIB
        self.streams = Slots(
            most, lambda: LimitExceeded(f"the server is at its limit of {most:,} open streams; close some")
        )
        """Calls that may stay open for as long as they like."""
        self.calls = Slots(
            most + SHORT_CALLS, lambda: Unavailable("the server has too many calls under way; try again")
        )
        # Apart, so that a backlog of samples to learn holds up no question.
        self.to_learn, self.to_answer = InputQueue(room * 3 // 4), InputQueue(room // 4)
        self.stall_seconds = settings.stall_seconds

    @property
    def queued_bytes(self) -> int:
        return self.to_learn.bytes + self.to_answer.bytes


class InputQueue:
    """Counts the bytes that have been read and not yet dealt with. While it is half full, nothing more is read.

    Room is not reserved before a read, since idle streams would then hold it all. Many idle streams that wake
    together can therefore overfill the queue, and those that come last are told to try again.
    """

    def __init__(self, limit: int) -> None:
        self.bytes, self._limit = 0, limit
        self._freed, self._turnstile = asyncio.Event(), asyncio.Lock()

    async def room(self) -> None:
        if self.bytes < self._limit // 2:
            return
        async with self._turnstile:
            while self.bytes >= self._limit // 2:
                self._freed.clear()
                await self._freed.wait()
            await asyncio.sleep(0.001)  # Lets the stream that went before fill its place.

    def add(self, size: int) -> None:
        if self.bytes and self.bytes + size > self._limit:
            raise Unavailable("the server has too much input queued; try again")
        self.bytes += size

    def remove(self, size: int) -> None:
        self.bytes -= size
        self._freed.set()


class Inbox(Generic[Request]):
    """A call's requests. Each counts as queued until the next is asked for.

    While a large one is dealt with, the next is already on its way.
    """

    def __init__(
        self, context: aio.ServicerContext[Any, Any], parse: Callable[[bytes], Request], queue: InputQueue, stall: float
    ) -> None:
        self.stall_seconds: float | None = stall
        """How long the sender may stay silent; None for a stream that may idle."""
        self._context, self._parse, self._queue = context, parse, queue
        self._held = self._held_ahead = 0
        self._peeked: Request | None = None
        self._ahead: asyncio.Task[Request | EquiquantError | None] | None = None

    async def first(self) -> Request:
        """The first request, which iteration then yields again."""
        self._peeked = request = self._take(await self._read())
        if request is None:
            raise InvalidArgument("the call ended before its first request")
        return request

    def __aiter__(self) -> "Inbox[Request]":
        return self

    async def __anext__(self) -> Request:
        request, self._peeked = self._peeked, None
        if request is None:
            self.release()
            request = self._take(await (self._ahead or self._read_when_room()))
        if request is None:
            raise StopAsyncIteration
        self._ahead = asyncio.create_task(self._read_when_room()) if self._held >= READ_AHEAD_BYTES else None
        return request

    def release(self) -> None:
        """Stop counting the latest request as queued."""
        self._queue.remove(self._held)
        self._held = 0

    def __enter__(self) -> "Inbox[Request]":
        return self

    def __exit__(self, *_: object) -> None:
        if self._ahead:
            self._ahead.cancel()
        self._held, self._held_ahead = self._held + self._held_ahead, 0
        self.release()

    def _take(self, read: Request | EquiquantError | None) -> Request | None:
        self._held, self._held_ahead = self._held_ahead, 0
        if isinstance(read, EquiquantError):
            raise read
        return read

    async def _read_when_room(self) -> Request | EquiquantError | None:
        await self._queue.room()
        return await self._read()

    async def _read(self) -> Request | EquiquantError | None:
        """A refusal is returned and not raised, since nobody may come to ask for a request that was read ahead."""
        try:
            async with asyncio.timeout(self.stall_seconds):
                data = await self._context.read()
            if data is aio.EOF:
                return None
            self._queue.add(len(data))
            self._held_ahead = len(data)
            return parsed(self._parse, data)
        except TimeoutError:
            return Unavailable(f"the client sent nothing for {self.stall_seconds:g} seconds; try again")
        except EquiquantError as refusal:
            return refusal


def parsed(parse: Callable[[bytes], Request], data: bytes) -> Request:
    try:
        return parse(data)
    except DecodeError:
        raise InvalidArgument("the request is not a valid message of this call's type") from None
