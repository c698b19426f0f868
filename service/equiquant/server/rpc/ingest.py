"""`IngestService`: samples in, acknowledgements out."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import nullcontext, suppress

from google.protobuf.timestamp_pb2 import Timestamp

from equiquant.kinds import Model
from equiquant.server.registry import Batch, Feed, LiveMap, Registry
from equiquant.server.rpc.requests import given_or_random
from equiquant.server.rpc.traffic import Inbox, Slots
from equiquant_api.checks import check_limit, check_name
from equiquant_api.errors import EquiquantError, InvalidArgument
from equiquant_api.limits import MAX_SEGMENTS
from equiquant_api.options import batch_time
from equiquant_api.wire.convert import CHANNEL
from equiquant_api.wire.tensors import rows_from_tensor
from equiquant_api.wire.v1 import ingest_pb2 as pb

MAX_OFFSET = 2**62


class IngestService:
    def __init__(self, registry: Registry, streams: Slots) -> None:
        self._registry, self._streams = registry, streams

    async def Ingest(self, requests: Inbox[pb.IngestRequest], _: object) -> AsyncIterator[pb.IngestResponse]:
        opening, start = _opening(await requests.first())
        producer = check_name("producer", opening.producer) if opening.producer else None
        token, claim = given_or_random(opening.token, "token"), opening.claim or not opening.token
        if not opening.brief:
            requests.stall_seconds = None
        with nullcontext() if opening.brief else self._streams.slot():
            live = await self._registry.writing(opening.map.name, opening.map.uid)
            async with live.feed(producer, token, claim, start) as feed:
                if opening.claim:
                    live.hurry()
                learning = asyncio.create_task(_learn_all(live, feed, requests))
                try:
                    async for stored in feed.acknowledgements():
                        yield pb.IngestResponse(offset=stored.offset, learned=stored.learned, skipped=stored.skipped)
                finally:
                    learning.cancel()

    async def ListProducers(self, request: pb.ListProducersRequest, _: object) -> pb.ListProducersResponse:
        prefix = request.prefix and check_name("producer", request.prefix)
        return pb.ListProducersResponse(
            producers=[
                pb.Producer(name=row.name, offset=row.offset, expire_time=Timestamp(seconds=int(row.expires_at)))
                for row in await self._registry.producers(request.map.name, request.map.uid, prefix)
            ]
        )

    async def DeleteProducer(self, request: pb.DeleteProducerRequest, _: object) -> pb.DeleteProducerResponse:
        name = check_name("producer", request.producer)
        live = await self._registry.writing(request.map.name, request.map.uid)
        await live.delete_producer(given_or_random(request.request_id), name)
        return pb.DeleteProducerResponse()


def _opening(first: pb.IngestRequest) -> tuple[pb.Open, int]:
    if not first.HasField("open"):
        raise InvalidArgument("the first request must set `open`")
    check_limit("the offset", first.offset, MAX_OFFSET)
    # A copy, since a part of a message keeps all of it in memory.
    return pb.Open.FromString(first.open.SerializeToString()), first.offset


async def _learn_all(live: LiveMap, feed: Feed, requests: Inbox[pb.IngestRequest]) -> None:
    """Learn until the requests end or one is refused. Either way, what came before is stored and acknowledged."""
    try:
        async for request in requests:
            offset = request.offset if request.HasField("offset") else None
            await live.learn(feed, offset, _batches(request, live.model))
            if request.flush:
                live.hurry()
            del request  # Or an idle stream would hold it.
        await live.flush()
        feed.end()
    except Exception as error:
        with suppress(EquiquantError):
            await live.flush()
        feed.end(error)


def _batches(request: pb.IngestRequest, model: Model) -> Iterator[Batch]:
    """Each segment is checked as the map will find it, since an earlier one may name the columns."""
    check_limit("segments in one request", len(request.segments), MAX_SEGMENTS)
    row_format = model.row_format
    for segment in request.segments:
        rows = row_format.read(rows_from_tensor(segment.rows))
        row_format = row_format.remembering(rows)
        timestamp = batch_time(model.options, segment.timestamp if segment.HasField("timestamp") else None)
        yield Batch(rows, CHANNEL.word(segment.channel), timestamp)
