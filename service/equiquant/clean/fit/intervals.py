"""Intervals for the clean thresholds, from draws of the posterior.

By Laplace's approximation, a fit's parameters are normal about their optimum, with the precision L L'. Slow errors S in
the bins, which the fit's weighting mostly leaves out, move them further. With J the bins' derivatives, and u and v
standard normal, a draw departs from the optimum by

    (L L')^-1 (L u + J S v)                                                                           (1)
"""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from equiquant.clean.channels import Channels
from equiquant.clean.curves import Bounds
from equiquant.clean.fit.gauss_newton import damped_factor
from equiquant.clean.fit.model_selection import AllFits, Fits, fit_all, mixture_in, posterior
from equiquant.clean.fit.prediction import predict
from equiquant.clean.fit.problem import Problem
from equiquant.clean.fit.shapes import mixture_cdf
from equiquant.clean.grid import Grid
from equiquant.clean.matrices import solve
from equiquant.clean.sampling import Sampling
from equiquant.distribution import Distribution
from equiquant_api.arrays import Floats
from equiquant_api.results import Intervals

# The draws are read at this level in either tail, and scaled from there to the confidence that is asked for.
TAIL = 0.05
# Ten of them then lie in each tail, which settles each side of an interval to about a tenth of its length.
DRAWS = 200
# No shape is exactly true, so the runners-up get more say here than their evidence gives them.
TEMPERATURE = 2.0


def intervals(
    channels: Channels, clean: Distribution, fits: AllFits, thresholds: Floats, confidence: float
) -> Intervals:
    """Intervals that allow for sampling, for correlation, for the noise's wander, and for doubt about the shape.

    `clean` and `fits` are those of the solve that gave the `thresholds`.
    """
    levels = clean.cdf(thresholds)
    standard_errors = -NormalDist().inv_cdf((1 - confidence) / 2)

    # Noise can only add to the error that these samples would leave without it.
    sampling = Sampling.of(channels.observed)
    rank_errors = np.sqrt(sampling.fine_error(levels) ** 2 + (sampling.broad_errors(levels) ** 2).sum(axis=1))
    lower = clean.quantiles(np.clip(levels - standard_errors * rank_errors, 0, 1))
    upper = clean.quantiles(np.clip(levels + standard_errors * rank_errors, 0, 1))
    if not channels.has_constant_noise:
        under, over = _deviations(Problem(channels), fits, levels, thresholds)
        lower = np.minimum(lower, thresholds - standard_errors * under)
        upper = np.maximum(upper, thresholds + standard_errors * over)

    lower, upper = lower.clip(*channels.support), upper.clip(*channels.support)
    if channels.grids:
        lower, upper = _between_values(channels.grids.clean, channels.support, thresholds, lower, upper)
    return Intervals(thresholds, np.minimum(lower, thresholds), np.maximum(upper, thresholds), confidence)


def _deviations(problem: Problem, earlier: AllFits, levels: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
    """The posterior's standard deviation under and over each threshold."""
    rng = np.random.default_rng(0)  # The same state gives the same intervals.
    quantiles = []
    fits = fit_all(problem, earlier)
    for of_shape, weights in zip(fits, posterior(fits, TEMPERATURE), strict=True):
        for row in np.flatnonzero(weights):
            for mixture in _draws(problem, of_shape, int(row), round(weights[row] * DRAWS), rng):
                ranks = mixture_cdf(mixture, of_shape.shape.basis, problem.mesh)
                quantiles.append(np.interp(levels, ranks, problem.mesh))
    low, high = problem.restore(np.quantile(quantiles, [TAIL, 1 - TAIL], axis=0))
    standard_errors = -NormalDist().inv_cdf(TAIL)
    return (thresholds - low) / standard_errors, (high - thresholds) / standard_errors


def _draws(problem: Problem, fits: Fits, row: int, count: int, rng: np.random.Generator) -> Iterator[Floats]:
    """Mixtures by eq. 1, about the fit in this row."""
    components = mixture_in(fits, row)
    prediction = predict(components, fits.shape.basis, problem.least_squares.response)
    factor = damped_factor(prediction, fits.precisions[row, : len(components)], 0.0)
    slow_pushes = prediction.jacobian @ problem.weighting.slow_errors
    for _ in range(count):
        push = factor @ rng.standard_normal(len(factor)) + slow_pushes @ rng.standard_normal(slow_pushes.shape[1])
        yield components + solve(factor, push).reshape(components.shape)


def _between_values(
    grid: Grid, support: Bounds, thresholds: Floats, lower: Floats, upper: Floats
) -> tuple[Floats, Floats]:
    """On a grid a threshold lies midway between two values, and so do the ends of its interval.

    The least error can tip the choice between two cuts that are nearly as even. So an interval reaches a whole step
    into any cell that has a value to spare.
    """
    low, high = support
    first = low + grid.step / 2
    last = high - grid.step / 2
    cell_widths = np.diff(np.r_[first - grid.step, thresholds, last + grid.step])
    spare = np.where(cell_widths > 1.5 * grid.step, grid.step, 0)
    lower = np.minimum(lower, thresholds - spare[:-1])
    upper = np.maximum(upper, thresholds + spare[1:])
    return grid.borders.nearest(lower).clip(first, last), grid.borders.nearest(upper).clip(first, last)
