"""Continues a heavy tail of the noise past the farthest row of its sample.

Under a power law the next sample's farthest row is often many times farther than this one's. A mixture that is fitted
to the sample alone has no noise that large, so it would take such a row for signal.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from equiquant.clean.mixture.centring import FARTHEST, radii
from equiquant.clean.mixture.gaussians import Mixture
from equiquant_api.arrays import Floats

RARER = 4  # From one mark on the tail to the next, rows are this many times rarer.
# Three rows mark it. The farthest has a rank within these, so that a few glitches make no tail.
LEAST_RANK = 2
MOST_RANK = 8
HEAVIER = 1.25  # A heavy tail's marks rise this many times faster than an exponential tail's, in logarithms.
MOST_HEAVINESS = 1.5  # Cauchy's is 1. Much more is a gap between two kinds of row.
STEPS = 7  # The tail is continued by so many marks, to where fewer than one sample in 2,000 has a row.


class Tail(NamedTuple):
    """A power law: the share of the rows that are longer than r falls like r^(-1 / heaviness)."""

    lengths: Floats
    """The marks that continue it."""
    shares: Floats
    """Of all rows, about each mark."""
    directions: Floats
    """Of the farthest rows, as unit vectors."""

    @classmethod
    def of(cls, noise: Floats) -> Self | None:
        """For white rows of the noise. None unless their tail is heavy."""
        rank = min(len(noise) // (2 * RARER**2), MOST_RANK)  # All marks lie in the farther half of the rows.
        if rank < LEAST_RANK:
            return None
        ranks = rank * RARER ** np.array([2, 1, 0])
        lengths = radii(noise)
        farthest = np.argsort(-lengths)[: ranks[0]]
        marks = lengths[farthest[ranks - 1]]
        if not marks[0]:
            return None
        # A power law rises over every stretch, whereas impulses of one size make a single jump.
        rises = np.diff(np.log(marks))
        exponential_marks = np.log(len(noise) / ranks)
        if np.any(rises < HEAVIER * np.diff(np.log(exponential_marks))):
            return None
        heaviness = min(rises.mean() / math.log(RARER), MOST_HEAVINESS)
        rarities = float(RARER) ** np.arange(1, STEPS + 1)
        return cls(
            lengths=(marks[-1] * rarities**heaviness).clip(max=FARTHEST),
            shares=rank / len(noise) / rarities,
            directions=noise[farthest] / lengths[farthest, None],
        )

    @property
    def reach(self) -> float:
        return float(self.lengths[-1])

    def added_to(self, noise: Mixture) -> Mixture:
        """The mixture with a component for each mark."""
        means = np.zeros((len(self.lengths), noise.dim))
        shape = self.directions.T @ self.directions / len(self.directions)
        far = Mixture(self.shares, means, self.lengths[:, None, None] ** 2 * shape)
        return Mixture(noise.weights * (1 - self.shares.sum()), noise.means, noise.covariances).joined(far)
