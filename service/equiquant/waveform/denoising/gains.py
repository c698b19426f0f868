"""The gain of each bin, from its cues.

Two questions are asked of a bin. Does anything stand above the floor? And if the noise is restless, is that the signal
and not a burst of the noise? The log-odds of each answer are a weighted sum of the logarithms of a few cues, and

    gain = P(above the floor)^3 (1 - restlessness P(a burst))

The weights are round figures from a least-squares fit to mixtures of speech, notes, bursts and carriers with steady
and restless noise, from 0 to 25 dB. No cue knows a frequency or a unit: all that is known of a signal comes from it.
"""

import math
from typing import NamedTuple

import numpy as np

from equiquant.waveform.denoising.cues import Cues
from equiquant_api.arrays import Array


class Term(NamedTuple):
    """weight * log((cue + low) / (1 + cue / high)): the cue counts between `low` and `high`, and levels off outside."""

    cue: str
    weight: float
    low: float
    high: float = math.inf


class Question:
    """A probability for each bin, from the stacked cues."""

    def __init__(self, bias: float, *terms: Term) -> None:
        self._bias = np.float32(bias)
        self._cues = [Cues._fields.index(term.cue) for term in terms]
        self._weights = np.array([term.weight for term in terms], np.float32)
        self._lows = np.array([[term.low] for term in terms], np.float32)
        self._inverse_highs = np.array([[1 / term.high] for term in terms], np.float32)

    def __call__(self, cues: Array) -> Array:
        # In numpy and float32, since it takes logarithms of many values at once and a kernel takes them one by one.
        values = cues[self._cues].reshape(len(self._cues), -1)
        divisors = values * self._inverse_highs
        divisors += 1
        values += self._lows
        values /= divisors
        log_odds = np.einsum("t,tb->b", self._weights, np.log(values, out=values)) + self._bias
        return np.asarray(0.5 + 0.5 * np.tanh(0.5 * log_odds)).reshape(cues.shape[1:])


ABOVE_FLOOR = Question(
    -1.8,
    Term("own", -0.4, 0.85),
    Term("brief", 1.05, 3.6),
    Term("lasting", 0.3, 1.8),
    Term("flanks", 0.9, 0.85),
    Term("band_valleys", 1.75, 0.12, 12),
    Term("all_valleys", -0.95, 0.15, 2.3),
    Term("usual", -0.25, 1, 20),
    Term("strength", 0.2, 0.2, 70),
    Term("activity", -0.5, 6, 40),
    Term("expected", 0.6, 0.08, 1.4),
)
A_BURST = Question(
    5.55,
    Term("bursts", 1.4, 0.037, 0.9),
    Term("brief", -0.8, 4.3, 180),
    Term("band_valleys", 1.25, 0.12, 45),
    Term("all_valleys", 2.9, 0.13, 55),
    Term("prominence", 1.0, 0.4, 13),
    Term("strength", -1.6, 20, 1100),
    Term("activity", 1.6, 0.16, 11),
    Term("expected", -1.6, 1.2, 600),
)
# Noise is half restless where the mean of its `bursts` is this. That of steady noise is about 0.01.
RESTLESS_BURSTS = 0.045


def gains_of(cues: Array) -> Array:
    """The share of each bin to keep, if all of the floor is noise. It has a row for each frame."""
    above = ABOVE_FLOOR(cues)
    odds = (Cues(*cues).bursts.mean(axis=1, keepdims=True) / RESTLESS_BURSTS) ** 3
    restlessness = odds / (1 + odds)
    return np.asarray(above * above * above * (1 - restlessness * A_BURST(cues)))
