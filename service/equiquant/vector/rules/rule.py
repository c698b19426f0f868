"""What a channel asks of a learning rule."""

from abc import ABC, abstractmethod
from typing import Annotated, Any, ClassVar, Generic, TypeVar

from pydantic import Field

from equiquant import snapshot
from equiquant.vector.rules.reservoir import Reservoir
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import Record
from equiquant_api.codebooks import VectorCodebook
from equiquant_api.options import VectorOptions

Settings = TypeVar("Settings", bound=Record)
Fraction = Annotated[float, Field(gt=0, le=1)]
Moderate = Annotated[float, Field(ge=1e-6, le=1e6)]

WINDOW_ROWS, FEWEST_WINDOW_ROWS, WINDOW_VALUES = 1024, 256, 2**17


class Rule(ABC, Generic[Settings]):
    """The units of one channel, and how they move.

    A rule gets finite, read-only float64 rows: its first ones through `start`, the others through `learn`, in any
    cuts. After each full window of rows it gets that window again, through `review`.
    """

    settings_type: ClassVar[type[Any]]
    state: ClassVar[tuple[str, ...]]
    """The attributes that a snapshot holds. Each is an array whose dtype and shape follow from the options."""
    half_life: float
    """Of the rule's memory, in rows."""
    shared_clock: ClassVar[bool] = False
    """Whether the other channel's rows count towards `half_life`."""

    def __init__(self, options: VectorOptions) -> None:
        self.options = options
        self.settings: Settings = self.settings_type(**options.rule_options)
        self.reservoir = Reservoir(options)

    @classmethod
    def settle(cls, options: VectorOptions) -> Record:
        """The checked settings. Refuses a lattice that the rule cannot work on."""
        settings: Record = cls.settings_type.checked(**options.rule_options)
        return settings

    @classmethod
    def window_rows(cls, options: VectorOptions) -> int:
        return min(max(WINDOW_VALUES // options.dim, FEWEST_WINDOW_ROWS), WINDOW_ROWS)

    @classmethod
    def start_rows(cls, options: VectorOptions) -> int:
        """How many rows to start from: a window or more."""
        return cls.window_rows(options)

    @classmethod
    @abstractmethod
    def state_bytes(cls, options: VectorOptions) -> int: ...

    @abstractmethod
    def start(self, rows: Floats) -> None:
        """Place the units by these rows, of which there is at least one, and learn them."""

    @abstractmethod
    def learn(self, rows: Floats, idle: int) -> None:
        """Learn rows that come after `idle` rows of the other channel."""

    @abstractmethod
    def review(self, window: Floats) -> bool:
        """Adjust to the window just learned. False says that the stream has left the units, which should start anew."""

    @abstractmethod
    def read(self) -> tuple[Floats, Floats]:
        """The units, and the weight of the samples that each has won."""

    def codebook(self) -> VectorCodebook:
        units, wins = self.read()
        return VectorCodebook(units, self.reservoir.shares(units, wins), self.options.shape)

    def activations(self) -> Floats | None:
        return None

    def arrays(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in self.state} | snapshot.nested(
            "reservoir", self.reservoir.arrays()
        )

    def restore(self, arrays: snapshot.Arrays) -> None:
        self._restore(arrays)
        if arrays.version == 1:
            self.reservoir.fill_with(*self.read(), self.half_life)
        else:
            self.reservoir.restore(arrays.under("reservoir"))

    def _restore(self, arrays: snapshot.Arrays) -> None:
        for name in self.state:
            array = getattr(self, name)
            array[...] = arrays.take(name, array.dtype, *array.shape)
