"""Fits every shape to a problem, and weighs each fit by its evidence."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from equiquant.clean.fitting import descend
from equiquant.clean.problem import Problem
from equiquant.clean.seeds import Seeds, first_prior, next_prior
from equiquant.clean.shapes import COEFFICIENTS, SHAPES, Shape
from equiquant_protos.arrays import Floats

Label = tuple[str, float]
"""A shape's name, with its roughness or its number of components."""
Starts = Mapping[Label, Floats]

# Rougher fits are not tried once the log-evidence has fallen this far from its best.
PATIENCE = 3.0
# A mixture grows on through a step that does not pay, while its chi-square for each bin is above this.
GROSS_MISFIT = 3.0
NEGLIGIBLE_WEIGHT = 1e-3


@dataclass(frozen=True)
class Fit:
    """The most probable parameters under one prior."""

    label: Label
    basis: Floats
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
        self._seeds = Seeds(problem)
        self.fits: list[Fit] = []
        for name, shape in SHAPES.items():
            self.fits.extend((self._grow if shape.most_components > 1 else self._roughen)(name, shape))

    def posterior(self, temperature: float = 1.0) -> list[tuple[float, Fit]]:
        """The fits that matter, with their probabilities. A higher temperature evens those out."""
        evidences = np.array([fit.evidence for fit in self.fits]) / temperature
        weights = np.exp(evidences - evidences.max())
        weights[weights < NEGLIGIBLE_WEIGHT] = 0
        return [(weight, fit) for weight, fit in zip(weights / weights.sum(), self.fits, strict=True) if weight]

    def parameters(self) -> Starts:
        return {fit.label: fit.components for fit in self.fits}

    def _roughen(self, name: str, shape: Shape) -> Iterator[Fit]:
        """Fits of one component, from smooth to rough, each started from the last."""
        components = means = np.zeros((1, COEFFICIENTS + len(shape.basis)))
        best = -math.inf
        for roughness in shape.roughnesses:
            precisions = np.ones_like(means)
            precisions[:, COEFFICIENTS + len(shape.terms) :] = roughness**-2
            fit = self._fit((name, roughness), shape, means, precisions, components)
            yield fit
            if fit.evidence < best - PATIENCE:
                return
            components, best = fit.components, max(best, fit.evidence)

    def _grow(self, name: str, shape: Shape) -> Iterator[Fit]:
        """Mixtures, each with one more component where the last fell shortest."""
        means, precisions = first_prior(len(shape.terms))
        fit = self._fit((name, 1), shape, means, precisions, means, self._seeds.alone(len(shape.terms)))
        for count in range(2, shape.most_components + 1):
            seed = self._seeds.best(fit.components, fit.residuals, fit.jacobian, fit.factor)
            mean, precision = next_prior(seed)
            means, precisions = np.vstack([means, mean]), np.vstack([precisions, precision])
            last, fit = fit, self._fit((name, count), shape, means, precisions, np.vstack([fit.components, seed]))
            yield fit
            # Stop once growth no longer pays, or once even a perfect fit with this many parameters would lose.
            bins = len(fit.residuals)
            hopeless = fit.evidence + max(0, fit.misfit - bins / 2) / 2 < max(rival.evidence for rival in self.fits)
            if hopeless or (fit.evidence < last.evidence and fit.misfit < GROSS_MISFIT * bins):
                return

    def _fit(self, label: Label, shape: Shape, means: Floats, precisions: Floats, *cold_starts: Floats) -> Fit:
        problem, warm_starts = self._problem, [self._starts[label]] if label in self._starts else []
        starts = np.array([start.ravel() for start in (*cold_starts, *warm_starts)])
        parameters, cost, predicted, jacobian, factor = descend(
            starts, means.ravel(), precisions.ravel(), shape.basis, problem.response, problem.target
        )
        # The log of how much the data have narrowed the prior: the price of the parameters.
        occam = np.log(factor.diagonal() / np.sqrt(precisions.ravel())).sum()
        components, residuals = parameters.reshape(means.shape), problem.target - predicted
        neglect = problem.weighting.neglect(residuals)
        evidence = shape.log_odds(components) - (cost + neglect) / 2 - occam
        misfit = float(residuals @ residuals) + neglect
        return Fit(label, shape.basis, components, evidence, misfit, residuals, jacobian, factor)
