"""The requests that a map has learned since its snapshot. Storing them is often far cheaper than a new snapshot.

A journal is a run of entries, each of them little-endian:

    uint32    CRC-32 of the rest of the entry
    float64   when the request arrived
    uint16    length of the sender
    uint32    length of the request
    sender    UTF-8
    request   a serialized `IngestRequest`
"""

import struct
import zlib
from collections.abc import Iterator

from equiquant.server.registry.deliveries import Delivery
from equiquant_api.errors import InvalidArgument
from equiquant_api.wire.v1.ingest_pb2 import IngestRequest

CHECKSUM = struct.Struct("<I")
HEADER = struct.Struct("<dHI")

# A journal may grow to the size of its snapshot, so snapshots at most double what a map writes in the long run.
LEAST_ROOM_BYTES = 16_384  # A commit writes a few pages in any case.
# Replay may take a second longer than loading the snapshot would on a slow disk.
REPLAY_SECONDS = 1.0
SLOW_BYTES_PER_SECOND = 20_000_000


class Journal:
    """Holds the entries for the next commit, and decides when a snapshot is to take the place of all entries."""

    def __init__(self, snapshot_bytes: int, nbytes: int = 0, replay_seconds: float = 0.0) -> None:
        self.snapshot_bytes = snapshot_bytes
        self.nbytes = nbytes
        """Of all entries since the snapshot, stored or not."""
        self.unsaved_bytes = 0
        self.needs_snapshot = False
        """The entries no longer lead to the map's state, so the next commit must hold a snapshot."""
        self._replay_seconds = replay_seconds
        self._unsaved: list[bytes] = []

    @property
    def loading_seconds(self) -> float:
        """About how long it takes, at worst, to rebuild the map from the store."""
        return self.snapshot_bytes / SLOW_BYTES_PER_SECOND + self._replay_seconds

    def takes(self, nbytes: int, seconds: float) -> bool:
        """Whether an entry of this size, which took so long to learn, is better than a snapshot."""
        fits = self.nbytes + nbytes <= max(self.snapshot_bytes, LEAST_ROOM_BYTES)
        is_quick = self._replay_seconds + seconds <= REPLAY_SECONDS + self.snapshot_bytes / SLOW_BYTES_PER_SECOND
        return fits and is_quick and not self.needs_snapshot

    def add(self, entry: bytes, seconds: float) -> None:
        self._unsaved.append(entry)
        self.unsaved_bytes += len(entry)
        self.nbytes += len(entry)
        self._replay_seconds += seconds

    def give_up(self) -> None:
        """Note that the map has changed in a way that only a snapshot will store."""
        self.needs_snapshot = True
        self._unsaved = []
        self.unsaved_bytes = 0

    def take_unsaved(self) -> bytes:
        """The entries since the last commit."""
        entries = b"".join(self._unsaved)
        self._unsaved = []
        self.unsaved_bytes = 0
        return entries


def encode(delivery: Delivery) -> bytes:
    """A delivery's entry."""
    delivery.request.DiscardUnknownFields()  # They were not learned, and a later release might know them.
    request = delivery.request.SerializeToString()
    sender = delivery.sender.encode()
    head = HEADER.pack(delivery.arrived_at, len(sender), len(request)) + sender
    return b"".join([CHECKSUM.pack(zlib.crc32(request, zlib.crc32(head))), head, request])


def decode(entries: bytes) -> Iterator[Delivery]:
    """The deliveries of a run of entries."""
    rest = memoryview(entries)
    while rest:
        if len(rest) < CHECKSUM.size + HEADER.size:
            raise InvalidArgument("its journal is cut short")
        (checksum,) = CHECKSUM.unpack_from(rest)
        rest = rest[CHECKSUM.size :]
        arrived_at, sender_bytes, request_bytes = HEADER.unpack_from(rest)
        request_start = HEADER.size + sender_bytes
        end = request_start + request_bytes
        if zlib.crc32(rest[:end]) != checksum:
            raise InvalidArgument("its journal's checksum is wrong")
        sender = str(rest[HEADER.size : request_start], "utf-8")
        yield Delivery(IngestRequest.FromString(rest[request_start:end].tobytes()), sender, arrived_at)
        rest = rest[end:]
