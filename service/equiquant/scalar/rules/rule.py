"""What a learning rule must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Self

from equiquant import snapshot
from equiquant.distribution import Distribution
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import CHANNELS, Method
from equiquant_api.limits import MAX_STATE_BYTES
from equiquant_api.options import ScalarOptions

Reading = Callable[[], list[Distribution | None]]
"""Gives the distributions of parts that were copied earlier, with None for each that is empty."""

MOST_CHANNEL_BYTES = MAX_STATE_BYTES // len(CHANNELS)
# The largest complex maps give each part fewer knots or weights than a real column has, but at least this share. It is
# under a half, so a map fits in the limit with complex samples whenever it does with real ones.
LEAST_SHARE_OF_PART = 0.45


def parts_per_column(options: ScalarOptions) -> int:
    return 2 if options.complex else 1


def shares_parts(arrays: snapshot.Arrays, options: ScalarOptions) -> bool:
    """Whether a snapshot has one state for both parts of each complex column, as format 1 did."""
    return options.complex and arrays.version == 1


class Rule(ABC):
    """Learns one channel of a scalar map. The map calls every method under its lock.

    A rule learns each *part* by itself. A real column has one part, and complex column c has parts 2c and 2c + 1.
    """

    clean_methods: ClassVar[tuple[Method, ...]]
    """The methods that can infer a clean signal from this rule's distributions. The first is the default."""

    @abstractmethod
    def __init__(self, options: ScalarOptions) -> None: ...

    @classmethod
    @abstractmethod
    def settle(cls, options: ScalarOptions) -> ScalarOptions:
        """Fill in the rule's defaults, and refuse options that it cannot honour."""

    @classmethod
    def most_levels(cls, options: ScalarOptions) -> int:
        """The most cells that the rule's distributions are fine enough for."""
        return options.levels

    @classmethod
    @abstractmethod
    def state_bytes(cls, options: ScalarOptions) -> int:
        """The most memory that one channel can take."""

    @abstractmethod
    def learn(self, samples: Array, time: float | Floats, weights: Floats | None = None) -> int:
        """Learn checked samples, and return how many were finite and had a weight above 0.

        `time` is that of the last row, or of each. Only options that allow them bring weights, or a time for each row.
        """

    @abstractmethod
    def read(self, parts: slice, least_half_life: float = 0) -> Reading:
        """Copy these parts, and leave the slow work to the result, which is called outside the lock.

        A rule that chooses its own half-life chooses one of at least `least_half_life`.
        """

    def half_lives(self) -> Floats | None:
        """For each part, the half-life in rows that `read` would choose; None unless the rule chooses them."""
        return None

    @abstractmethod
    def copy(self) -> Self: ...

    @abstractmethod
    def reorder(self, parts: Array) -> None:
        """Put the parts in this order."""

    @abstractmethod
    def shift(self, rows: float) -> None:
        """Move to a clock that is this many rows ahead."""

    @abstractmethod
    def merge(self, other: Self) -> None:
        """Add what a copy has learned, which spoils the copy; or refuse, and change nothing."""

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """The whole state, for a snapshot."""

    @abstractmethod
    def restore(self, arrays: snapshot.Arrays) -> None:
        """Take the state from `arrays`, checking all that a kernel relies on."""
