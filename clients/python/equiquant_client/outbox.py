"""Gathers a stream's sends into large requests, and keeps each until it is acknowledged."""

import time
from collections import deque
from typing import NamedTuple

import numpy as np

from equiquant_api.arrays import Array
from equiquant_api.checks import Channel
from equiquant_api.limits import CHUNK_BYTES, MAX_SEGMENTS
from equiquant_api.wire.tensors import wire_type
from equiquant_api.wire.v1.ingest_pb2 import IngestRequest
from equiquant_client.segments import PER_ROW_TYPE, PerRow, Segment, serialize

NONE_PER_ROW: PerRow = {}
LINGER_SECONDS = 0.02  # How long a send waits for others to join it: small requests are slow, and 20 ms is not felt.
REQUEST_BYTES = 2 * CHUNK_BYTES  # The last rows added may bring a chunk more, which still fits a message.
SEGMENT_BYTES = REQUEST_BYTES // MAX_SEGMENTS  # What a segment is charged beside its rows; more than it takes.
NAME_BYTES = 3  # The tag and length before a name.
SEND_BYTES = 3  # The most that a send's count of rows takes.


class Request(NamedTuple):
    """A serialized request. It never changes again, since the server knows it by its offset."""

    data: bytes
    end: int
    """The producer's offset after it."""


class Outbox:
    """Rows are added, then sealed into a request, then sent, and at last stored. An offset counts up to each stage.

    It is not thread-safe: the stream locks around it.
    """

    def __init__(self, width: int, capacity_bytes: int, joins_sends: bool = True) -> None:
        self.added = 0
        self.sealed = 0
        self._sent = 0  # In the present call.
        self.stored = 0
        self._awaited = 0  # The offset that a caller waits to see stored,
        self._flushed = 0  # and that up to which the present call has asked for a commit.

        self._width = width
        self._joins_sends = joins_sends
        self._gathered: list[Segment] = []
        self._gathered_bytes = 0
        self._gathering_since = 0.0

        self._unsent: deque[Request] = deque()
        self._unacknowledged: deque[Request] = deque()
        # Acknowledged requests are freed one at a time, each just before a new one is made, which so gets its memory.
        # Freed all at once, the memory would go back to the system, and every page would have to be faulted in again.
        self._spent: deque[Request] = deque()
        self._capacity_bytes = capacity_bytes
        self._held_bytes = 0  # Of the requests in both queues.
        self._unflushed_bytes = 0

    @property
    def full(self) -> bool:
        return self._held_bytes >= self._capacity_bytes

    @property
    def backlog(self) -> int:
        """How many requests wait to be sent."""
        return len(self._unsent)

    def start_at(self, offset: int) -> None:
        """Go on from the offset that the server has for the producer."""
        self.added = self.sealed = self._sent = self.stored = offset

    def add(
        self,
        values: Array,
        names: tuple[str, ...],
        channel: Channel,
        timestamp: float | None,
        slack_seconds: float,
        continues: bool,
        per_row: PerRow = NONE_PER_ROW,
    ) -> bool:
        """Copy in at most a chunk of rows, and say whether the sender has new work.

        They join the last segment if that has their channel, dtype, names and fields for each row, and is at most
        `slack_seconds` earlier.
        With `continues` they are a further chunk of the same send.
        """
        dtype = wire_type(values)
        last = self._gathered[-1] if self._gathered else None
        if last is None:
            self._gathering_since = time.monotonic()
        if (
            last
            and (self._joins_sends or continues)
            and last.per_row.keys() == per_row.keys()
            and last.channel == channel
            and last.dtype == dtype
            and last.names == names
            and (timestamp is None or last.timestamp is None or 0 <= timestamp - last.timestamp <= slack_seconds)
        ):
            segment = last
        else:
            segment = Segment(channel, timestamp, dtype, names, {name: [] for name in per_row})
            self._gathered.append(segment)
            self._gathered_bytes += SEGMENT_BYTES + sum(len(name.encode()) + NAME_BYTES for name in names)

        data = np.asarray(values, dtype).tobytes()
        rows = len(values)
        segment.pieces.append(data)
        for name, numbers in per_row.items():
            segment.per_row[name].append(np.asarray(numbers, PER_ROW_TYPE).tobytes())
            self._gathered_bytes += rows * PER_ROW_TYPE.itemsize
        if continues and segment.batch_rows:
            segment.batch_rows[-1] += rows
        else:
            segment.batch_rows.append(rows)
        self.added += rows
        self._gathered_bytes += len(data) + SEND_BYTES
        if self._gathered_bytes >= REQUEST_BYTES:
            self.seal()
            return True
        return last is None  # The sender must start to time the linger.

    def seal(self) -> None:
        """Make what is gathered into a request."""
        if not self._gathered:
            return
        freed = 0
        while self._spent and freed < self._gathered_bytes:
            freed += len(self._spent.popleft().data)
        request = Request(serialize(self.sealed, self._gathered, self._width), end=self.added)
        self._gathered = []
        self._gathered_bytes = 0
        self.sealed = request.end
        self._unsent.append(request)
        self._held_bytes += len(request.data)

    def hurry(self) -> None:
        """Have everything so far sent, and stored at once."""
        self.seal()
        self._awaited = self.sealed

    def next_request(self) -> bytes | None:
        """The next request of rows, or a flush if a caller waits for those before it or they fill half the buffer."""
        awaited_rows_are_sent = self._flushed < self._awaited <= self._sent
        if awaited_rows_are_sent or self._unflushed_bytes >= self._capacity_bytes // 2:
            self._flushed = self._sent
            self._unflushed_bytes = 0
            return IngestRequest(offset=self._sent, flush=True).SerializeToString()
        if not self._unsent and self.linger() == 0:
            self.seal()
        if not self._unsent:
            return None
        request = self._unsent.popleft()
        self._unacknowledged.append(request)
        self._sent = request.end
        self._unflushed_bytes += len(request.data)
        return request.data

    def linger(self) -> float | None:
        """How many seconds more the gathered rows wait for others; None if there are none."""
        if not self._gathered:
            return None
        return max(0, self._gathering_since + LINGER_SECONDS - time.monotonic())

    def acknowledge(self, offset: int) -> None:
        """Let go of the requests that the server has stored."""
        self.stored = offset
        self._sent = max(self._sent, offset)
        for requests in (self._unacknowledged, self._unsent):  # A resumed stream may be behind the server.
            while requests and requests[0].end <= offset:
                self._held_bytes -= len(requests[0].data)
                self._spent.append(requests.popleft())
        if offset == self.added:
            self._spent.clear()

    def rewind(self) -> None:
        """Send again all that is not acknowledged."""
        self._unsent = self._unacknowledged + self._unsent
        self._unacknowledged = deque()
        self._sent = self._flushed = self.stored
        self._unflushed_bytes = 0
        self.hurry()
