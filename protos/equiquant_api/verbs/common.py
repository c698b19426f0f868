"""The verbs that maps of both kinds have."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Protocol, runtime_checkable

from numpy.typing import ArrayLike

from equiquant_api.checks import Channel, Source
from equiquant_api.drift import Reference
from equiquant_api.errors import InvalidArgument
from equiquant_api.results import Drift, Learned, MapInfo
from equiquant_api.samples import Samples
from equiquant_api.weighing import Timestamp

Column = int | str
"""A column's position from 0, or its name."""


@runtime_checkable
class HasBytes(Protocol):
    def to_bytes(self) -> bytes: ...


MapOrBytes = HasBytes | bytes
"""A map in process, a map on any server, or a snapshot."""


def snapshot_of(source: MapOrBytes) -> bytes:
    snapshot = source.to_bytes() if isinstance(source, HasBytes) else source
    if not isinstance(snapshot, bytes | bytearray):
        raise InvalidArgument(f"expected a map or a snapshot's bytes, got {type(source).__name__}")
    return snapshot


class MapVerbs(Protocol):
    """What every map can do. Reading never changes a map, and any number of threads may share one."""

    @abstractmethod
    def update(
        self,
        samples: Samples,
        channel: Channel = "observed",
        timestamp: Timestamp = None,
        *,
        weights: ArrayLike | None = None,
    ) -> Learned:
        """Learn a batch. Values that are missing or not finite are skipped, and counted.

        Args:
            samples: An array of shape (n,) or (n, columns), a dict of columns, or a pandas, Polars or Arrow table.
                A table's columns are matched to the map's by name. Results come in the map's order, `info().names`.
            channel: `observed` for signal plus noise, or `noise` for the noise alone.
            timestamp: For a map with `half_life_seconds`: the batch's time, or one for each row, in any order. Unix
                seconds, `datetime` or `datetime64`, which are in UTC unless they have a zone. The default is now.
            weights: For a scalar map with the rule `mer`: how much each row counts, in any unit. They must be finite
                and not negative. A row of weight 0 is skipped.

        Returns:
            How many values were learned and skipped. A vector map counts rows.
        """

    @abstractmethod
    def drift(self, reference: Reference, source: Source | None = None) -> tuple[Drift, ...]:
        """Say how far each column has moved from a reference, by PSI and KS over the reference's cells.

        A scalar map compares all that it remembers. A vector map compares its latest rows, and gives one result.

        Args:
            reference: What `codebooks` gave earlier, from this map or another; or on a server, a pin's label.
            source: What to compare with it. The default is the pin's source, or else `observed`.
        """

    @abstractmethod
    def reset(self, channel: Channel) -> None:
        """Forget all that one channel has learned. The lifetime counts and the columns' names stay.

        Args:
            channel: `observed` or `noise`.
        """

    @abstractmethod
    def set_labels(self, labels: Mapping[str, str]) -> None:
        """Replace the map's labels, by which `Client.list` can find it. They go with its snapshots.

        Args:
            labels: Up to 64. A key is spelled like a map's name, and a value is up to 256 characters of text.
        """

    @abstractmethod
    def info(self) -> MapInfo:
        """Give the map's options, its columns' names and its lifetime counts."""

    @abstractmethod
    def to_bytes(self) -> bytes:
        """Give a snapshot, from which `equiquant.from_bytes` or `Client.import_map` makes a map that goes on alike."""
