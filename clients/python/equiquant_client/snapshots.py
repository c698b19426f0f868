"""Sends a map's snapshot to a server."""

import io
import uuid
from collections.abc import Iterator
from typing import Any, Protocol, runtime_checkable

from equiquant_api.checks import check_limit
from equiquant_api.errors import InvalidArgument
from equiquant_api.limits import MAX_SNAPSHOT_BYTES
from equiquant_api.wire.chunks import to_chunks
from equiquant_api.wire.v1.maps_pb2 import CopyChannelRequest, ImportMapRequest, MergeMapRequest
from equiquant_client.connection import Connection

Upload = CopyChannelRequest | ImportMapRequest | MergeMapRequest


@runtime_checkable
class HasBytes(Protocol):
    def to_bytes(self) -> bytes: ...


MapOrBytes = HasBytes | bytes
"""A map in process, a map on any server, or a snapshot."""


def upload(connection: Connection, method: Any, name: str, first: Upload, source: MapOrBytes) -> Any:
    """Make a call whose first request says what is to be done, and whose others carry the snapshot."""
    snapshot = source.to_bytes() if isinstance(source, HasBytes) else source
    if not isinstance(snapshot, bytes | bytearray):
        raise InvalidArgument(f"expected a map or a snapshot's bytes, got {type(source).__name__}")
    check_limit("the snapshot, in bytes", len(snapshot), MAX_SNAPSHOT_BYTES)
    first.request_id = uuid.uuid4().hex

    def requests() -> Iterator[Upload]:
        yield first
        yield from (type(first)(chunk=chunk) for chunk in to_chunks(io.BytesIO(snapshot)))

    return connection.retry(lambda: method(requests(), metadata=connection.metadata(name)))
