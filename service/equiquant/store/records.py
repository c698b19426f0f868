"""What goes into a store and comes out of it. Times are Unix seconds."""

from collections.abc import Mapping
from typing import NamedTuple

# Starts the name of a random producer. No user can choose it, and it sorts after every name that one can.
RANDOM = "~"


class MapRow(NamedTuple):
    uid: str
    name: str
    info: str
    """The options and counts, so that a list needs no snapshots."""
    epoch: int = 1
    """Raised by each node that takes the map. Only the holder of the latest can commit."""
    revision: int = 1
    """Raised by each new snapshot."""
    observed_at: float | None = None
    noise_at: float | None = None


class ProducerRow(NamedTuple):
    name: str
    token: str
    """Of the stream that claimed the name last."""
    expires_at: float
    offset: int = 0
    learned: int = 0
    skipped: int = 0


class PinRow(NamedTuple):
    uid: str
    label: str
    source: str
    created_at: float


class Commit(NamedTuple):
    """What changed in one map. It is stored only if `row.epoch` is still the map's."""

    row: MapRow
    snapshot: bytes | None
    """None where only producers changed."""
    producers: Mapping[str, ProducerRow | None]
    """None deletes a producer."""


class StoredMap(NamedTuple):
    """Everything about one map, from one moment."""

    row: MapRow
    snapshot: bytes
    producers: list[ProducerRow]
    pins: list[tuple[PinRow, bytes]]
