"""Hands the requests of an ingest stream to its map, in order."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from equiquant.server.quick import QUICK_SEGMENTS, is_quick_request
from equiquant.server.registry import Delivery, Feed, FileKey, LiveMap
from equiquant.server.rpc.inbox import Inbox
from equiquant_api.checks import check_limit
from equiquant_api.errors import EquiquantError, InvalidArgument, Unavailable
from equiquant_api.limits import MAX_SEGMENTS
from equiquant_api.wire.convert import CHANNEL
from equiquant_api.wire.v1.ingest_pb2 import IngestRequest


@dataclass(frozen=True)
class Teaching:
    """One call's part in a stream."""

    live: LiveMap
    feed: Feed
    sender: str
    file: FileKey | None
    stall_seconds: float

    async def learn_all(self, requests: Inbox[IngestRequest], *, ends_stream: bool) -> None:
        """Learn until the requests end, or one is refused. Before the stream ends, all that it taught is stored."""
        requests.reads_ahead = lambda: not self.feed.has_side_calls  # Those overlap already.
        try:
            async for request in requests:
                await self.learn(request, requests.current_bytes)
                del request  # Or an idle stream would hold it.
            if ends_stream:
                await self.live.stored()
                self.feed.end()
        except Exception as error:
            with suppress(EquiquantError):
                await self.live.stored()
            self.feed.end(error)

    async def learn(self, request: IngestRequest, nbytes: int) -> None:
        if self.file:
            _check_channels(request, self.file)
        if self.feed.has_side_calls:
            await self._wait_for_rows_before(request.offset)
        is_small = is_quick_request(nbytes) and len(request.segments) <= QUICK_SEGMENTS
        await self.live.learn(self.feed, Delivery(request, self.sender, time.time()), is_small=is_small)
        if request.flush:
            self.live.hurry()

    async def _wait_for_rows_before(self, offset: int) -> None:
        """They may have been lost with their call. That is likely only if the map has long had nothing to do."""
        while True:
            before = self.feed.position.offset
            with suppress(TimeoutError):
                async with asyncio.timeout(self.stall_seconds):
                    return await self.feed.reach(offset)
            if self.feed.position.offset == before and not self.live.changing:
                raise Unavailable(f"the rows before offset {offset:,} have not come on any side call; try again")


def _check_channels(request: IngestRequest, file: FileKey) -> None:
    check_limit("segments in one request", len(request.segments), MAX_SEGMENTS)
    for number in {segment.channel for segment in request.segments}:
        channel = CHANNEL.word(number)
        if channel != file.channel:
            raise InvalidArgument(
                f"this file is pushed to the {file.channel} channel, so it cannot have {channel} rows"
            )
