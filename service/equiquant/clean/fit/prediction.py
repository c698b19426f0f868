"""The whitened bins f that a mixture from `shapes` would fill, and their derivatives J by its parameters."""

from typing import NamedTuple

import numpy as np

from equiquant.clean.fit.response import Response, cells_of, combination, runs_for, sum_slices
from equiquant.clean.fit.shapes import COARSE, COEFFICIENTS, LOG_WEIGHT, MEDIAN, log_slopes_of, mixture_weights, warp
from equiquant.clean.matrices import gram
from equiquant.jit import kernel
from equiquant.simd.borrowing import borrowed
from equiquant.simd.inlining import signed, unsigned
from equiquant.simd.lanes import LANES, runs, store
from equiquant_api.arrays import Array, Floats


class Prediction(NamedTuple):
    """A mixture, and what follows from it."""

    components: Floats
    bins: Floats
    """f."""
    jacobian: Floats
    """J, with a row for each parameter."""
    gram: Floats
    """J J'."""


@kernel()
def predict(components: Floats, basis: Array, response: Response) -> Prediction:
    count, parameters_each = components.shape
    width = runs_for(response.bins)
    mixture = borrowed(components)
    weights = mixture_weights(mixture)
    predicted = np.zeros(response.bins)
    jacobian = np.empty((components.size, response.bins))
    # One component's derivatives. Its own bins are the first term of that by its log-weight, so they stand there.
    rows = runs(parameters_each * width)
    by_log_slope = runs(signed(len(COARSE.masses)))
    for k in range(count):
        edges = warp(mixture[k, MEDIAN], log_slopes_of(mixture[k], basis), COARSE.widths)
        cells = cells_of(edges, response.mesh)
        for run in range(width):
            own_bins, by_median = sum_slices(edges, cells, COARSE.masses, response, run, by_log_slope)
            store(rows, LOG_WEIGHT * width + run, own_bins)
            store(rows, MEDIAN * width + run, by_median)
            for j in range(len(basis)):
                store(rows, (COEFFICIENTS + j) * width + run, combination(basis[j], by_log_slope, signed(0)))

        weight = weights[k]
        for parameter in range(parameters_each):
            for b in range(response.bins):
                jacobian[k * parameters_each + parameter, b] = weight * rows[unsigned(parameter * width * LANES + b)]
        for b in range(response.bins):
            predicted[b] += jacobian[k * parameters_each + LOG_WEIGHT, b]
    # The second term: what one component gains in weight, all lose in proportion.
    for k in range(count):
        for b in range(response.bins):
            jacobian[k * parameters_each + LOG_WEIGHT, b] -= weights[k] * predicted[b]
    return Prediction(components, predicted, jacobian, gram(jacobian))
