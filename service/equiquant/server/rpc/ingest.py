"""`IngestService`: samples in, acknowledgements out, and the positions that streams leave behind."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, nullcontext
from functools import partial

from google.protobuf.timestamp_pb2 import Timestamp

from equiquant.server.registry import (
    Feed,
    FileKey,
    FileRow,
    LiveMap,
    Opening,
    Registry,
    file_note,
    file_with_prefix,
)
from equiquant.server.rpc import file_notes
from equiquant.server.rpc.inbox import Inbox
from equiquant.server.rpc.requests import given_or_random
from equiquant.server.rpc.teaching import Teaching
from equiquant.server.rpc.traffic import Traffic
from equiquant_api.checks import check_limit, check_name
from equiquant_api.errors import InvalidArgument, Unavailable
from equiquant_api.wire.convert import CHANNEL
from equiquant_api.wire.v1 import ingest_pb2 as pb

MAX_OFFSET = 2**62  # Leaves room to go on counting in the store's signed 64 bits.


class IngestService:
    def __init__(self, registry: Registry, traffic: Traffic) -> None:
        self._registry = registry
        self._traffic = traffic

    async def Ingest(self, requests: Inbox[pb.IngestRequest], _: object) -> AsyncIterator[pb.IngestResponse]:
        message, opening = _read_opening(await requests.first())
        requests.charge_to(check_name("map", message.map.name))
        serve = self._serve_side_call if message.side else self._serve_stream
        async with aclosing(serve(requests, message, opening)) as responses:
            async for response in responses:
                yield response

    async def Update(self, request: pb.UpdateRequest, _: object) -> pb.UpdateResponse:
        """As a stream of one request, whose token is the request's id."""
        nbytes = request.ByteSize()
        opening = Opening(given_or_random(request.request_id), presumed_new=request.first_attempt)
        with self._traffic.to_learn.holding(nbytes, check_name("map", request.map.name)):
            live = await self._registry.writing(request.map.name, request.map.uid)
            async with live.feed(opening) as feed:
                teaching = self._teaching(live, feed, opening, brief=True)
                await teaching.learn(pb.IngestRequest(offset=0, segments=request.segments), nbytes)
                await live.stored()
        return pb.UpdateResponse(learned=feed.position.learned, skipped=feed.position.skipped)

    async def ListProducers(self, request: pb.ListProducersRequest, _: object) -> pb.ListProducersResponse:
        prefix = request.prefix and check_name("producer", request.prefix)
        if file := file_with_prefix(prefix):
            record = await self._registry.file(request.map.name, request.map.uid, file)
            return pb.ListProducersResponse(producers=file_notes.as_producers(prefix, record))
        return pb.ListProducersResponse(
            producers=[
                pb.Producer(name=row.name, offset=row.offset, expire_time=Timestamp(seconds=int(row.expires_at)))
                for row in await self._registry.producers(request.map.name, request.map.uid, prefix)
            ]
        )

    async def DeleteProducer(self, request: pb.DeleteProducerRequest, _: object) -> pb.DeleteProducerResponse:
        name = check_name("producer", request.producer)
        live = await self._registry.writing(request.map.name, request.map.uid)
        note = file_note(name)
        delete = partial(file_notes.delete, live, note) if note else partial(live.producers.delete, name)
        await live.once(given_or_random(request.request_id), delete)
        return pb.DeleteProducerResponse()

    async def GetFile(self, request: pb.GetFileRequest, _: object) -> pb.GetFileResponse:
        row = await self._registry.file(request.map.name, request.map.uid, _file_key(request.file))
        record = pb.FileRecord(offset=row.offset, begun=row.begun, stopped=row.stopped, finished=row.finished)
        return pb.GetFileResponse(record=record)

    async def BeginFile(self, request: pb.BeginFileRequest, _: object) -> pb.BeginFileResponse:
        file = _file_key(request.file)
        content = check_name("digest", request.content)
        live = await self._registry.writing(request.map.name, request.map.uid)
        await live.once(given_or_random(request.request_id), partial(live.files.begin, file, content, request.again))
        return pb.BeginFileResponse()

    async def EndFile(self, request: pb.EndFileRequest, _: object) -> pb.EndFileResponse:
        file = _file_key(request.file)
        if not (request.finished or request.stopped):
            raise InvalidArgument("set `finished` or `stopped`")
        digest = check_name("digest", request.finished or request.stopped)
        live = await self._registry.writing(request.map.name, request.map.uid)
        end = live.files.finish if request.finished else live.files.stop
        await live.once(given_or_random(request.request_id), partial(end, file, digest, request.offset))
        return pb.EndFileResponse()

    async def _serve_stream(
        self, requests: Inbox[pb.IngestRequest], message: pb.Open, opening: Opening
    ) -> AsyncGenerator[pb.IngestResponse]:
        if not message.brief:
            requests.stall_seconds = None
        with nullcontext() if message.brief else self._traffic.streams.slot():
            live = await self._registry.writing(message.map.name, message.map.uid)
            opening = await file_notes.redirect(live, opening)
            async with live.feed(opening) as feed:
                if message.claim:
                    live.hurry()  # The sender waits to hear its offset.
                teaching = self._teaching(live, feed, opening, message.brief)
                learning = asyncio.create_task(teaching.learn_all(requests, ends_stream=True))
                try:
                    async for stored in feed.acknowledgements():
                        yield pb.IngestResponse(offset=stored.offset, learned=stored.learned, skipped=stored.skipped)
                finally:
                    learning.cancel()

    async def _serve_side_call(
        self, requests: Inbox[pb.IngestRequest], message: pb.Open, opening: Opening
    ) -> AsyncGenerator[pb.IngestResponse]:
        with self._traffic.side_calls.slot():
            live = self._registry.memory.maps.get(message.map.name)
            feed = live.feed_to_join(opening) if live and not live.readers.held_up else None
            if not (live and feed):
                raise Unavailable("the side call's stream is not open here, or its map is behind")
            try:
                yield pb.IngestResponse()
                await self._teaching(live, feed, opening, message.brief).learn_all(requests, ends_stream=False)
            except BaseException:
                feed.end(Unavailable("a side call was cut; try again"))
                raise

    def _teaching(self, live: LiveMap, feed: Feed, opening: Opening, brief: bool) -> Teaching:
        return Teaching(live, feed, _sender(opening, feed, brief), opening.file, self._traffic.stall_seconds)


