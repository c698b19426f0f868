"""What a learning rule must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Self

from equiquant import snapshot
from equiquant.distribution import Distribution
from equiquant_api.arrays import Array
from equiquant_api.checks import Method
from equiquant_api.options import ScalarOptions

Reading = Callable[[], list[Distribution | None]]


class Learner(ABC):
    """One channel of a scalar map, for all its columns. The map calls every method under its lock."""

    clean_methods: ClassVar[tuple[Method, ...]]
    """The methods that can infer a clean signal from this rule's distributions. The first is the default."""

    @abstractmethod
    def __init__(self, options: ScalarOptions) -> None: ...

    @classmethod
    @abstractmethod
    def settle(cls, options: ScalarOptions) -> ScalarOptions:
        """The options with the rule's defaults filled in. Refuses those that the rule cannot honour."""

    @classmethod
    @abstractmethod
    def state_bytes(cls, options: ScalarOptions) -> int: ...

    @abstractmethod
    def learn(self, samples: Array, clock: float) -> int:
        """Learn checked samples whose last row is of this time, and return how many values were finite."""

    @abstractmethod
    def read(self, columns: slice) -> Reading:
        """Copy these columns. The result, called outside the lock, gives their distributions: None if empty."""

    @abstractmethod
    def copy(self) -> Self: ...

    @abstractmethod
    def shift(self, rows: float) -> None:
        """Move to a clock that is this many rows ahead."""

    @abstractmethod
    def merge(self, other: Self) -> None:
        """Add a copy's masses to this channel's, or refuse and change nothing."""

    @abstractmethod
    def arrays(self) -> dict[str, Array]: ...

    @abstractmethod
    def restore(self, arrays: snapshot.Arrays) -> None:
        """Take the state from `arrays`, checking all that a kernel relies on."""
