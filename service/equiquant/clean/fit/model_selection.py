"""Fits every shape to a problem, and weighs each fit by its evidence."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from equiquant.clean.fit.gauss_newton import descend
from equiquant.clean.fit.problem import Problem
from equiquant.clean.fit.seeds import FIRST_MEANS, FIRST_PRECISIONS, Seeds, prior_of
from equiquant.clean.fit.shapes import BENT, COEFFICIENTS, GAUSSIAN, SINGLES, Shape
from equiquant_api.arrays import Floats

Starts = Mapping[tuple[Shape, int], Floats]

MOST_GAUSSIANS, MOST_BENT = 10, 4
# Rougher fits are not tried once the log-evidence has fallen this far from its best.
PATIENCE = 3.0
# A mixture grows on through a step that does not pay, while its chi-square for each bin is above this.
GROSS_MISFIT = 3.0
NEGLIGIBLE_WEIGHT = 1e-3


@dataclass(frozen=True)
class Fit:
    """The most probable parameters under one prior."""

    shape: Shape
    step: int
    """The place of its roughness among the shape's, or a mixture's number of components."""
    components: Floats
    evidence: float
    """The log of this prior's odds times the chance of the observed bins under it, by Laplace's approximation."""
    misfit: float
    residuals: Floats
    jacobian: Floats
    factor: Floats
    """The Cholesky factor of the parameters' posterior precision."""


class Search:
    """`starts` are the parameters of an earlier solve. Each is used only where it beats a cold start."""

    def __init__(self, problem: Problem, starts: Starts) -> None:
        self._problem, self._starts = problem, starts
        self.fits: list[Fit] = []
        for shape in SINGLES:
            self._roughen(shape)
        self._grow()

    def posterior(self, temperature: float = 1.0) -> list[tuple[float, Fit]]:
        """The fits that matter, with their probabilities. A higher temperature evens those out."""
        evidences = np.array([fit.evidence for fit in self.fits]) / temperature
        weights = np.exp(evidences - evidences.max())
        weights[weights < NEGLIGIBLE_WEIGHT] = 0
        return [(weight, fit) for weight, fit in zip(weights / weights.sum(), self.fits, strict=True) if weight]

    def parameters(self) -> Starts:
        return {(fit.shape, fit.step): fit.components for fit in self.fits}

    def _roughen(self, shape: Shape) -> None:
        """Fit one component, from smooth to rough, each time starting from the last."""
        components = means = np.zeros((1, COEFFICIENTS + len(shape.basis)))
        best = -math.inf
        for step, roughness in enumerate(shape.roughnesses):
            precisions = np.ones_like(means)
            precisions[:, COEFFICIENTS + len(shape.terms) :] = roughness**-2
            fit = self._fit(shape, step, means, precisions, components)
            self.fits.append(fit)
            if fit.evidence < best - PATIENCE:
                return
            components, best = fit.components, max(best, fit.evidence)

    def _grow(self) -> None:
        """Fit mixtures of Gaussians, each with one more component where the last fell shortest."""
        seeds, bins = Seeds(self._problem), len(self._problem.target)
        means, precisions = FIRST_MEANS, FIRST_PRECISIONS
        fit = self._fit(GAUSSIAN, 1, means, precisions, means, seeds.alone())
        for count in range(2, MOST_GAUSSIANS + 1):
            seed = seeds.best(fit.components, fit.residuals, fit.jacobian, fit.factor)
            mean, precision = prior_of(seed)
            means, precisions = np.vstack([means, mean]), np.vstack([precisions, precision])
            last, fit = fit, self._fit(GAUSSIAN, count, means, precisions, np.vstack([fit.components, seed]))
            self.fits.append(fit)
            if count <= MOST_BENT:
                self._bend(fit, means, precisions)
            # Stop once growth no longer pays, or once even a perfect fit with this many parameters would lose.
            hopeless = fit.evidence + max(0, fit.misfit - bins / 2) / 2 < max(rival.evidence for rival in self.fits)
            if hopeless or (fit.evidence < last.evidence and fit.misfit < GROSS_MISFIT * bins):
                return

    def _bend(self, gaussians: Fit, means: Floats, precisions: Floats) -> None:
        """Fit a mixture again, with its components free to skew and to change their tails."""
        zeros = np.zeros((len(means), len(BENT.terms) - len(GAUSSIAN.terms)))
        means, precisions = np.hstack([means, zeros]), np.hstack([precisions, zeros + 1])
        self.fits.append(self._fit(BENT, gaussians.step, means, precisions, np.hstack([gaussians.components, zeros])))

    def _fit(self, shape: Shape, step: int, means: Floats, precisions: Floats, *cold_starts: Floats) -> Fit:
        problem, warm_starts = self._problem, [self._starts[shape, step]] if (shape, step) in self._starts else []
        starts = np.array([start.ravel() for start in (*cold_starts, *warm_starts)])
        parameters, cost, predicted, jacobian, factor = descend(
            starts, means.ravel(), precisions.ravel(), shape.basis, problem.response, problem.target
        )
        components, residuals = parameters.reshape(means.shape), problem.target - predicted
        neglect = problem.weighting.neglect(residuals)
        # The log of how much the data have narrowed the prior: the price of the parameters.
        occam = np.log(factor.diagonal() / np.sqrt(precisions.ravel())).sum()
        evidence = shape.log_odds(components) - (cost + neglect) / 2 - occam
        misfit = float(residuals @ residuals) + neglect
        return Fit(shape, step, components, evidence, misfit, residuals, jacobian, factor)
