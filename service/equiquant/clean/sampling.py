"""How far a channel's shares may be from the truth, given that its samples are few and may be correlated."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from equiquant.distribution import PROBE_LEVELS, Distribution
from equiquant_api.arrays import Floats

# Past this many samples, a lattice's own interpolation errs as much as sampling does.
MAX_COUNT = 4e6
# The paper's rules keep no count. Their weights jitter about as the quantiles of this many samples do.
UNCOUNTED = 1e4
# Independent samples seem up to this much noisier than they are, along some direction of a measured covariance.
CHANCE_INFLATION = 2.5
# A sketch measures drift by comparing about this many stretches of its stream, so it cannot see a slower one.
STRETCHES = 24
# In `_persistence`. With 2, intervals hold as often as they claim under electrode noise from five minutes earlier.
WANDER = 2.0

# The covariance of the probes' shares for one independent sample is a Brownian bridge's. This is its factor.
BRIDGE = np.linalg.cholesky(np.minimum.outer(PROBE_LEVELS, PROBE_LEVELS) - np.outer(PROBE_LEVELS, PROBE_LEVELS))
UNBRIDGE = np.linalg.inv(BRIDGE)


def useful_count(channel: Distribution) -> float:
    return min(channel.count, MAX_COUNT) if math.isfinite(channel.count) else UNCOUNTED


def _interpolation(levels: Floats) -> Floats:
    """The matrix that carries errors at the probes to other levels, along sine waves that vanish at 0 and 1."""

    def waves(at: Floats) -> Floats:
        angles = np.arccos(1 - 2 * at.clip(0, 1))[:, None]
        return np.asarray(np.sin(angles) * np.sin(angles * np.arange(1, len(PROBE_LEVELS) + 1)))

    return waves(levels) @ np.linalg.inv(waves(PROBE_LEVELS))


@dataclass(frozen=True)
class Sampling:
    """A channel's errors, as multiples of those that `count` independent samples would have."""

    count: float
    inflations: Floats
    """Of the variance, along each of `directions`, in rising order."""
    directions: Floats
    """In columns: errors at the probes, each of the size that one independent sample has."""

    @classmethod
    def of(cls, channel: Distribution) -> Self:
        count = useful_count(channel)
        if channel.covariance is None:
            return cls(count, np.ones(len(BRIDGE)), BRIDGE)
        inflations, axes = np.linalg.eigh(UNBRIDGE @ channel.covariance @ UNBRIDGE.T * count)
        return cls(count, inflations, BRIDGE @ axes)

    @property
    def fine_inflation(self) -> float:
        """For detail finer than the probes. Drift inflates a few broad directions; a slow wander inflates them all."""
        return max(1.0, float(self.inflations[1]))

    @property
    def independent_count(self) -> float:
        """How many independent samples the channel is worth, as a guide to another time, in its worst direction."""
        return self.count / (1 + float(self._excess[-1] * self._persistence[-1]))

    @property
    def _excess(self) -> Floats:
        return np.maximum(0, self.inflations - CHANCE_INFLATION)

    @property
    def _persistence(self) -> Floats:
        """The factor by which each direction's drift may grow, in variance, between the recording and another time.

        `slow` is the part of the variance that is still left in a stretch's mean. Where that is large, the drift has
        not averaged out over one stretch, and need not over all of them: the recording and the other time may each be
        off by as much as a single stretch is.
        """
        slow = self._excess * STRETCHES / self.count
        return np.asarray(1 + 2 * STRETCHES * np.minimum(1, WANDER * slow))

    def wander(self, levels: Floats) -> Floats:
        """Like `drifts`, but towards another time: with the slower wander that the measured drift hints at."""
        return np.asarray(self.drifts(levels) * np.sqrt(self._persistence))

    def fine_error(self, levels: Floats) -> Floats:
        """The standard error of the share at each level, leaving drift aside."""
        return np.sqrt(self.fine_inflation * (levels * (1 - levels) + 1 / self.count) / self.count)

    def drifts(self, levels: Floats) -> Floats:
        """In columns: the independent errors, at these levels, that correlation adds."""
        return _interpolation(levels) @ (self.directions * np.sqrt(self._excess / self.count))
