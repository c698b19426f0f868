"""Kernels that fit a mixture from `shapes` to the observed bins, by damped Gauss-Newton steps.

The parameters p give the `prediction` f(p). Their prior is normal, with the means p0 and the diagonal precision P.
Minus twice the log of likelihood times prior is then, but for a constant,

    cost = |target - f(p)|^2 + (p - p0)' P (p - p0)                                                   (1)

With J the derivatives of f, one row for each parameter, a Levenberg-Marquardt step d solves

    (J J' + (1 + damping) P) d = J (target - f(p)) + P (p0 - p)                                       (2)
"""

from typing import NamedTuple

import numpy as np

from equiquant.clean.fit.prediction import Prediction, predict
from equiquant.clean.fit.response import Response
from equiquant.clean.matrices import cholesky, solve
from equiquant.jit import kernel
from equiquant.simd.borrowing import borrowed
from equiquant.simd.inlining import spliced
from equiquant_api.arrays import Floats

# Bounds the time that a fit takes if it does not settle. Such a fit has poor evidence, and gets no weight.
MAX_TRIALS = 40
# A gain in chi-square under this would move the evidence by 2.5%, and is not worth another step.
TOLERANCE = 0.05
# Damping eases after a step that pays, and rises faster after one that does not, so that the two cannot cycle.
DAMPING_FALL = 4
DAMPING_RISE = 8


class Prior(NamedTuple):
    """p0 and the diagonal of P in eq. 1. Each has a row for each component, as the parameters do."""

    means: Floats
    precisions: Floats


class Optimum(NamedTuple):
    """The least cost that was found, and where."""

    prediction: Prediction
    cost: float
    factor: Floats
    """The Cholesky factor of J J' + P, which is the parameters' posterior precision."""


@kernel(reorder=True)
def descend(
    start: Prediction, rival: Floats, prior: Prior, basis: Floats, response: Response, target: Floats
) -> Optimum:
    """Minimise eq. 1, from `start` or from the mixture `rival`, whichever costs less. `rival` may be empty."""
    prior = borrowed(prior)
    best = start
    least_cost = cost_of(start, prior, target)
    damping = 0.0
    for attempt in range(0 if len(rival) else 1, MAX_TRIALS):
        if attempt == 0:
            trial = rival.copy()
        else:
            downhill = _downhill(borrowed(best), prior, target)
            factor = damped_factor(best, prior.precisions, damping)
            trial, promised_gain = _take_step(best.components, solve(factor, downhill), downhill)
            if not promised_gain > TOLERANCE:  # Written so, a gain that is not finite ends the search too.
                if not damping:
                    return Optimum(best, least_cost, factor)
                break

        outcome = predict(trial, basis, response)
        cost = cost_of(outcome, prior, target)
        if cost < least_cost:
            best = outcome
            least_cost = cost
            damping /= DAMPING_FALL
        elif attempt > 0:
            damping = max(1.0, DAMPING_RISE * damping)
    return Optimum(best, least_cost, damped_factor(best, prior.precisions, 0.0))


@kernel(reorder=True)
def cost_of(prediction: Prediction, prior: Prior, target: Floats) -> float:
    """Eq. 1, or infinity where that is not a number."""
    prediction, prior = borrowed((prediction, prior))
    parameters, means, precisions = prediction.components.ravel(), prior.means.ravel(), prior.precisions.ravel()
    cost = 0.0
    for b in range(len(target)):
        cost += (target[b] - prediction.bins[b]) ** 2
    for i in range(len(parameters)):
        cost += precisions[i] * (parameters[i] - means[i]) ** 2
    return cost if cost < np.inf else np.inf


@spliced
def _downhill(prediction: Prediction, prior: Prior, target: Floats) -> Floats:
    """The right side of eq. 2."""
    parameters, means, precisions = prediction.components.ravel(), prior.means.ravel(), prior.precisions.ravel()
    downhill = np.empty(len(parameters))
    for i in range(len(parameters)):
        slope = precisions[i] * (means[i] - parameters[i])
        for b in range(len(target)):
            slope += prediction.jacobian[i, b] * (target[b] - prediction.bins[b])
        downhill[i] = slope
    return downhill


@kernel()
def damped_factor(prediction: Prediction, precisions: Floats, damping: float) -> Floats:
    """The Cholesky factor of the matrix in eq. 2."""
    curvature = prediction.gram.copy()
    for i, precision in enumerate(precisions.ravel()):
        curvature[i, i] += precision * (1 + damping)
    return cholesky(curvature)


@spliced
def _take_step(components: Floats, step: Floats, downhill: Floats) -> tuple[Floats, float]:
    """The moved mixture, and by how much the cost would fall if f were linear."""
    moved = components.copy()
    parameters = moved.ravel()
    gain = 0.0
    for i in range(len(step)):
        parameters[i] += step[i]
        gain += step[i] * downhill[i]
    return moved, gain
