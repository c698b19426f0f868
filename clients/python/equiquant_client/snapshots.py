"""Sends a map's snapshot to a server."""

import io
from collections.abc import Iterator
from typing import Protocol, TypeVar, runtime_checkable

from equiquant_protos.checks import check_limit
from equiquant_protos.chunks import to_chunks
from equiquant_protos.errors import InvalidArgument
from equiquant_protos.limits import MAX_SNAPSHOT_BYTES
from equiquant_protos.v1.maps_pb2 import CopyChannelRequest, ImportMapRequest, MergeMapRequest

Upload = TypeVar("Upload", CopyChannelRequest, ImportMapRequest, MergeMapRequest)


@runtime_checkable
class HasBytes(Protocol):
    def to_bytes(self) -> bytes: ...


MapOrBytes = HasBytes | bytes
"""A map in process, a map on any server, or a snapshot."""


def snapshot_of(source: MapOrBytes) -> bytes:
    snapshot = source.to_bytes() if isinstance(source, HasBytes) else source
    if not isinstance(snapshot, bytes | bytearray):
        raise InvalidArgument(f"expected a map or a snapshot's bytes, got {type(source).__name__}")
    check_limit("the snapshot, in bytes", len(snapshot), MAX_SNAPSHOT_BYTES)
    return snapshot


def upload(first: Upload, snapshot: bytes) -> Iterator[Upload]:
    yield first
    for chunk in to_chunks(io.BytesIO(snapshot)):
        yield type(first)(chunk=chunk)
