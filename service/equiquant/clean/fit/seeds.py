"""Where a mixture's next component starts, and what is believed of it beforehand.

A seed is a Gaussian component. If it takes the share t from a fit whose residuals are r, the bins change by t c, where
c is the seed's bins less the fit's. The fit's parameters can undo a part of that: a = L^-1 J c, with J and L as in
`gauss_newton`. The misfit then falls most at

    t = c'r / (c'c - a'a + SHARE_PRECISION)                                                           (1)

and it falls by t c'r. The seed for which that is greatest is the next component.
"""

import math
from typing import NamedTuple

import numpy as np

from equiquant.clean.curves import ranks_of, tail_heavy_levels
from equiquant.clean.fit.gauss_newton import Optimum, Prior
from equiquant.clean.fit.problem import Problem
from equiquant.clean.fit.response import Response, cells_of, runs_for, sum_slices
from equiquant.clean.fit.shapes import LOG_WEIGHT, LOG_WIDTH, MEDIAN, log_total_weight, normal_slices
from equiquant.clean.matrices import enlarged, product, whiten
from equiquant.jit import kernel
from equiquant.simd.inlining import signed
from equiquant.simd.lanes import runs, store
from equiquant_api.arrays import Floats

# Seeds lie at these levels of the pilot: one for every two bins, and two more in each tail for a small, far mode.
LEVELS = np.r_[2e-4, 8e-4, tail_heavy_levels(32)[1:-1], 1 - 8e-4, 1 - 2e-4]
# Their widths, in gaps between neighbouring seeds: for a sharp peak, a mode and a broad shoulder.
WIDTHS = (0.5, 1.5, 5.0)
# Seeds coincide where the pilot has an atom, and a width of 0 has no logarithm.
LEAST_GAP = 1e-6
# A seed is only a start, so a third of a fit's slices describe it well enough.
SLICES = normal_slices(32)
STANDARD_EDGES = np.r_[0, SLICES.widths.cumsum()] - SLICES.widths.sum() / 2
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


class Seeds(NamedTuple):
    """Gaussian components of several widths, all along the pilot."""

    medians: Floats
    widths: Floats
    departures: Floats
    """In columns: each seed's bins, less the target."""


def seeds_of(problem: Problem) -> Seeds:
    places = np.asarray(np.interp(LEVELS, ranks_of(problem.pilot), problem.mesh))
    return _seeds_at(places, problem.least_squares.response, problem.least_squares.target)


@kernel()
def _seeds_at(places: Floats, response: Response, target: Floats) -> Seeds:
    count = len(WIDTHS) * len(places)
    seeds = Seeds(np.empty(count), np.empty(count), np.empty((len(target), count)))
    edges = np.empty(len(STANDARD_EDGES))
    bins = runs(runs_for(len(target)))
    unused_derivatives = runs(signed(len(SLICES.masses)))
    for seed in range(count):
        size, place = divmod(seed, len(places))
        before, after = max(place - 1, 0), min(place + 1, len(places) - 1)
        gap = (places[after] - places[before]) / (after - before)
        seeds.medians[seed] = places[place]
        seeds.widths[seed] = WIDTHS[size] * max(gap, LEAST_GAP)

        for edge in range(len(edges)):
            edges[edge] = seeds.medians[seed] + seeds.widths[seed] * STANDARD_EDGES[edge]
        cells = cells_of(edges, response.mesh)
        for run in range(runs_for(len(target))):
            store(bins, run, sum_slices(edges, cells, SLICES.masses, response, run, unused_derivatives)[0])
        for b in range(len(target)):
            seeds.departures[b, seed] = bins[b] - target[b]
    return seeds


@kernel()
def best_alone(seeds: Seeds) -> Floats:
    """The seed that fits best by itself, as a mixture of one. It finds a mode that is far from the others."""
    misfits = _squares(seeds.departures)
    best = signed(0)
    for seed in range(len(misfits)):
        if misfits[seed] < misfits[best]:
            best = seed
    return _with_seed(np.empty((0, LOG_WIDTH + 1)), seeds, best, 0.0)


@kernel(reorder=True)
def with_best_seed(fit: Optimum, seeds: Seeds, target: Floats) -> Floats:
    """A fit's mixture, and the seed that would lower its misfit most, with the weight that eq. 1 gives it."""
    changes = np.empty(seeds.departures.shape)
    slopes = np.zeros(len(seeds.medians))
    for b in range(len(target)):
        residual = target[b] - fit.prediction.bins[b]
        for seed in range(len(slopes)):
            changes[b, seed] = seeds.departures[b, seed] + residual
            slopes[seed] += changes[b, seed] * residual
    changed = _squares(changes)
    undone = _squares(whiten(fit.factor, product(fit.prediction.jacobian, changes)))

    best = signed(0)
    best_score = -np.inf
    share = LEAST_SHARE
    for seed in range(len(slopes)):
        curvature = max(changed[seed] - undone[seed], 0.0) + SHARE_PRECISION
        score = slopes[seed] / math.sqrt(curvature)
        if score > best_score:
            best = seed
            best_score = score
            share = min(max(slopes[seed] / curvature, LEAST_SHARE), MOST_SHARE)
    components = fit.prediction.components
    return _with_seed(components, seeds, best, log_total_weight(components) + math.log(share / (1 - share)))


@kernel(reorder=True)
def _squares(columns: Floats) -> Floats:
    """Each column's sum of squares."""
    sums = np.zeros(columns.shape[1])
    for row in range(len(columns)):
        for column in range(len(sums)):
            sums[column] += columns[row, column] ** 2
    return sums


@kernel()
def _with_seed(components: Floats, seeds: Seeds, seed: int, log_weight: float) -> Floats:
    grown = enlarged(components, len(components) + 1, components.shape[1], 0.0)
    grown[-1, LOG_WEIGHT] = log_weight
    grown[-1, MEDIAN] = seeds.medians[seed]
    grown[-1, LOG_WIDTH] = math.log(seeds.widths[seed])
    return grown


@kernel()
def first_prior() -> Prior:
    """The first component is expected to be the whole signal, which is standardised."""
    precisions = np.full((1, LOG_WIDTH + 1), 1.0)
    precisions[0, LOG_WIDTH] = WIDTH_PRECISION
    return Prior(np.zeros(precisions.shape), precisions)


@kernel()
def prior_with(prior: Prior, seed: Floats) -> Prior:
    """A mixture's prior with one more component. That part is vague, and leans towards the seed, however far."""
    means = enlarged(prior.means, len(prior.means) + 1, len(seed), 0.0)
    precisions = enlarged(prior.precisions, len(prior.means) + 1, len(seed), 0.0)
    means[-1, LOG_WEIGHT] = TYPICAL_LOG_WEIGHT
    precisions[-1, LOG_WEIGHT] = WEIGHT_PRECISION
    means[-1, MEDIAN] = seed[MEDIAN]
    precisions[-1, MEDIAN] = 1 / (1 + seed[MEDIAN] ** 2)
    means[-1, LOG_WIDTH] = (seed[LOG_WIDTH] + TYPICAL_LOG_WIDTH) / 2
    precisions[-1, LOG_WIDTH] = WIDTH_PRECISION
    return Prior(means, precisions)
