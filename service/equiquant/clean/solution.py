"""One column's solve, kept for as long as its channels stay within their error."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from equiquant.clean.sampling import Sampling
from equiquant.clean.search import Starts
from equiquant.distribution import PROBE_LEVELS, Distribution
from equiquant_protos.arrays import Floats
from equiquant_protos.errors import NotReady

LANDMARK_LEVELS = np.r_[0.0005, 0.004, PROBE_LEVELS, 0.996, 0.9995]
# With this many times more samples, or fewer, the error itself is another.
MAX_GROWTH = 1.5


@dataclass(frozen=True)
class Landmarks:
    """Where a channel stood at a solve."""

    count: float
    values: Floats
    ranks: Floats
    errors: Floats

    @classmethod
    def of(cls, channel: Distribution) -> Self:
        values = channel.quantiles(LANDMARK_LEVELS)
        values = np.r_[values, np.nextafter(values, -np.inf)]  # On both sides of a repeated value.
        ranks = channel.cdf(values)
        return cls(channel.count, values, ranks, Sampling.of(channel).fine_error(ranks.clip(0, 1)))

    def hold_for(self, channel: Distribution) -> bool:
        """Whether no share has moved by more than its standard error."""
        alike = self.count / MAX_GROWTH <= channel.count <= self.count * MAX_GROWTH
        return alike and bool((np.abs(channel.cdf(self.values) - self.ranks) <= self.errors).all())


@dataclass
class Solution:
    landmarks: tuple[Landmarks, Landmarks]
    verdict: Distribution | str
    """The clean distribution, or why there is none."""
    starts: Starts = field(default_factory=dict)
    table: Floats | None = None
    """The denoiser's, made on first use."""

    def holds_for(self, observed: Distribution, noise: Distribution) -> bool:
        return self.landmarks[0].hold_for(observed) and self.landmarks[1].hold_for(noise)

    @property
    def clean(self) -> Distribution:
        if isinstance(self.verdict, str):
            raise NotReady(self.verdict)
        return self.verdict
