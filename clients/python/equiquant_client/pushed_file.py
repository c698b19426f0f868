"""A file that is taught to a map, so that each of its rows is learned once however often the push is repeated."""

import uuid
from collections.abc import Callable

from equiquant_api.wire.v1.ingest_pb2 import BeginFileRequest, EndFileRequest, FileRecord, FileRef, GetFileRequest
from equiquant_client.async_stream import AsyncStream
from equiquant_client.awaiting import Twin, awaitable
from equiquant_client.calls import MapCalls
from equiquant_client.stream import Stream


class PushedFile:
    """The server's record of one file in one channel. It goes when that channel is reset or replaced."""

    def __init__(self, calls: MapCalls, file: FileRef, open_stream: Callable[[], Stream]) -> None:
        self._calls = calls
        self._stub = calls.connection.ingestion
        self._file = file
        self._open_stream = open_stream

    def record(self) -> FileRecord:
        """How far the file has come. Every field is empty if the map does not know it."""
        request = GetFileRequest(map=self._calls.ref, file=self._file)
        record: FileRecord = self._calls.unary(self._stub.GetFile, request).record
        return record

    def begin(self, content: str, again: bool = False) -> None:
        """Record that a push of the content with this digest begins. With `again` it starts at the first row."""
        request = BeginFileRequest(
            map=self._calls.ref, file=self._file, content=content, again=again, request_id=uuid.uuid4().hex
        )
        self._calls.unary(self._stub.BeginFile, request)

    def stream(self) -> Stream:
        """Open a stream for the rows of a push that has begun. Its `offset` tells where to go on."""
        return self._open_stream()

    def stop(self, offset: int, digest: str) -> None:
        """Record that a bad row stopped the push, after `offset` stored rows that have this digest."""
        self._end(EndFileRequest(offset=offset, stopped=digest))

    def finish(self, offset: int, content: str) -> None:
        """Record that all `offset` rows of the content with this digest are stored."""
        self._end(EndFileRequest(offset=offset, finished=content))

    def _end(self, request: EndFileRequest) -> None:
        request.MergeFrom(EndFileRequest(map=self._calls.ref, file=self._file, request_id=uuid.uuid4().hex))
        self._calls.unary(self._stub.EndFile, request)


class AsyncPushedFile(Twin[PushedFile]):
    """A `PushedFile` whose calls are awaited."""

    def __init__(self, file: PushedFile) -> None:
        self.blocking = file

    def stream(self) -> AsyncStream:
        """Give a stream that opens on entering `async with`."""
        return AsyncStream(self.blocking.stream)

    record = awaitable(PushedFile.record)
    begin = awaitable(PushedFile.begin)
    stop = awaitable(PushedFile.stop)
    finish = awaitable(PushedFile.finish)
