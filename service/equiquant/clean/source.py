"""What a scalar map says about its clean signal."""

from collections.abc import Callable

from equiquant.clean.shortcut import shortcut
from equiquant.distribution import Distribution
from equiquant_protos.arrays import Array, Floats
from equiquant_protos.checks import METHODS, Method, check_choice
from equiquant_protos.errors import NotReady
from equiquant_protos.options import ScalarOptions
from equiquant_protos.results import ColumnReport, Intervals
from equiquant_protos.samples import Samples

Channels = Callable[[int], tuple[Distribution | None, Distribution | None]]


class CleanSource:
    def __init__(self, options: ScalarOptions, channels: Channels) -> None:
        self._options, self._channels = options, channels

    def distribution(self, column: int, method: Method | None = None) -> Distribution:
        check_choice("method", method or "shortcut", METHODS)
        observed, noise = self._channels(column)
        if observed is None or noise is None:
            raise NotReady(f"the {'noise' if observed else 'observed'} channel is empty; feed it first")
        return shortcut(observed, noise)

    def denoiser(self) -> Callable[[Samples], Array]:
        raise NotImplementedError

    def report(self, column: int) -> ColumnReport:
        raise NotImplementedError

    def intervals(self, column: int, thresholds: Floats, confidence: float) -> Intervals:
        raise NotImplementedError

    def forget(self) -> None:
        """Drop every cached solve."""


def warm_up() -> None:
    """Load the kernels."""
