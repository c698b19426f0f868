"""A stream for asyncio."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from equiquant_api.checks import Channel
from equiquant_api.limits import CHUNK_BYTES
from equiquant_api.results import Learned
from equiquant_api.samples import Samples
from equiquant_api.weighing import Timestamp
from equiquant_client.awaiting import Twin, in_thread
from equiquant_client.endings import patience_after
from equiquant_client.stream import Stream

SMALL_BATCH_BYTES = CHUNK_BYTES // 4  # Copying so much takes less than waking a thread.


class AsyncStream(Twin[Stream]):
    """A `Stream` that opens on entering `async with`."""

    def __init__(self, open_stream: Callable[[], Stream]) -> None:
        self._open = open_stream
        self._sending: asyncio.Future[None] | None = None

    @property
    def offset(self) -> int:
        """As `Stream.offset`."""
        return self.blocking.offset

    @property
    def counts(self) -> Learned:
        """As `Stream.counts`."""
        return self.blocking.counts

    async def send(
        self,
        samples: Samples,
        channel: Channel = "observed",
        timestamp: Timestamp = None,
        *,
        weights: ArrayLike | None = None,
    ) -> None:
        """Queue a batch, as `Stream.send` does, without blocking the event loop.

        If this is cancelled, the batch is still queued: whole, and before any later one.
        """
        while self._sending and not self._sending.done():  # Another task may have got in first.
            await self._earlier_send()
        send = partial(self.blocking.send, samples, channel, timestamp, weights=weights)
        if isinstance(samples, np.ndarray) and samples.nbytes <= SMALL_BATCH_BYTES and not self.blocking.full:
            send()
        else:
            self._sending = in_thread(send)
            await asyncio.shield(self._sending)

    async def flush(self) -> None:
        """Wait until all that was sent is stored."""
        await self._earlier_send()
        await in_thread(self.blocking.flush)

    async def __aenter__(self) -> Self:
        opening = in_thread(self._open)
        try:
            self.blocking = await asyncio.shield(opening)
        except asyncio.CancelledError:
            opening.add_done_callback(_abort)
            raise
        return self

    async def __aexit__(self, *raised: Any) -> None:
        await self._earlier_send(patience_after(raised[1]))
        await in_thread(partial(self.blocking.__exit__, *raised))

    async def _earlier_send(self, seconds: float | None = None) -> None:
        """Wait for a send that goes on in its thread. An error of the stream's will be raised again."""
        if self._sending and not self._sending.done():
            await asyncio.wait([self._sending], timeout=seconds)


def _abort(opened: asyncio.Future[Stream]) -> None:
    """End a stream that opened after its caller was cancelled."""
    if not opened.exception():
        opened.result().abort()
