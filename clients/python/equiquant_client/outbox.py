"""Gathers a stream's sends into large requests, and keeps each until it is acknowledged."""

import time
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from equiquant_api.checks import Channel
from equiquant_api.limits import CHUNK_BYTES, MAX_SEGMENTS
from equiquant_api.samples import Rows
from equiquant_api.wire.convert import CHANNEL
from equiquant_api.wire.tensors import NUMBERS, wire_type
from equiquant_api.wire.v1.ingest_pb2 import IngestRequest

FLUSH = IngestRequest(flush=True).SerializeToString()
LINGER_SECONDS = 0.02
REQUEST_BYTES = 2 * CHUNK_BYTES  # The last rows added may bring a chunk more, which still fits a message.
SEGMENT_BYTES = REQUEST_BYTES // MAX_SEGMENTS  # What a segment is charged beside its rows; more than it takes.
NAME_BYTES = 3  # The tag and length before a name.


@dataclass(slots=True)
class Segment:
    channel: Channel
    timestamp: float | None
    dtype: np.dtype[Any]
    names: tuple[str, ...]
    pieces: list[bytes]
    rows: int = 0


class Parcel(NamedTuple):
    request: bytes
    end: int
    """The producer's offset after it."""


class Outbox:
    """Not thread-safe: the stream locks around it. Offsets count the producer's rows."""

    def __init__(self, width: int, capacity: int) -> None:
        self.stored = self.sealed = self.added = 0
        self._row_shape, self._capacity = (width,) if width > 1 else (), capacity
        self._segments: list[Segment] = []
        self._gathered_bytes, self._gathering_since = 0, 0.0
        self._unsent: deque[Parcel] = deque()
        self._unacknowledged: deque[Parcel] = deque()
        self._held_bytes = self._unflushed_bytes = 0
        # Offsets: how far this call has sent, how far someone waits, and how far a flush has been asked for.
        self._sent = self._wanted = self._flushed = 0

    @property
    def full(self) -> bool:
        return self._held_bytes >= self._capacity

    def start_at(self, offset: int) -> None:
        self.stored = self.sealed = self.added = self._sent = offset

    def add(self, rows: Rows, channel: Channel, timestamp: float | None, slack: float) -> bool:
        """Copy in at most a chunk of rows, and say whether the sender has new work.

        They join the last segment if that has their channel, dtype and names, and is at most `slack` seconds earlier.
        """
        samples, names = rows
        dtype, last = wire_type(samples), self._segments[-1] if self._segments else None
        if last is None:
            self._gathering_since = time.monotonic()
        first = last is None
        if not (
            last
            and (last.channel, last.dtype, last.names) == (channel, dtype, names)
            and _close(last.timestamp, timestamp, slack)
        ):
            self._segments.append(last := Segment(channel, timestamp, dtype, names, []))
            self._gathered_bytes += SEGMENT_BYTES + sum(len(name.encode()) + NAME_BYTES for name in names)
        last.pieces.append(data := samples.astype(dtype, copy=False).tobytes())
        last.rows += len(samples)
        self.added += len(samples)
        self._gathered_bytes += len(data)
        if self._gathered_bytes < REQUEST_BYTES:
            return first
        self.seal()
        return True

    def seal(self) -> None:
        """Make what is gathered into a request, which never changes again: the server knows it by its offset."""
        if not self._segments:
            return
        request = IngestRequest(offset=self.sealed)
        for segment in self._segments:
            message = request.segments.add(channel=CHANNEL.number(segment.channel), timestamp=segment.timestamp)
            message.rows.dtype = NUMBERS[segment.dtype]
            message.rows.shape.extend((segment.rows, *self._row_shape))
            message.rows.names.extend(segment.names)
            message.rows.data = b"".join(segment.pieces)
        parcel = Parcel(request.SerializeToString(), self.sealed + sum(segment.rows for segment in self._segments))
        self._segments, self._gathered_bytes, self.sealed = [], 0, parcel.end
        self._unsent.append(parcel)
        self._held_bytes += len(parcel.request)

    def hurry(self) -> None:
        """Have everything so far sent, and stored at once."""
        self.seal()
        self._wanted = self.sealed

    def next_request(self) -> bytes | None:
        """The next parcel, or a flush if a caller waits for those before it or they fill half of the buffer."""
        if self._flushed < self._wanted <= self._sent or self._unflushed_bytes >= self._capacity // 2:
            self._flushed, self._unflushed_bytes = self._sent, 0
            return FLUSH
        if not self._unsent and self.linger() == 0:
            self.seal()
        if not self._unsent:
            return None
        self._unacknowledged.append(parcel := self._unsent.popleft())
        self._sent = parcel.end
        self._unflushed_bytes += len(parcel.request)
        return parcel.request

    def linger(self) -> float | None:
        """How much longer the gathered rows wait for company; None if there are none."""
        return max(0, self._gathering_since + LINGER_SECONDS - time.monotonic()) if self._segments else None

    def acknowledge(self, offset: int) -> None:
        self.stored, self._sent = offset, max(self._sent, offset)
        for parcels in (self._unacknowledged, self._unsent):  # A resumed stream may be behind the server.
            while parcels and parcels[0].end <= offset:
                self._held_bytes -= len(parcels.popleft().request)

    def rewind(self) -> None:
        """Send again all that is not acknowledged."""
        self._unsent, self._unacknowledged = self._unacknowledged + self._unsent, deque()
        self._sent = self._flushed = self.stored
        self._unflushed_bytes = 0
        self.hurry()


def _close(earlier: float | None, later: float | None, slack: float) -> bool:
    return earlier is None or later is None or 0 <= later - earlier <= slack
