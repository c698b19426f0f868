"""One column's solve, kept for as long as its channels stay within their error."""

import weakref
from dataclasses import dataclass

import numpy as np

from equiquant.clean.curves import tail_heavy_levels
from equiquant.clean.fit.model_selection import Starts
from equiquant.clean.sampling import Sampling
from equiquant.distribution import Distribution
from equiquant_api.arrays import Floats
from equiquant_api.errors import NotReady

LANDMARK_LEVELS = tail_heavy_levels(64)[1:-1]
# With this many times more samples, or fewer, the error itself is another.
MAX_GROWTH = 1.5


class Landmarks:
    """Where a channel stood at a solve."""

    def __init__(self, channel: Distribution) -> None:
        values = channel.quantiles(LANDMARK_LEVELS)
        self._values = np.r_[values, np.nextafter(values, -np.inf)]  # On both sides of a repeated value.
        self._ranks = channel.cdf(self._values)
        self._errors = Sampling.of(channel).fine_error(self._ranks)
        self._count = channel.count
        self._passed = weakref.ref(channel)  # A map gives the same object until it learns more.

    def hold_for(self, channel: Distribution) -> bool:
        """Whether no share has moved by more than its standard error."""
        if self._passed() is channel:
            return True
        alike = self._count / MAX_GROWTH <= channel.count <= self._count * MAX_GROWTH
        if not alike or (np.abs(channel.cdf(self._values) - self._ranks) > self._errors).any():
            return False
        self._passed = weakref.ref(channel)
        return True


@dataclass
class Solution:
    landmarks: tuple[Landmarks, Landmarks]
    verdict: Distribution | str
    """The clean distribution, or why there is none."""
    starts: Starts
    table: Floats | None = None
    """The denoiser's, made on first use."""

    def holds_for(self, observed: Distribution, noise: Distribution) -> bool:
        return self.landmarks[0].hold_for(observed) and self.landmarks[1].hold_for(noise)

    @property
    def clean(self) -> Distribution:
        if isinstance(self.verdict, str):
            raise NotReady(self.verdict)
        return self.verdict
