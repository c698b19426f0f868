"""Tells whether a channel has moved enough since a solve to call for another."""

import weakref
from functools import cached_property

import numpy as np

from equiquant.clean.curves import tail_heavy_levels
from equiquant.clean.sampling import Sampling
from equiquant.distribution import Distribution
from equiquant_api.arrays import Floats

# As fine as a fit's bins, so that no change that a fit could see goes unnoticed.
LEVELS = tail_heavy_levels(64)[1:-1]
# With this many times more samples, or fewer, the standard error itself has changed by a fifth.
MAX_GROWTH = 1.5


class Landmarks:
    """Where a channel stood at a solve. They are measured once the channel has changed, which many never do."""

    def __init__(self, channel: Distribution) -> None:
        self._channel = channel
        self._last_passed = weakref.ref(channel)  # A map gives the same object until it learns more.

    def hold_for(self, channel: Distribution) -> bool:
        """Whether the count is much the same, and no share has moved by more than its standard error."""
        if self._last_passed() is channel:
            return True
        if not self._channel.count / MAX_GROWTH <= channel.count <= self._channel.count * MAX_GROWTH:
            return False
        if (np.abs(channel.cdf(self._values) - self._ranks) > self._errors).any():
            return False
        self._last_passed = weakref.ref(channel)
        return True

    @cached_property
    def _values(self) -> Floats:
        values = self._channel.quantiles(LEVELS)
        return np.concatenate([values, np.nextafter(values, -np.inf)])  # On both sides of a repeated value.

    @cached_property
    def _ranks(self) -> Floats:
        return self._channel.cdf(self._values)

    @cached_property
    def _errors(self) -> Floats:
        return Sampling.of(self._channel).fine_error(self._ranks)
