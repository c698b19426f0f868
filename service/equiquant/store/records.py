"""What goes into a store and comes out of it. Times are Unix seconds."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

# Starts the name of a random producer. No user can choose it, and it sorts after every name that one can.
RANDOM = "~"


class MapRow(NamedTuple):
    """A map, without its state."""

    uid: str
    name: str
    info: str
    """The options and counts, so that a list needs no snapshots."""
    epoch: int = 1
    """Raised by each node that takes the map. Only the holder of the latest can commit."""
    revision: int = 1
    """Raised by each commit that changes the state."""
    observed_at: float | None = None
    """When the observed channel was last fed."""
    noise_at: float | None = None
    """When the noise channel was last fed."""


class ProducerRow(NamedTuple):
    """A named stream position. `learned` and `skipped` count what the stream with this token has taught."""

    name: str
    token: str
    """Of the stream that claimed the name last."""
    expires_at: float
    offset: int = 0
    learned: int = 0
    skipped: int = 0


class FileKey(NamedTuple):
    """Names a file that is pushed to one channel of a map."""

    channel: str
    id: str


class FileRow(NamedTuple):
    """How far a file has been pushed. It holds a stream's position as a producer does, and how the push went."""

    channel: str
    id: str
    token: str = ""
    expires_at: float = 0.0
    offset: int = 0
    learned: int = 0
    skipped: int = 0
    begun: str = ""
    """The content of a push that has begun and not finished."""
    stopped: str = ""
    """If a bad row stopped that push, a digest of the rows that were stored."""
    finished: str = ""
    """The content of the last push that finished."""


class PinRow(NamedTuple):
    """A pin, without its codebooks."""

    uid: str
    label: str
    source: str
    created_at: float


class Commit(NamedTuple):
    """What changed in one map. It is stored only if `row.epoch` is still the map's."""

    row: MapRow
    snapshot: bytes | None
    """Replaces the stored one, and the journal with it."""
    producers: Mapping[str, ProducerRow | None]
    """None deletes a producer."""
    files: Mapping[FileKey, FileRow | None] = MappingProxyType({})
    """None deletes a file's record."""
    journal: bytes = b""
    """Is added to the map's journal."""
    presumed_new: Collection[str] = ()
    """Producers that were taken for new without asking the store. If it has one of them, nothing is stored."""

    @property
    def nbytes(self) -> int:
        return len(self.snapshot or b"") + len(self.journal)


class State(NamedTuple):
    """What a map is rebuilt from."""

    row: MapRow
    snapshot: bytes
    journal: Sequence[bytes] = ()
    """What each commit since the snapshot has added, oldest first."""


class StoredMap(NamedTuple):
    """Everything about one map, from one moment."""

    state: State
    producers: Sequence[ProducerRow] = ()
    files: Sequence[FileRow] = ()
    pins: Iterable[tuple[PinRow, bytes]] = ()
    """They may be read only as they are drawn, since a map's pins can take gigabytes."""
