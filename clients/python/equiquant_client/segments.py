"""Serializes gathered rows as an `IngestRequest`, with one copy of their bytes.

Protobuf would copy them three times: to join them, into the message, and out of it. Each copy is megabytes of fresh
memory, and faulting that in costs more than all else that a stream does. Serialized messages merge when they are
joined, so protobuf writes all the small fields, and only the lengths around the samples are written here.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from equiquant_api.arrays import Floats
from equiquant_api.checks import Channel
from equiquant_api.wire.convert import CHANNEL
from equiquant_api.wire.tensors import NUMBERS
from equiquant_api.wire.v1 import ingest_pb2
from equiquant_api.wire.v1.types_pb2 import Tensor

LENGTH_DELIMITED = 2  # Protobuf's wire type for bytes and for nested messages.
PER_ROW_TYPE = np.dtype("<f8")

PerRow = dict[str, Floats]
"""A segment's fields that have a number for each row, by their names on the wire: `timestamps` and `weights`."""


@dataclass(slots=True)
class Segment:
    """Consecutive sends that have a channel, a timestamp, a dtype and names in common."""

    channel: Channel
    timestamp: float | None
    dtype: np.dtype[Any]
    names: tuple[str, ...]
    per_row: dict[str, list[bytes]]
    """The pieces of each `PerRow` field."""
    pieces: list[bytes] = field(default_factory=list)
    batch_rows: list[int] = field(default_factory=list)
    """The rows of each send."""


def serialize(offset: int, segments: Iterable[Segment], width: int) -> bytes:
    """The request for these segments, whose first row has this offset."""
    parts = [ingest_pb2.IngestRequest(offset=offset).SerializeToString()]
    for segment in segments:
        rows = sum(segment.batch_rows)
        shape = (rows, width) if width > 1 else (rows,)
        tensor = Tensor(dtype=NUMBERS[segment.dtype], shape=shape, names=segment.names)
        message = ingest_pb2.Segment(
            channel=CHANNEL.number(segment.channel),
            timestamp=segment.timestamp,
            batch_rows=segment.batch_rows if len(segment.batch_rows) > 1 else None,
        )
        for name, pieces in segment.per_row.items():
            numbers = getattr(message, name)
            numbers.dtype = NUMBERS[PER_ROW_TYPE]
            numbers.data = b"".join(pieces)
        # From the inside out. The samples come last at each depth, so each field is a head followed by them.
        size = rows * width * segment.dtype.itemsize
        head = tensor.SerializeToString() + _field_start(Tensor.DATA_FIELD_NUMBER, size)
        head = message.SerializeToString() + _field_start(ingest_pb2.Segment.ROWS_FIELD_NUMBER, len(head) + size) + head
        parts.append(_field_start(ingest_pb2.IngestRequest.SEGMENTS_FIELD_NUMBER, len(head) + size) + head)
        parts.extend(segment.pieces)
    return b"".join(parts)


def _field_start(number: int, size: int) -> bytes:
    """The tag and the length that precede a field of `size` bytes. Field numbers below 16 have a tag of one byte."""
    encoded = bytearray([number << 3 | LENGTH_DELIMITED])
    while size >= 0x80:  # A varint: seven bits a byte, the lowest first, with the top bit set where more follow.
        encoded.append(size & 0x7F | 0x80)
        size >>= 7
    encoded.append(size)
    return bytes(encoded)
