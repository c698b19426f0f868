"""What a channel asks of a learning rule."""

from abc import ABC, abstractmethod
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import numpy as np
from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from equiquant import snapshot
from equiquant.vector.rules.reservoir import Reservoir
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import Record
from equiquant_api.codebooks import Metric, VectorCodebook, directions
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import Topology, VectorOptions

Settings = TypeVar("Settings", bound=Record)
Fraction = Annotated[float, Field(gt=0, le=1)]
Width = Annotated[float, Field(ge=1e-6, le=1e6)]
"""Of a neighbourhood. Its square and the inverse of that fit single precision with room to spare."""

# A window is long enough for its review to cost little a row, and is cut short to about 1 MiB where rows are wide.
MOST_WINDOW_ROWS = 1024
FEWEST_WINDOW_ROWS = 256
WINDOW_VALUES = 2**17


class MetricSettings(Record):
    """The base of the options of a rule that can learn directions."""

    metric: Metric = "euclidean"
    """With `cosine`, the rule is given rows of length 1, and its codebook's units have that length too."""

    @model_serializer(mode="wrap")
    def _without_plain_geometry(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Stored maps may lack these options, and must compare equal to new maps that leave them at their defaults."""
        plain = {"metric": "euclidean", "topology": "rectangular"}
        return {name: value for name, value in serialize(self).items() if (name, value) not in plain.items()}


class LatticeSettings(MetricSettings):
    """The base of the options of a rule whose lattice can be hexagonal."""

    topology: Topology = "rectangular"


def on_sphere(units: Floats) -> Floats:
    """The units scaled to length 1. One at the origin has no direction, so it gets that of the first axis."""
    return np.where(units.any(axis=1, keepdims=True), directions(units), np.eye(1, units.shape[1]))


class Rule(ABC, Generic[Settings]):
    """The units of one channel, and how they move.

    A rule gets finite, read-only float64 rows: its first ones through `start`, and the others through `learn`, which
    must give the same result however they are cut. After each full window it gets that window again, through `review`.
    It offers each row to its `reservoir`. To add a rule, subclass this and name it in `RULES`.
    """

    settings_type: ClassVar[type[Any]]
    """The record of the rule's options."""
    half_life: float
    """Of the rule's memory, in rows."""
    shared_clock: ClassVar[bool] = False
    """Whether the other channel's rows count towards `half_life`."""

    def __init__(self, options: VectorOptions) -> None:
        self.options = options
        self.settings: Settings = self.settings_type(**options.rule_options)
        self.reservoir = Reservoir(self.kept_rows(options), options.dim)

    @classmethod
    def settle(cls, options: VectorOptions) -> Record:
        """Check the rule's options and fill in their defaults. Refuses a lattice that the rule cannot work on."""
        settings: Record = cls.settings_type.checked(**options.rule_options)
        if options.topology == "hexagonal" and len(options.shape) != 2:
            raise InvalidArgument(f"a hexagonal lattice needs a shape of two axes, got {options.shape}")
        return settings

    @classmethod
    def window_rows(cls, options: VectorOptions) -> int:
        """How many rows come between two reviews."""
        return min(max(WINDOW_VALUES // options.dim, FEWEST_WINDOW_ROWS), MOST_WINDOW_ROWS)

    @classmethod
    def start_rows(cls, options: VectorOptions) -> int:
        """How many rows to start from: a window or more."""
        return cls.window_rows(options)

    @classmethod
    def kept_rows(cls, options: VectorOptions) -> int:
        """The most rows in the reservoir."""
        return Reservoir.capacity(options)

    @classmethod
    @abstractmethod
    def state_bytes(cls, options: VectorOptions) -> int:
        """The most memory that the rule's state can take, without its reservoir."""

    @abstractmethod
    def start(self, rows: Floats) -> None:
        """Place the units by these rows, of which there is at least one, and learn them."""

    @abstractmethod
    def learn(self, rows: Floats, idle: int) -> None:
        """Learn rows that come after `idle` rows of the other channel."""

    @abstractmethod
    def review(self, window: Floats) -> bool:
        """Adjust to the window just learned. Return False to be replaced by a new rule that starts from that window."""

    @abstractmethod
    def units_and_wins(self) -> tuple[Floats, Floats]:
        """The units, and the weight of the rows that each has won. This changes nothing."""

    def codebook(self) -> VectorCodebook:
        """The codebook that the map serves. A rule whose codes are not simply the nearest units overrides this."""
        units, wins = self.units_and_wins()
        if self.options.metric == "cosine":
            units = on_sphere(units)
        return VectorCodebook(units, self.reservoir.shares(units, wins), self.options.shape, metric=self.options.metric)

    def activations(self) -> Floats | None:
        """Each unit's share of the activity, where the rule has such a thing."""
        return None

    def arrays(self) -> dict[str, Array]:
        """The rule's arrays in a snapshot: its own, and those of its reservoir."""
        return self._arrays() | snapshot.nested("reservoir", self.reservoir.arrays())

    def restore(self, arrays: snapshot.Arrays) -> None:
        """Take the state from a snapshot."""
        self._restore(arrays)
        if arrays.version == 1:  # That format has no reservoir.
            self.reservoir.fill_with(*self.units_and_wins(), self.half_life)
        else:
            self.reservoir.restore(arrays.under("reservoir"))

    @abstractmethod
    def _arrays(self) -> dict[str, Array]:
        """The rule's own state."""

    @abstractmethod
    def _restore(self, arrays: snapshot.Arrays) -> None:
        """Take the state from `_arrays`, checking all that a kernel relies on."""
