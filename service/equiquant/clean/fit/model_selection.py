"""Fits every shape to a problem, and weighs each fit by its evidence.

A prior's evidence is the log of its odds times the chance of the observed bins under it. By Laplace's approximation,
with the cost, the prior's precision P and the posterior's factor L as in `gauss_newton`, it is

    evidence = log odds - (cost + Poisson's excess) / 2 - sum over i of log(L_ii / sqrt(P_ii))        (1)

The last term is Occam's factor: how much the data have had to narrow the prior. It is the price of the parameters.

The searches are kernels, so that they run without the GIL while other columns are solved.
"""

import math
from typing import NamedTuple

import numpy as np

from equiquant.clean.fit.gauss_newton import Optimum, Prior, cost_of, descend
from equiquant.clean.fit.prediction import Prediction, predict
from equiquant.clean.fit.problem import LeastSquares, Problem, misfit_of
from equiquant.clean.fit.seeds import Seeds, best_alone, first_prior, prior_with, seeds_of, with_best_seed
from equiquant.clean.fit.shapes import (
    BENT,
    COEFFICIENTS,
    GAUSSIAN,
    ROUGHNESSES,
    SINGLES,
    Shape,
    dip_cost,
    mixture_cdf,
    precisions_of,
)
from equiquant.clean.matrices import copy_into, enlarged
from equiquant.jit import kernel
from equiquant.simd.borrowing import borrowed
from equiquant.simd.inlining import signed, spliced
from equiquant_api.arrays import Array, Floats

# Ten Gaussians have 30 parameters, and four bent components 20: about as many as 64 blurred bins can settle.
MOST_GAUSSIANS = 10
MOST_BENT = 4
# Rougher fits are not tried once the evidence has fallen this far from its best, to odds of 1 in 20.
PATIENCE = 3.0
# A mixture grows on through a step that does not pay while its misfit for each bin is above this, since evenly spaced
# modes are found only several at a time.
GROSS_MISFIT = 3.0
# A fit with under this part of the best one's weight cannot move a rank by more than that.
NEGLIGIBLE_WEIGHT = 1e-3


class Fits(NamedTuple):
    """The most probable parameters of one shape, with a row for each roughness or each number of components."""

    shape: Shape
    sizes: Array
    """The number of components, or 0 where no fit was tried."""
    components: Floats
    precisions: Floats
    """Of the prior."""
    evidences: Floats
    """Eq. 1."""


class Fit(NamedTuple):
    """The most probable parameters under one prior."""

    optimum: Optimum
    evidence: float
    """Eq. 1, but for the log of the odds."""
    misfit: float
    """As `Problem.misfit`."""


AllFits = tuple[Fits, ...]
"""Of each of `SINGLES`, of `GAUSSIAN` and of `BENT`."""


def _untried(shape: Shape, rows: int, most_components: int) -> Fits:
    size = (rows, most_components, COEFFICIENTS + len(shape.basis))
    return Fits(shape, np.zeros(rows, np.intp), np.zeros(size), np.zeros(size), np.full(rows, -np.inf))


def _all_untried() -> AllFits:
    singles = [_untried(shape, 1 if shape.terms == len(shape.basis) else len(ROUGHNESSES), 1) for shape in SINGLES]
    return *singles, _untried(GAUSSIAN, MOST_GAUSSIANS, MOST_GAUSSIANS), _untried(BENT, MOST_BENT, MOST_BENT)


NO_FITS = _all_untried()


def fit_all(problem: Problem, earlier: AllFits) -> AllFits:
    """Fit all priors that are worth trying. A fit of an `earlier` solve is used only where it beats a cold start."""
    fits = _all_untried()
    singles = len(SINGLES)
    best_evidence = _fit_singles(fits[:singles], earlier[:singles], problem.least_squares)
    _fit_mixtures(fits[singles:], earlier[singles:], problem.least_squares, seeds_of(problem), best_evidence)
    return fits


@kernel()
def posterior(fits: AllFits, temperature: float) -> Floats:
    """The probability of each fit, by shape and row. It is 0 for those that do not matter. Heat evens them out."""
    best_evidence = -np.inf
    for of_shape in fits:
        for evidence in of_shape.evidences:
            best_evidence = max(best_evidence, evidence)

    weights = np.zeros((len(fits), MOST_GAUSSIANS))
    total = 0.0
    for shape in range(len(fits)):
        for row, evidence in enumerate(fits[shape].evidences):
            weight = math.exp((evidence - best_evidence) / temperature)
            if weight >= NEGLIGIBLE_WEIGHT:
                weights[shape, row] = weight
                total += weight
    for shape in range(len(fits)):
        for row in range(MOST_GAUSSIANS):
            weights[shape, row] /= total
    return weights


@kernel()
def posterior_cdf(fits: AllFits, x: Floats) -> Floats:
    """The posterior mean of the share under each of `x`."""
    weights = posterior(fits, 1.0)
    ranks = np.zeros(len(x))
    for shape in range(len(fits)):
        of_shape = fits[shape]
        for row in range(len(of_shape.sizes)):
            if weights[shape, row]:
                for i, rank in enumerate(mixture_cdf(mixture_in(of_shape, row), of_shape.shape.basis, x)):
                    ranks[i] += weights[shape, row] * rank
    return ranks


