"""How far a channel's shares may be from the truth, given that its samples are few and may be correlated.

For n independent samples, the shares under the levels p and q err with the covariance of a Brownian bridge:

    (min(p, q) - p q) / n                                                                             (1)

A sketch measures the true covariance at a few levels, its probes. Taken relative to eq. 1, that has an eigenvalue for
each of a few directions: its inflation. What an inflation has over chance makes a *broad error*:

    excess = max(0, inflation - CHANCE_INFLATION)                                                     (2)

The sketch compares stretches of its stream, so it cannot see a change that is slower than all of them. But it sees a
sign of one: the part of the variance that has not averaged out within a stretch. If that part is large, the recording
and any other time may each be off by as much as a single stretch is. So a broad error grows into *wander*, in
variance, by

    persistence = 1 + 2 STRETCHES min(1, caution excess STRETCHES / n)                                (3)
"""

import math
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from equiquant.clean.matrices import eigensystem
from equiquant.distribution import PROBE_LEVELS, Distribution
from equiquant_api.arrays import Floats

# Past this many samples, a sketch's own interpolation errs as much as sampling does.
MAX_COUNT = 4e6
# The paper's rules keep no count. Their weights jitter about as the quantiles of this many samples do.
UNCOUNTED = 1e4
# Independent samples seem up to this much noisier than they are, along some direction of a measured covariance.
CHANCE_INFLATION = 2.5
# About this many stretches make up what a sketch remembers.
STRETCHES = 24
# `caution` in eq. 3. With the first, denoising does no harm to an ECG whose electrode noise was recorded five minutes
# earlier. Intervals need the second to hold about as often as they claim there, since such noise comes in bursts.
COUNT_CAUTION = 2.0
WANDER_CAUTION = 10.0

# The Cholesky factor of eq. 1 at the probes, for one sample.
BRIDGE = np.linalg.cholesky(np.minimum.outer(PROBE_LEVELS, PROBE_LEVELS) - np.outer(PROBE_LEVELS, PROBE_LEVELS))
INVERSE_BRIDGE = np.linalg.inv(BRIDGE)


def useful_count(channel: Distribution, most: float = MAX_COUNT) -> float:
    """The number of samples whose errors a channel's shares have, if correlation is left aside."""
    return min(channel.count, most) if math.isfinite(channel.count) else UNCOUNTED


@dataclass(frozen=True)
class Sampling:
    """A channel's errors, as multiples of those that `count` independent samples would have."""

    count: float
    inflations: Floats
    """Of the variance, along each of `directions`, in rising order."""
    directions: Floats
    """In columns: errors at the probes, each of the size that one independent sample has."""

    @staticmethod
    def of(channel: Distribution) -> "Sampling":
        """It is remembered for as long as the channel lives."""
        sampling = _measured.get(channel)
        if sampling is None:
            sampling = _measured[channel] = Sampling._measure(channel)
        return sampling

    @classmethod
    def _measure(cls, channel: Distribution) -> "Sampling":
        count = useful_count(channel)
        if channel.covariance is None:
            return cls(count, np.ones(len(BRIDGE)), BRIDGE)
        inflations, axes = eigensystem(INVERSE_BRIDGE @ channel.covariance @ INVERSE_BRIDGE.T * count)
        return cls(count, inflations, BRIDGE @ axes)

    @property
    def fine_inflation(self) -> float:
        """The inflation of detail that is finer than the probes.

        A slow change inflates a few directions, and a smooth waveform inflates them all. So this is the least
        inflation but one: chance makes the very least too small.
        """
        return max(1.0, float(self.inflations[1]))

    @property
    def has_broad_errors(self) -> bool:
        return bool(self.inflations[-1] > CHANCE_INFLATION)

    @property
    def independent_count(self) -> float:
        """How many independent samples the channel is worth as a guide to another time, in its worst direction."""
        return self.count / (1 + float(self._excess[-1] * self._persistence(COUNT_CAUTION)[-1]))

    def fine_error(self, levels: Floats) -> Floats:
        """The standard error of the share at each level, without the broad errors: one sample's share at least."""
        return np.sqrt(self.fine_inflation * (levels * (1 - levels) + 1 / self.count) / self.count)

    def broad_errors(self, levels: Floats) -> Floats:
        """In columns: the independent errors, at these levels, that correlation adds."""
        if not self.has_broad_errors:
            return np.zeros((len(levels), len(self.inflations)))
        at_probes = self.directions * np.sqrt(self._excess / self.count)
        return np.asarray(_waves(levels) @ (INVERSE_WAVES @ at_probes))

    def wander(self, levels: Floats) -> Floats:
        """In columns: how far the shares at these levels may have moved by another time."""
        return np.asarray(self.broad_errors(levels) * np.sqrt(self._persistence(WANDER_CAUTION)))

    @property
    def _excess(self) -> Floats:
        """Eq. 2."""
        return np.maximum(0, self.inflations - CHANCE_INFLATION)

    def _persistence(self, caution: float) -> Floats:
        """Eq. 3."""
        slow_part = self._excess * STRETCHES / self.count
        return np.asarray(1 + 2 * STRETCHES * np.minimum(1, caution * slow_part))


_measured: WeakKeyDictionary[Distribution, Sampling] = WeakKeyDictionary()


def _waves(levels: Floats) -> Floats:
    """In columns: a smooth wave for each probe. Like the error of a share, they vanish at the levels 0 and 1."""
    angles = np.arccos(1 - 2 * levels.clip(0, 1))[:, None]
    return np.asarray(np.sin(angles) * np.sin(angles * np.arange(1, len(PROBE_LEVELS) + 1)))


# Turns errors at the probes into amounts of each wave, which carry them to other levels.
INVERSE_WAVES = np.linalg.inv(_waves(PROBE_LEVELS))
