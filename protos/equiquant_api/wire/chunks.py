"""Bytes and responses too large for one message."""

import io
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, TypeVar

from equiquant_api.errors import InvalidArgument
from equiquant_api.limits import CHUNK_BYTES, MAX_WHOLE_RESPONSE_BYTES
from equiquant_api.wire.v1 import codebooks_pb2 as pb
from equiquant_api.wire.v1.types_pb2 import Chunk

Response = TypeVar(
    "Response",
    bound=pb.GetCodebooksResponse
    | pb.WatchCodebookResponse
    | pb.QuantizeResponse
    | pb.DenoiseResponse
    | pb.DenoiseStreamResponse
    | pb.EvaluateResponse
    | pb.ScoreResponse
    | pb.GetReportResponse,
)


def to_chunks(source: IO[bytes]) -> Iterator[Chunk]:
    """A file's bytes in chunks. It reads one ahead, since the last chunk must carry the checksum."""
    checksum = 0
    data = source.read(CHUNK_BYTES)
    while following := source.read(CHUNK_BYTES):
        yield Chunk(data=data)
        checksum = zlib.crc32(data, checksum)
        data = following
    yield Chunk(data=data, crc32=zlib.crc32(data, checksum))


class Joiner:
    """Writes chunks to a file. A cancelled call can look like one that ended, so only the checksum marks the end."""

    def __init__(self, sink: IO[bytes]) -> None:
        self._sink = sink
        self._checksum = 0
        self._is_whole = False

    def add(self, chunk: Chunk) -> None:
        data = chunk.data
        self._sink.write(data)
        self._checksum = zlib.crc32(data, self._checksum)
        self._is_whole = chunk.HasField("crc32") and chunk.crc32 == self._checksum

    def finish(self) -> None:
        if not self._is_whole:
            raise InvalidArgument("the last chunk's crc32 is missing or wrong; send everything again")


def join_chunks(chunks: Iterable[Chunk], sink: IO[bytes]) -> None:
    """The inverse of `to_chunks`."""
    joiner = Joiner(sink)
    for chunk in chunks:
        joiner.add(chunk)
    joiner.finish()


def split_response(response: Response) -> Iterator[Response]:
    """The response itself if it is small, else responses that hold its chunks."""
    data = response.SerializeToString()
    if len(data) <= MAX_WHOLE_RESPONSE_BYTES:
        return iter([response])
    return (type(response)(chunk=chunk) for chunk in to_chunks(io.BytesIO(data)))


def join_responses(responses: Iterable[Response]) -> Iterator[Response]:
    """The inverse of `split_response`, over a whole call."""
    chunks = []
    for response in responses:
        if not response.HasField("chunk"):
            yield response
            continue
        chunks.append(response.chunk)
        if response.chunk.HasField("crc32"):
            whole = io.BytesIO()
            join_chunks(chunks, whole)
            chunks.clear()
            yield response.FromString(whole.getvalue())  # type: ignore[misc]
