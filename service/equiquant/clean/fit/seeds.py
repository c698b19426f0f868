"""Where a mixture's next component starts, and what is believed of it beforehand."""

import math

import numpy as np

from equiquant.clean.curves import ranks_of, tail_heavy_levels
from equiquant.clean.fit.gauss_newton import predict
from equiquant.clean.fit.problem import Problem
from equiquant.clean.fit.shapes import GAUSSIAN, LOG_WIDTH, MEDIAN, WEIGHT
from equiquant.clean.fit.triangular import whiten
from equiquant_api.arrays import Floats

LEVELS = np.r_[2e-4, 8e-4, tail_heavy_levels(32)[1:-1], 1 - 8e-4, 1 - 2e-4]
# Widths, in gaps between neighbouring seeds.
WIDTHS, LEAST_GAP = (0.5, 1.5, 5.0), 1e-6
# A newcomer starts with a share of the mass in this range, and this precision holds the share back.
LEAST_SHARE, MOST_SHARE, SHARE_PRECISION = 1e-4, 0.3, 10.0

TYPICAL_LOG_WEIGHT, TYPICAL_LOG_WIDTH = -1.0, -0.5
WEIGHT_PRECISION, WIDTH_PRECISION = 0.25, 0.5
FIRST_MEANS, FIRST_PRECISIONS = np.zeros((1, 3)), np.array([[1, 1, WIDTH_PRECISION]])


class Seeds:
    """Gaussian components of several widths, all along the pilot."""

    def __init__(self, problem: Problem) -> None:
        medians = np.interp(LEVELS, ranks_of(problem.pilot), problem.grid)
        gaps = np.maximum(np.gradient(medians), LEAST_GAP)
        self._rows = np.vstack([np.column_stack([0 * gaps, medians, np.log(width * gaps)]) for width in WIDTHS])
        # In an even mixture, the derivative by a log-weight is the component's share times its departure from the mean.
        mean, jacobian = predict(self._rows, GAUSSIAN.basis, problem.response)
        self._departures = mean + len(self._rows) * jacobian[WEIGHT :: self._rows.shape[1]] - problem.target

    def alone(self) -> Floats:
        """The seed that fits best by itself, as a mixture of one. It finds a mode that is far from the others."""
        return self._rows[[np.argmin((self._departures**2).sum(axis=1))]]

    def best(self, components: Floats, residuals: Floats, jacobian: Floats, factor: Floats) -> Floats:
        """The seed that would lower a fit's misfit most, were the fit's parameters free to make room for it."""
        changes = self._departures + residuals
        absorbed = whiten(factor, np.einsum("pb,sb->ps", jacobian, changes))
        curvatures = np.maximum((changes**2).sum(axis=1) - (absorbed**2).sum(axis=0), 0) + SHARE_PRECISION
        slopes = changes @ residuals
        best = np.argmax(slopes / np.sqrt(curvatures))
        share = min(max(slopes[best] / curvatures[best], LEAST_SHARE), MOST_SHARE)
        seed: Floats = self._rows[best].copy()
        seed[WEIGHT] = np.logaddexp.reduce(components[:, WEIGHT]) + math.log(share / (1 - share))
        return seed


def prior_of(seed: Floats) -> tuple[Floats, Floats]:
    """A further component's means and precisions. They are vague, and lean towards the seed, however far it lies."""
    means, precisions = seed.copy(), np.ones_like(seed)
    means[WEIGHT], precisions[WEIGHT] = TYPICAL_LOG_WEIGHT, WEIGHT_PRECISION
    means[LOG_WIDTH], precisions[LOG_WIDTH] = (seed[LOG_WIDTH] + TYPICAL_LOG_WIDTH) / 2, WIDTH_PRECISION
    precisions[MEDIAN] = 1 / (1 + seed[MEDIAN] ** 2)
    return means, precisions
