"""Where a mixture's next component starts, and what is believed of it beforehand.

A seed is a Gaussian component. If it takes the share t from a fit whose residuals are r, the bins change by t c, where
c is the seed's bins less the fit's. The fit's parameters can undo a part of that: a = L^-1 J c, with J and L as in
`gauss_newton`. The misfit then falls most at

    t = c'r / (c'c - a'a + SHARE_PRECISION)                                                           (1)

and it falls by t c'r. The seed for which that is greatest is the next component.
"""

import math

import numpy as np

from equiquant.clean.curves import ranks_of, tail_heavy_levels
from equiquant.clean.fit.gauss_newton import Optimum, Prior, predict
from equiquant.clean.fit.problem import Problem
from equiquant.clean.fit.shapes import GAUSSIAN, LOG_WEIGHT, LOG_WIDTH, MEDIAN
from equiquant.clean.fit.triangular import whiten
from equiquant_api.arrays import Floats

# Seeds lie at these levels of the pilot: one for every two bins, and two more in each tail for a small, far mode.
LEVELS = np.r_[2e-4, 8e-4, tail_heavy_levels(32)[1:-1], 1 - 8e-4, 1 - 2e-4]
# Their widths, in gaps between neighbouring seeds: for a sharp peak, a mode and a broad shoulder.
WIDTHS = (0.5, 1.5, 5.0)
# Seeds coincide where the pilot has an atom, and a width of 0 has no logarithm.
LEAST_GAP = 1e-6
# In eq. 1: a share is expected to be about 1 / sqrt(10), which holds back a seed that the fit can nearly undo.
SHARE_PRECISION = 10.0
# A newcomer starts with a share in this range: enough to have a gradient, and too little to upset the rest.
LEAST_SHARE = 1e-4
MOST_SHARE = 0.3

# A further component is expected to weigh a third as much as the first, within a factor of e^2,
TYPICAL_LOG_WEIGHT = -1.0
WEIGHT_PRECISION = 0.25
# and to be 0.6 times as wide as the whole signal, within a factor of 4.
TYPICAL_LOG_WIDTH = -0.5
WIDTH_PRECISION = 0.5
# The first component is expected to be the whole signal, which is standardised.
FIRST_PRIOR = Prior(means=np.zeros((1, 3)), precisions=np.array([[1, 1, WIDTH_PRECISION]]))


class Seeds:
    """Gaussian components of several widths, all along the pilot."""

    def __init__(self, problem: Problem) -> None:
        medians = np.interp(LEVELS, ranks_of(problem.pilot), problem.mesh)
        gaps = np.maximum(np.gradient(medians), LEAST_GAP)
        log_weights = np.zeros(len(LEVELS))
        self._seeds = np.vstack([np.column_stack([log_weights, medians, np.log(width * gaps)]) for width in WIDTHS])
        self._target = problem.target

        # One prediction gives every seed's bins. In an even mixture, the derivative by a log-weight is the component's
        # share times its bins less the mixture's.
        count, parameters_each = self._seeds.shape
        mixture = predict(self._seeds, GAUSSIAN.basis, problem.response)
        own_bins = mixture.bins + count * mixture.jacobian[LOG_WEIGHT::parameters_each]
        self._departures = own_bins - problem.target

    def best_alone(self) -> Floats:
        """The seed that fits best by itself, as a mixture of one. It finds a mode that is far from the others."""
        return self._seeds[[np.argmin((self._departures**2).sum(axis=1))]]

    def best_beside(self, fit: Optimum) -> Floats:
        """The seed that would lower a fit's misfit most, with the weight that eq. 1 gives it."""
        residuals = self._target - fit.prediction.bins
        changes = self._departures + residuals
        undone = whiten(fit.factor, np.einsum("pb,sb->ps", fit.prediction.jacobian, changes))
        curvatures = np.maximum((changes**2).sum(axis=1) - (undone**2).sum(axis=0), 0) + SHARE_PRECISION
        slopes = changes @ residuals
        best = np.argmax(slopes / np.sqrt(curvatures))
        share = min(max(slopes[best] / curvatures[best], LEAST_SHARE), MOST_SHARE)

        seed: Floats = self._seeds[best].copy()
        seed[LOG_WEIGHT] = np.logaddexp.reduce(fit.components[:, LOG_WEIGHT]) + math.log(share / (1 - share))
        return seed


def prior_with(prior: Prior, seed: Floats) -> Prior:
    """A mixture's prior with one more component. That part is vague, and leans towards the seed, however far."""
    means, precisions = np.empty_like(seed), np.empty_like(seed)
    means[LOG_WEIGHT] = TYPICAL_LOG_WEIGHT
    precisions[LOG_WEIGHT] = WEIGHT_PRECISION
    means[MEDIAN] = seed[MEDIAN]
    precisions[MEDIAN] = 1 / (1 + seed[MEDIAN] ** 2)
    means[LOG_WIDTH] = (seed[LOG_WIDTH] + TYPICAL_LOG_WIDTH) / 2
    precisions[LOG_WIDTH] = WIDTH_PRECISION
    return Prior(np.vstack([prior.means, means]), np.vstack([prior.precisions, precisions]))