@kernel()
def mixture_in(fits: Fits, row: int) -> Floats:
    """One fit's components. There are none if it was not tried."""
    components: Floats = fits.components[row]
    return components[: fits.sizes[row]]


@kernel()
def _fit_singles(singles: AllFits, earlier: AllFits, problem: LeastSquares) -> float:
    """Fit one component of each shape, from smooth to rough, each time starting from the last.

    Returns the best evidence.
    """
    singles, earlier, problem = borrowed((singles, earlier, problem))
    best_evidence = -np.inf
    for index in range(len(singles)):
        fits = singles[index]
        shape = fits.shape
        means = np.zeros((1, COEFFICIENTS + len(shape.basis)))
        start = predict(means, shape.basis, problem.response)
        best_of_shape = -np.inf
        for row in range(len(fits.sizes)):
            prior = Prior(means, precisions_of(shape, ROUGHNESSES[row]))
            fit = _fit(fits, earlier[index], row, start, prior, problem)
            start = fit.optimum.prediction
            log_odds = math.log(shape.odds / len(fits.sizes)) - dip_cost(start.components[0], shape.basis)
            fits.evidences[row] = log_odds + fit.evidence
            if fits.evidences[row] < best_of_shape - PATIENCE:
                break
            best_of_shape = max(best_of_shape, fits.evidences[row])
        best_evidence = max(best_evidence, best_of_shape)
    return best_evidence


@kernel()
def _fit_mixtures(
    mixtures: AllFits, earlier: AllFits, problem: LeastSquares, seeds: Seeds, best_evidence: float
) -> None:
    """Fit mixtures of Gaussians, each with one more component where the last fell shortest."""
    problem, seeds = borrowed((problem, seeds))
    gaussians, bent = borrowed(mixtures)
    earlier_gaussians, earlier_bent = borrowed(earlier)
    basis, response, target = gaussians.shape.basis, problem.response, problem.target
    prior = first_prior()
    whole, seeded = predict(prior.means, basis, response), predict(best_alone(seeds), basis, response)
    start = seeded if cost_of(seeded, prior, target) < cost_of(whole, prior, target) else whole
    # This only starts the growth, and gets no evidence: a single Gaussian is among `SINGLES` already.
    last = _fit(gaussians, earlier_gaussians, signed(0), start, prior, problem)
    last_evidence = last.evidence + math.log(gaussians.shape.odds)

    for row in range(1, len(gaussians.sizes)):
        components = with_best_seed(last.optimum, seeds, target)
        prior = prior_with(prior, components[-1])
        fit = _fit(gaussians, earlier_gaussians, row, predict(components, basis, response), prior, problem)
        evidence = gaussians.evidences[row] = row * math.log(gaussians.shape.odds) + fit.evidence
        best_evidence = max(best_evidence, evidence)

        if row < len(bent.sizes):  # Fit it again, with its components free to skew and to change their tails.
            count, width = row + 1, bent.components.shape[2]
            start = predict(enlarged(mixture_in(gaussians, row), count, width, 0.0), bent.shape.basis, response)
            freer = Prior(enlarged(prior.means, count, width, 0.0), enlarged(prior.precisions, count, width, 1.0))
            bent_fit = _fit(bent, earlier_bent, row, start, freer, problem)
            bent.evidences[row] = row * math.log(bent.shape.odds) + bent_fit.evidence
            best_evidence = max(best_evidence, bent.evidences[row])

        perfect_misfit = len(target) / 2  # Chance leaves a true fit one for each bin, and seldom under half of that.
        cannot_win = evidence + max(0.0, fit.misfit - perfect_misfit) / 2 < best_evidence
        no_longer_pays = evidence < last_evidence and fit.misfit < GROSS_MISFIT * len(target)
        if cannot_win or no_longer_pays:
            return
        last, last_evidence = fit, evidence


@spliced
def _fit(fits: Fits, earlier: Fits, row: int, start: Prediction, prior: Prior, problem: LeastSquares) -> Fit:
    """Find the optimum under a prior, and enter it in a row of `fits`."""
    optimum = descend(start, mixture_in(earlier, row), prior, fits.shape.basis, problem.response, problem.target)
    fits.sizes[row] = len(prior.means)
    copy_into(fits.components[row], optimum.prediction.components)
    copy_into(fits.precisions[row], prior.precisions)

    chi_square, excess = misfit_of(optimum.prediction.bins, problem)
    occam = 0.0
    for i, precision in enumerate(prior.precisions.ravel()):
        occam += math.log(optimum.factor[i, i] / math.sqrt(precision))
    evidence = -(optimum.cost + excess) / 2 - occam
    return Fit(optimum, evidence if evidence > -np.inf else -np.inf, chi_square + excess)  # NaN loses.
