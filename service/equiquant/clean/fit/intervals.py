"""Intervals for the clean thresholds, from draws of the posterior."""

from statistics import NormalDist

import numpy as np

from equiquant.clean.channels import Channels
from equiquant.clean.curves import Bounds
from equiquant.clean.fit.model_selection import Fit, Search, Starts
from equiquant.clean.fit.problem import Problem
from equiquant.clean.fit.shapes import mixture_cdf
from equiquant.clean.fit.triangular import solve
from equiquant.clean.grid import Grid
from equiquant.clean.sampling import Sampling
from equiquant.distribution import Distribution
from equiquant_api.arrays import Floats
from equiquant_api.results import Intervals

DRAWS = 200
# No shape is exactly true, so the runners-up get more say here than their evidence gives them.
TEMPERATURE = 2.0
# The draws are read at this level in either tail, and scaled from there to the confidence that is asked for.
TAIL = 0.05


def intervals(
    channels: Channels,
    clean: Distribution,
    starts: Starts,
    thresholds: Floats,
    confidence: float,
) -> Intervals:
    """Each interval allows for sampling, for correlation along the stream, and for doubt about the shape."""
    observed, bounds = channels.observed, channels.support
    levels, reach = clean.cdf(thresholds), -NormalDist().inv_cdf((1 - confidence) / 2)
    sampling = Sampling.of(observed)
    # Noise can only add to the error that these samples would leave without it.
    error = np.sqrt(sampling.fine_error(levels) ** 2 + (sampling.drifts(levels) ** 2).sum(axis=1))
    lower, upper = clean.quantiles(np.clip([levels - reach * error, levels + reach * error], 0, 1))
    if not channels.has_constant_noise:
        problem = Problem(channels)
        under, over = _deviations(problem, Search(problem, starts), levels, thresholds)
        lower, upper = np.minimum(lower, thresholds - reach * under), np.maximum(upper, thresholds + reach * over)
    lower, upper = lower.clip(*bounds), upper.clip(*bounds)
    if channels.grids:
        lower, upper = _between_values(channels.grids.clean, bounds, thresholds, lower, upper)
    lower, upper = np.minimum(lower, thresholds), np.maximum(upper, thresholds)
    return Intervals(thresholds, lower, upper, confidence)


def _between_values(
    grid: Grid, support: Bounds, thresholds: Floats, lower: Floats, upper: Floats
) -> tuple[Floats, Floats]:
    """On a grid a threshold lies midway between two values, and so do the ends of its interval.

    The least error can tip the choice between two cuts that are nearly as even. So an interval reaches a whole step
    into any cell that has a value to spare.
    """
    first, last = support[0] + grid.step / 2, support[1] - grid.step / 2
    values_in_cells = np.round(np.diff(np.r_[first - grid.step, thresholds, last + grid.step]) / grid.step)
    spare = np.where(values_in_cells > 1, grid.step, 0)
    lower = np.minimum(lower, thresholds - spare[:-1])
    upper = np.maximum(upper, thresholds + spare[1:])
    return grid.borders.nearest(lower).clip(first, last), grid.borders.nearest(upper).clip(first, last)


def _deviations(problem: Problem, search: Search, levels: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
    """The posterior's standard deviation under and over each threshold."""
    rng = np.random.default_rng(0)
    quantiles = [
        np.interp(levels, mixture_cdf(_draw(problem, fit, rng), fit.shape.basis, problem.grid), problem.grid)
        for weight, fit in search.posterior(TEMPERATURE)
        for _ in range(round(weight * DRAWS))
    ]
    low, high = problem.restore(np.quantile(quantiles, [TAIL, 1 - TAIL], axis=0))
    reach = -NormalDist().inv_cdf(TAIL)
    return (thresholds - low) / reach, (high - thresholds) / reach


def _draw(problem: Problem, fit: Fit, rng: np.random.Generator) -> Floats:
    """Parameters from Laplace's approximation, moved further as a draw of the channels' drifts would move the fit."""
    push = fit.factor @ rng.standard_normal(len(fit.factor))
    drifts = problem.weighting.drifts
    push += fit.jacobian @ (drifts @ rng.standard_normal(drifts.shape[1]))
    return fit.components + solve(fit.factor, push).reshape(fit.components.shape)
