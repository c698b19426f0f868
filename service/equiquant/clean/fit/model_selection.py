"""Fits every shape to a problem, and weighs each fit by its evidence.

A prior's evidence is the log of its odds times the chance of the observed bins under it. By Laplace's approximation,
with the cost, the prior's precision P and the posterior's factor L as in `gauss_newton`, it is

    evidence = log odds - (cost + Poisson's excess) / 2 - sum over i of log(L_ii / sqrt(P_ii))        (1)

The last term is Occam's factor: how much the data have had to narrow the prior. It is the price of the parameters.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from equiquant.clean.fit.gauss_newton import Optimum, Prior, descend
from equiquant.clean.fit.problem import Problem
from equiquant.clean.fit.seeds import FIRST_PRIOR, Seeds, prior_with
from equiquant.clean.fit.shapes import BENT, COEFFICIENTS, GAUSSIAN, SINGLES, Shape
from equiquant_api.arrays import Floats

Starts = Mapping[tuple[Shape, int], Floats]
"""The parameters of a solve's fits, by shape and complexity."""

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


@dataclass(frozen=True)
class Fit:
    """The most probable parameters under one prior."""

    shape: Shape
    complexity: int
    """The place of its roughness among the shape's, or a mixture's number of components."""
    optimum: Optimum
    evidence: float
    """Eq. 1."""
    misfit: float
    """As `Problem.misfit`."""

    @property
    def components(self) -> Floats:
        return self.optimum.components


class Fits:
    """The fits of all priors that are worth trying.

    `starts` are the parameters of an earlier solve. Each is used only where it beats a cold start.
    """

    def __init__(self, problem: Problem, starts: Starts) -> None:
        self._problem = problem
        self._starts = starts
        self._fits: list[Fit] = []
        for shape in SINGLES:
            self._fit_single(shape)
        self._fit_mixtures()

    def posterior(self, temperature: float = 1.0) -> list[tuple[float, Fit]]:
        """The fits that matter, each after its probability. A higher temperature evens those out."""
        evidences = np.array([fit.evidence for fit in self._fits]) / temperature
        weights = np.exp(evidences - evidences.max())
        weights[weights < NEGLIGIBLE_WEIGHT] = 0
        return [(weight, fit) for weight, fit in zip(weights / weights.sum(), self._fits, strict=True) if weight]

    def parameters(self) -> Starts:
        """What the next solve may start from."""
        return {(fit.shape, fit.complexity): fit.components for fit in self._fits}

    def _fit_single(self, shape: Shape) -> None:
        """Fit one component, from smooth to rough, each time starting from the last."""
        means = np.zeros((1, COEFFICIENTS + len(shape.basis)))
        first_ripple = COEFFICIENTS + len(shape.terms)
        start = means
        best_evidence = -math.inf
        for complexity, roughness in enumerate(shape.roughnesses):
            precisions = np.ones_like(means)
            precisions[:, first_ripple:] = roughness**-2
            fit = self._fit(shape, complexity, Prior(means, precisions), [start])
            self._fits.append(fit)
            if fit.evidence < best_evidence - PATIENCE:
                return
            start = fit.components
            best_evidence = max(best_evidence, fit.evidence)

    def _fit_mixtures(self) -> None:
        """Fit mixtures of Gaussians, each with one more component where the last fell shortest."""
        seeds = Seeds(self._problem)
        prior = FIRST_PRIOR
        # This only starts the growth, and is not kept: a single Gaussian is among `SINGLES` already.
        last = self._fit(GAUSSIAN, 1, prior, [prior.means, seeds.best_alone()])
        for count in range(2, MOST_GAUSSIANS + 1):
            seed = seeds.best_beside(last.optimum)
            prior = prior_with(prior, seed)
            fit = self._fit(GAUSSIAN, count, prior, [np.vstack([last.components, seed])])
            self._fits.append(fit)
            if count <= MOST_BENT:
                self._fit_bent(fit, prior)
            if self._is_grown(fit, last):
                return
            last = fit

    def _is_grown(self, fit: Fit, last: Fit) -> bool:
        """Whether growth no longer pays, or even a perfect fit with this many parameters would lose."""
        bins = len(self._problem.target)
        perfect_misfit = bins / 2  # Chance leaves a true fit one for each bin, and seldom under half of that.
        best_hope = fit.evidence + max(0, fit.misfit - perfect_misfit) / 2
        if best_hope < max(rival.evidence for rival in self._fits):
            return True
        return fit.evidence < last.evidence and fit.misfit < GROSS_MISFIT * bins

    def _fit_bent(self, gaussians: Fit, prior: Prior) -> None:
        """Fit a mixture again, with its components free to skew and to change their tails."""
        zeros = np.zeros((gaussians.complexity, len(BENT.terms) - len(GAUSSIAN.terms)))
        prior = Prior(np.hstack([prior.means, zeros]), np.hstack([prior.precisions, np.ones_like(zeros)]))
        self._fits.append(self._fit(BENT, gaussians.complexity, prior, [np.hstack([gaussians.components, zeros])]))

    def _fit(self, shape: Shape, complexity: int, prior: Prior, starts: list[Floats]) -> Fit:
        problem = self._problem
        if (shape, complexity) in self._starts:
            starts = [*starts, self._starts[shape, complexity]]
        optimum = descend(np.array(starts), prior, shape.basis, problem.response, problem.target)

        residuals = problem.target - optimum.prediction.bins
        excess = problem.weighting.poisson_excess(residuals)
        occam = np.log(optimum.factor.diagonal() / np.sqrt(prior.precisions.ravel())).sum()
        evidence = shape.log_odds(optimum.components) - (optimum.cost + excess) / 2 - occam
        return Fit(shape, complexity, optimum, evidence, misfit=float(residuals @ residuals) + excess)
