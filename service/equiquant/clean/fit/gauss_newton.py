"""Kernels that fit a mixture from `shapes` to the observed bins, by damped Gauss-Newton steps."""

from typing import NamedTuple

import numpy as np

from equiquant.clean.fit.shapes import COARSE, COEFFICIENTS, MEDIAN, WEIGHT, mixture_weights, stretch
from equiquant.clean.fit.triangular import cholesky, solve
from equiquant.jit import kernel
from equiquant_api.arrays import Floats

SLICE_WIDTHS, SLICE_MASSES = COARSE.widths, COARSE.masses
MAX_TRIALS = 40
# A gain in chi-square under this is not worth another step.
TOLERANCE = 0.05


class Response(NamedTuple):
    """What a unit of clean mass adds to each observed bin, whitened so that the bins' errors are independent and 1."""

    grid: Floats
    cells: Floats
    """In shape (cells, bins), for mass anywhere in a cell of the grid. The end cells reach to infinity."""
    integrals: Floats
    """Of `cells` over the clean value, from near 0 to each cell's lower edge."""


@kernel(reorder=True)
def predict(components: Floats, basis: Floats, response: Response) -> tuple[Floats, Floats]:
    """The whitened bins that a mixture gives, and their derivatives by its parameters, in shape (parameters, bins)."""
    bins = response.cells.shape[1]
    weights, predicted = mixture_weights(components), np.zeros(bins)
    jacobian = np.zeros((len(components), components.shape[1], bins))
    for k in range(len(components)):
        edges = stretch(components[k, MEDIAN], components[k, COEFFICIENTS:] @ basis, SLICE_WIDTHS)
        by_edge = _land_slices(edges, weights[k], response, jacobian[k, WEIGHT])
        by_log_slope = _chain(edges, by_edge, jacobian[k, MEDIAN])
        np.dot(basis, by_log_slope, jacobian[k, COEFFICIENTS:])
        for b in range(bins):
            predicted[b] += jacobian[k, WEIGHT, b]
    for k in range(len(components)):
        for b in range(bins):
            jacobian[k, WEIGHT, b] -= weights[k] * predicted[b]
    return predicted, jacobian.reshape(components.size, bins)


@kernel(reorder=True)
def _land_slices(edges: Floats, weight: float, response: Response, landed: Floats) -> Floats:
    """Add a component's slices to `landed`, and return that sum's derivatives by each edge."""
    grid, cells, integrals = response
    by_edge = np.zeros((len(edges), len(landed)))
    high = 0
    for edge in range(len(edges)):
        low = high
        while high < len(cells) - 1 and grid[high + 1] < edges[edge]:
            high += 1
        if edge == 0:
            continue
        mass, at_low, at_high = weight * SLICE_MASSES[edge - 1], cells[low], cells[high]
        if low == high:
            for b in range(len(landed)):
                landed[b] += mass * at_low[b]
            continue
        per_width = 1 / (edges[edge] - edges[edge - 1])
        past_low, past_high = edges[edge - 1] - grid[low], edges[edge] - grid[high]
        upto_low, upto_high, by_low, by_high = integrals[low], integrals[high], by_edge[edge - 1], by_edge[edge]
        for b in range(len(landed)):
            mean = (upto_high[b] - upto_low[b] + past_high * at_high[b] - past_low * at_low[b]) * per_width
            landed[b] += mass * mean
            by_low[b] += mass * per_width * (mean - at_low[b])
            by_high[b] = mass * per_width * (at_high[b] - mean)
    return by_edge


@kernel(reorder=True)
def _chain(edges: Floats, by_edge: Floats, by_median: Floats) -> Floats:
    """Derivatives by each slice's log-slope, which moves every edge beyond it. The median moves them all."""
    slices, bins = len(edges) - 1, len(by_median)
    by_log_slope, under, over = np.empty((slices, bins)), np.zeros(bins), np.zeros(bins)
    for down in range(slices // 2):
        up = slices - 1 - down
        for b in range(bins):
            under[b] += by_edge[down, b]
            by_log_slope[down, b] = (edges[down] - edges[down + 1]) * under[b]
        for b in range(bins):
            over[b] += by_edge[up + 1, b]
            by_log_slope[up, b] = (edges[up + 1] - edges[up]) * over[b]
    for b in range(bins):
        by_median[b] = under[b] + by_edge[slices // 2, b] + over[b]
    return by_log_slope


@kernel(reorder=True)
def _cost(predicted: Floats, target: Floats, parameters: Floats, means: Floats, precisions: Floats) -> float:
    """Minus twice the log of likelihood times prior, but for a constant."""
    cost = 0.0
    for b in range(len(target)):
        cost += (target[b] - predicted[b]) ** 2
    for i in range(len(parameters)):
        cost += precisions[i] * (parameters[i] - means[i]) ** 2
    return cost


@kernel()
def _damped_factor(gram: Floats, precisions: Floats, damping: float) -> Floats:
    curvature = gram.copy()
    for i in range(len(precisions)):
        curvature[i, i] += precisions[i] * (1 + damping)
    return cholesky(curvature)


@kernel(reorder=True)
def descend(
    starts: Floats, means: Floats, precisions: Floats, basis: Floats, response: Response, target: Floats
) -> tuple[Floats, float, Floats, Floats, Floats]:
    """Minimise the cost from the best of `starts`, whose rows are flat parameters like `means` and `precisions`.

    Returns the parameters, their cost, what `predict` gives for them, and the factor of the posterior's precision.
    """
    layout = (len(means) // (COEFFICIENTS + len(basis)), COEFFICIENTS + len(basis))
    best, least, damping = starts[0], np.inf, 0.0
    predicted, jacobian = np.zeros(len(target)), np.zeros((len(means), len(target)))
    gram = np.zeros((len(means), len(means)))
    for attempt in range(MAX_TRIALS):
        if attempt < len(starts):
            trial = starts[attempt]
        else:
            downhill = np.zeros(len(best))
            for i in range(len(best)):
                downhill[i] = precisions[i] * (means[i] - best[i])
                for b in range(len(target)):
                    downhill[i] += jacobian[i, b] * (target[b] - predicted[b])
            trial, promised = solve(_damped_factor(gram, precisions, damping), downhill), 0.0
            for i in range(len(best)):
                promised += trial[i] * downhill[i]
                trial[i] += best[i]
            if not promised > TOLERANCE:
                break
        outcome = predict(trial.reshape(layout), basis, response)
        cost = _cost(outcome[0], target, trial, means, precisions)
        if cost < least:
            best, least, (predicted, jacobian) = trial, cost, outcome
            gram, damping = jacobian @ jacobian.T, damping / 4
        elif attempt >= len(starts):
            damping = max(1.0, 8 * damping)
    return best, least, predicted, jacobian, _damped_factor(gram, precisions, 0.0)