def _file_key(file: pb.FileRef) -> FileKey:
    return FileKey(CHANNEL.word(file.channel), check_name("file", file.id))


def _read_opening(first: pb.IngestRequest) -> tuple[pb.Open, Opening]:
    """A stream's `open` message, and what it asks of the map."""
    if not first.HasField("open"):
        raise InvalidArgument("the first request must set `open`")
    check_limit("the offset", first.offset, MAX_OFFSET)
    # A copy, since a part of a message keeps all of it in memory.
    message = pb.Open.FromString(first.open.SerializeToString())
    if message.producer and message.HasField("file"):
        raise InvalidArgument("a stream has either a `producer` or a `file`, not both")
    opening = Opening(
        token=given_or_random(message.token, "token"),
        producer=check_name("producer", message.producer) if message.producer else None,
        file=_file_key(message.file) if message.HasField("file") else None,
        claim=message.claim or not message.token,
        start=first.offset,
    )
    return message, opening


def _sender(opening: Opening, feed: Feed, brief: bool) -> str:
    """A name that a stream keeps when it resumes. A file has another once its content has changed."""
    if isinstance(feed.position, FileRow):
        return f"file {feed.position.id} {feed.position.begun}"
    if opening.producer:
        return f"producer {opening.producer}"
    return "" if brief else f"stream {opening.token}"
