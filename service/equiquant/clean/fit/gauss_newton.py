"""Kernels that fit a mixture from `shapes` to the observed bins, by damped Gauss-Newton steps.

Let r(x) be what a unit of clean mass at x adds to the whitened bins, and I its integral. A slice with the mass m and
the edges a < b adds

    m mean,   where mean = (I(b) - I(a)) / (b - a)                                                    (1)

Its derivatives by the edges are

    m (mean - r(a)) / (b - a)   and   m (r(b) - mean) / (b - a)                                       (2)

The slices of all components add up to the prediction f(p) for the parameters p. Their prior is normal, with the means
p0 and the diagonal precision P. Minus twice the log of likelihood times prior is then, but for a constant,

    cost = |target - f(p)|^2 + (p - p0)' P (p - p0)                                                   (3)

With J the derivatives of f, one row for each parameter, a Levenberg-Marquardt step d solves

    (J J' + (1 + damping) P) d = J (target - f(p)) + P (p0 - p)                                       (4)
"""

from typing import NamedTuple

import numpy as np

from equiquant.clean.fit.shapes import COARSE, COEFFICIENTS, LOG_WEIGHT, MEDIAN, mixture_weights, warp
from equiquant.clean.fit.triangular import cholesky, solve
from equiquant.jit import kernel
from equiquant_api.arrays import Floats

SLICE_WIDTHS = COARSE.widths
SLICE_MASSES = COARSE.masses
# Bounds the time that a fit takes if it does not settle. Such a fit has poor evidence, and gets no weight.
MAX_TRIALS = 40
# A gain in chi-square under this would move the evidence by 2.5%, and is not worth another step.
TOLERANCE = 0.05
# Damping eases after a step that pays, and rises faster after one that does not, so that the two cannot cycle.
DAMPING_FALL = 4
DAMPING_RISE = 8


class Response(NamedTuple):
    """r and I of eq. 1. The bins are whitened: their errors are independent, and of size 1."""

    mesh: Floats
    """The edges of cells, within each of which r is taken to be constant. The end cells reach to infinity."""
    in_cells: Floats
    """r, in shape (cells, bins)."""
    integrals: Floats
    """I at each cell's lower edge, from an origin near 0."""


class Prior(NamedTuple):
    """p0 and the diagonal of P in eq. 3. Each has a row for each component, as the parameters do."""

    means: Floats
    precisions: Floats


class Prediction(NamedTuple):
    """f and J."""

    bins: Floats
    jacobian: Floats


class Optimum(NamedTuple):
    """The least cost that was found, and where."""

    components: Floats
    cost: float
    prediction: Prediction
    factor: Floats
    """The Cholesky factor of J J' + P, which is the parameters' posterior precision."""


@kernel(reorder=True)
def descend(starts: Floats, prior: Prior, basis: Floats, response: Response, target: Floats) -> Optimum:
    """Minimise eq. 3, from the best of the mixtures in `starts`."""
    best = starts[0]
    least_cost = np.inf
    prediction = Prediction(np.zeros(len(target)), np.zeros((best.size, len(target))))
    gram = np.zeros((best.size, best.size))  # J J'.
    damping = 0.0
    for attempt in range(MAX_TRIALS):
        is_start = attempt < len(starts)
        if is_start:
            trial = starts[attempt]
        else:
            downhill = _downhill(best, prior, prediction, target)
            step = solve(_damped_factor(gram, prior, damping), downhill)
            trial, promised_gain = _take_step(best, step, downhill)
            if not promised_gain > TOLERANCE:  # Written so, a gain that is not finite ends the search too.
                break

        outcome = predict(trial, basis, response)
        cost = _cost(trial, prior, outcome, target)
        if cost < least_cost:
            best = trial
            least_cost = cost
            prediction = outcome
            gram = outcome.jacobian @ outcome.jacobian.T
            damping /= DAMPING_FALL
        elif not is_start:
            damping = max(1.0, DAMPING_RISE * damping)
    return Optimum(best, least_cost, prediction, _damped_factor(gram, prior, 0.0))


@kernel(reorder=True)
def _cost(components: Floats, prior: Prior, prediction: Prediction, target: Floats) -> float:
    """Eq. 3."""
    parameters, means, precisions = components.ravel(), prior.means.ravel(), prior.precisions.ravel()
    cost = 0.0
    for b in range(len(target)):
        cost += (target[b] - prediction.bins[b]) ** 2
    for i in range(len(parameters)):
        cost += precisions[i] * (parameters[i] - means[i]) ** 2
    return cost


@kernel(reorder=True)
def _downhill(components: Floats, prior: Prior, prediction: Prediction, target: Floats) -> Floats:
    """The right side of eq. 4."""
    parameters, means, precisions = components.ravel(), prior.means.ravel(), prior.precisions.ravel()
    downhill = np.empty(len(parameters))
    for i in range(len(parameters)):
        slope = precisions[i] * (means[i] - parameters[i])
        for b in range(len(target)):
            slope += prediction.jacobian[i, b] * (target[b] - prediction.bins[b])
        downhill[i] = slope
    return downhill


