"""Fits a mixture with given components to points that are its rows plus a known blur.

Component k (mean m, covariance V) plus component j of the blur (covariance N) has the covariance T = V + N. Plain
expectation-maximisation narrows V very slowly where the blur is the wider. So the maximisation here is a step of Fisher
scoring. With d a row's offset from the pair's mean, and <> the average over the component's rows and over j:

    A = <T^-1>        m += A^-1 <T^-1 d>        V += A^-1 <T^-1 (d d' - T) T^-1> A^-1

Under a Gaussian blur that is exact: V becomes the rows' covariance less N.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from equiquant.checkpoints import checkpoint
from equiquant.clean.mixture.density import Density, Moments
from equiquant.clean.mixture.gaussians import Mixture, outer, with_eigenvalues
from equiquant.clean.mixture.points import Points
from equiquant.clean.mixture.shrinkage import Shrinkage
from equiquant_api.arrays import Floats

FEWEST_ROWS = 0.25  # A component that wins less is dropped.
PATIENCE = 2  # A fit ends after this many small gains in a row.


class Fit(NamedTuple):
    mixture: Mixture
    likelihood: float
    """The logarithm, summed over the rows."""
    parameters: Floats
    """How many free ones each component has."""


@dataclass(frozen=True)
class Problem:
    points: Points
    blur: Mixture
    shrinkage: Shrinkage
    discount: float = 1.0
    """The factor on the prices of components, where the points are only some of those that will pay them."""

    def density(self, mixture: Mixture) -> Density:
        return Density(mixture.plus(self.blur))

    def improve(self, mixture: Mixture, steps: int, tolerance: float) -> Fit:
        """Take steps with Nesterov's momentum, until the likelihood gains less than `tolerance` by each."""
        fit = self.step(mixture)
        earlier = fit.mixture
        streak = 0
        stalls = 0
        for _ in range(steps - 1):
            ahead = _extrapolate(earlier, fit.mixture, streak / (streak + 2)) if streak else fit.mixture
            following = self.step(ahead)
            gain = following.likelihood - fit.likelihood
            if gain < -tolerance and streak:  # The momentum has overshot.
                streak = 0
                continue
            streak = streak + 1 if gain > 0 and len(following.mixture) == len(fit.mixture) else 0
            stalls = stalls + 1 if gain < tolerance else 0
            earlier = fit.mixture
            fit = following
            if stalls == PATIENCE:
                break
        return fit

    def step(self, mixture: Mixture) -> Fit:
        """A better mixture, with the likelihood of the given one."""
        density = self.density(mixture)
        moments, likelihood = self._expect(density, len(mixture))
        better, parameters = self._maximise(mixture, density, moments)
        return Fit(better, likelihood, parameters)

    def moments(self, mixture: Mixture) -> Moments:
        """Of the rows of each pair of a component and one of the blur's."""
        return self._expect(self.density(mixture), len(mixture))[0]

    @cached_property
    def _blur_precisions(self) -> Floats:
        """A plain inverse may not be positive definite, where outliers make a component vastly longer than wide."""
        return Density(self.blur).precisions

    def _expect(self, density: Density, components: int) -> tuple[Moments, float]:
        moments = Moments.zeros(components * len(self.blur), self.points.dim)
        likelihood = 0.0
        for block, weights in self.points.blocks:
            checkpoint()
            found = density.likelihoods(block)
            density.add_moments(moments, block, weights, found)
            likelihood += float(weights @ found.logarithms())
        return moments, likelihood

    def _maximise(self, mixture: Mixture, density: Density, moments: Moments) -> tuple[Mixture, Floats]:
        dim = mixture.dim
        all_counts = moments.counts.reshape(len(mixture), -1).sum(axis=1)
        alive = all_counts >= FEWEST_ROWS
        counts = all_counts[alive]

        def by_pair(array: Floats, *shape: int) -> Floats:
            return np.asarray(array.reshape(len(mixture), len(self.blur), *shape)[alive])

        per_row = 1 / counts[:, None, None, None]
        shares = by_pair(moments.counts, 1, 1) * per_row
        offsets = by_pair(moments.offsets, dim, 1) * per_row
        products = by_pair(moments.products, dim, dim) * per_row
        precisions = by_pair(density.precisions, dim, dim)

        spreads = np.linalg.inv((shares * precisions).sum(axis=1))  # A^-1
        gains = spreads[:, None] @ precisions
        moves = (gains @ offsets).sum(axis=1)[..., 0]
        changes = (gains @ products @ gains.mT).sum(axis=1) - spreads - outer(moves)
        # Where the blur's components differ, the likelihood curves more sharply than A says, by this factor.
        curvatures = (shares * gains @ gains).sum(axis=1).trace(axis1=1, axis2=2) / dim
        covariances = mixture.covariances[alive] + changes / curvatures[:, None, None]

        # Each covariance is judged in units of the blur that its own rows met.
        whiteners = np.linalg.cholesky((shares * self._blur_precisions).sum(axis=1))
        excess, directions = np.linalg.eigh(whiteners.mT @ covariances @ whiteners)
        variances, parameters = self.shrinkage(excess, counts)
        axes = np.linalg.solve(whiteners.mT, directions)
        better = Mixture(counts / counts.sum(), mixture.means[alive] + moves, (axes * variances[:, None]) @ axes.mT)
        return better, parameters + dim + 1


def _extrapolate(earlier: Mixture, later: Mixture, momentum: float) -> Mixture:
    """Go on from one mixture past another, by a share of the way between them."""
    weights = later.weights * (later.weights / earlier.weights) ** momentum
    covariances = later.covariances + momentum * (later.covariances - earlier.covariances)
    return Mixture(
        weights / math.fsum(weights),
        later.means + momentum * (later.means - earlier.means),
        with_eigenvalues(covariances, lambda variances: variances.clip(0)),
    )