@kernel()
def _damped_factor(gram: Floats, prior: Prior, damping: float) -> Floats:
    """The Cholesky factor of the matrix in eq. 4."""
    curvature = gram.copy()
    for i, precision in enumerate(prior.precisions.ravel()):
        curvature[i, i] += precision * (1 + damping)
    return cholesky(curvature)


@kernel(reorder=True)
def _take_step(components: Floats, step: Floats, downhill: Floats) -> tuple[Floats, float]:
    """The moved mixture, and by how much the cost would fall if f were linear."""
    moved = components.copy()
    parameters = moved.ravel()
    gain = 0.0
    for i in range(len(step)):
        parameters[i] += step[i]
        gain += step[i] * downhill[i]
    return moved, gain


@kernel(reorder=True)
def predict(components: Floats, basis: Floats, response: Response) -> Prediction:
    """The whitened bins that a mixture gives, and their derivatives by its parameters."""
    bins = response.in_cells.shape[1]
    weights = mixture_weights(components)
    predicted = np.zeros(bins)
    jacobian = np.zeros((len(components), components.shape[1], bins))
    for k in range(len(components)):
        edges = warp(components[k, MEDIAN], components[k, COEFFICIENTS:] @ basis, SLICE_WIDTHS)
        # A component's own bins are the first term of the derivative by its log-weight, so they are summed there.
        own_bins = jacobian[k, LOG_WEIGHT]
        by_edge = _add_slices(edges, weights[k], response, own_bins)
        by_log_slope = _chain_rule(edges, by_edge, jacobian[k, MEDIAN])
        np.dot(basis, by_log_slope, jacobian[k, COEFFICIENTS:])
        for b in range(bins):
            predicted[b] += own_bins[b]
    # The second term: what one component gains in weight, all lose in proportion.
    for k in range(len(components)):
        for b in range(bins):
            jacobian[k, LOG_WEIGHT, b] -= weights[k] * predicted[b]
    return Prediction(predicted, jacobian.reshape(components.size, bins))


@kernel(reorder=True)
def _add_slices(edges: Floats, weight: float, response: Response, bins: Floats) -> Floats:
    """Add a component's slices to `bins` by eq. 1, and return the sum's derivatives by each edge, by eq. 2."""
    mesh, in_cells, integrals = response
    by_edge = np.zeros((len(edges), len(bins)))
    high_cell = 0
    for edge in range(len(edges)):
        low_cell = high_cell
        while high_cell < len(in_cells) - 1 and mesh[high_cell + 1] < edges[edge]:
            high_cell += 1
        if edge == 0:
            continue

        mass = weight * SLICE_MASSES[edge - 1]
        at_low, at_high = in_cells[low_cell], in_cells[high_cell]
        if low_cell == high_cell:  # r is constant over the slice, so eq. 2 is 0.
            for b in range(len(bins)):
                bins[b] += mass * at_low[b]
            continue

        per_width = 1 / (edges[edge] - edges[edge - 1])
        into_low, into_high = edges[edge - 1] - mesh[low_cell], edges[edge] - mesh[high_cell]
        upto_low, upto_high = integrals[low_cell], integrals[high_cell]
        by_low, by_high = by_edge[edge - 1], by_edge[edge]
        for b in range(len(bins)):
            mean = (upto_high[b] - upto_low[b] + into_high * at_high[b] - into_low * at_low[b]) * per_width
            bins[b] += mass * mean
            by_low[b] += mass * per_width * (mean - at_low[b])
            by_high[b] = mass * per_width * (at_high[b] - mean)
    return by_edge


@kernel(reorder=True)
def _chain_rule(edges: Floats, by_edge: Floats, by_median: Floats) -> Floats:
    """Return the derivatives by each slice's log-slope, and fill in those by the median.

    A slice's log-slope moves every edge beyond it outwards, at the rate of the slice's width. The median moves them
    all.
    """
    slices = len(edges) - 1
    bins = len(by_median)
    by_log_slope = np.empty((slices, bins))
    by_edges_below, by_edges_above = np.zeros(bins), np.zeros(bins)
    for lower in range(slices // 2):
        upper = slices - 1 - lower
        for b in range(bins):
            by_edges_below[b] += by_edge[lower, b]
            by_log_slope[lower, b] = (edges[lower] - edges[lower + 1]) * by_edges_below[b]
        for b in range(bins):
            by_edges_above[b] += by_edge[upper + 1, b]
            by_log_slope[upper, b] = (edges[upper + 1] - edges[upper]) * by_edges_above[b]
    for b in range(bins):
        by_median[b] = by_edges_below[b] + by_edge[slices // 2, b] + by_edges_above[b]
    return by_log_slope
