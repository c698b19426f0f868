"""Fits every shape to a problem, and weighs each fit by its evidence."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from equiquant.clean.curves import ranks_of, tail_heavy_levels
from equiquant.clean.fitting import descend, predict
from equiquant.clean.problem import Problem
from equiquant.clean.shapes import COEFFICIENTS, MEDIAN, SHAPES, WEIGHT, WIDTH, Shape
from equiquant.clean.triangular import whiten
from equiquant_protos.arrays import Floats

Label = tuple[str, float]
"""A shape's name, with its roughness or its number of components."""
Starts = Mapping[Label, Floats]

# Rougher fits are not tried once the log-evidence has fallen this far from its best.
PATIENCE = 3.0
GROSS_MISFIT = 3.0  # In chi-square for each bin.
NEGLIGIBLE_WEIGHT = 1e-3
SEED_LEVELS = np.r_[2e-4, 8e-4, tail_heavy_levels(32)[1:-1], 1 - 8e-4, 1 - 2e-4]
SEED_WIDTHS = (0.5, 1.5, 5.0)


@dataclass(frozen=True)
class Fit:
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
        self._seeds = self._sow()
        self._seed_bins = np.array([predict(seed, WIDTH[None], problem.response)[0] for seed in self._seeds[:, None]])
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
            fit = self._fit((name, roughness), shape, components, means, precisions)
            yield fit
            if fit.evidence < best - PATIENCE:
                return
            components, best = fit.components, max(best, fit.evidence)

    def _grow(self, name: str, shape: Shape) -> Iterator[Fit]:
        """Mixtures, each with one more component where the last fell shortest."""
        means = np.zeros((1, COEFFICIENTS + len(shape.basis)))
        precisions = np.ones_like(means)
        precisions[0, COEFFICIENTS], precisions[0, COEFFICIENTS + 1 :] = 0.5, 0.1
        fit = self._fit((name, 1), shape, means, means, precisions)
        for count in range(2, shape.most_components + 1):
            added = self._next_component(fit)
            # The prior is vague about the newcomer: its mean lies between the seed and a typical component.
            mean, precision = added.copy(), np.ones_like(added)
            mean[WEIGHT], mean[COEFFICIENTS] = -1, added[COEFFICIENTS] / 2 - 0.25
            precision[: COEFFICIENTS + 1] = 0.25, 1 / (1 + added[MEDIAN] ** 2), 0.5
            means, precisions = np.vstack([means, mean]), np.vstack([precisions, precision])
            last, fit = fit, self._fit((name, count), shape, np.vstack([fit.components, added]), means, precisions)
            yield fit
            # Stop once growth no longer pays, or once even a perfect fit with this many parameters would lose.
            misfit, bins = fit.misfit, len(fit.residuals)
            hopeless = fit.evidence + max(0, misfit - bins / 2) / 2 < max(rival.evidence for rival in self.fits)
            if hopeless or (fit.evidence < last.evidence and misfit < GROSS_MISFIT * bins):
                return

    def _sow(self) -> Floats:
        """Gaussian components of several widths, all along the pilot."""
        medians = np.interp(SEED_LEVELS, ranks_of(self._problem.pilot), self._problem.grid)
        gaps = np.maximum(np.gradient(medians), 1e-3)
        return np.vstack([np.column_stack([0 * gaps, medians, np.log(width * gaps)]) for width in SEED_WIDTHS])

    def _next_component(self, fit: Fit) -> Floats:
        """The seed that would lower the misfit most, were the other parameters free to make room for it."""
        changes = self._seed_bins - (self._problem.target - fit.residuals)
        absorbed = whiten(fit.factor, np.einsum("pb,sb->ps", fit.jacobian, changes))
        curvatures = np.maximum((changes**2).sum(axis=1) - (absorbed**2).sum(axis=0), 0) + 10
        slopes = changes @ fit.residuals
        best = np.argmax(slopes / np.sqrt(curvatures))
        share = min(max(slopes[best] / curvatures[best], 1e-4), 0.3)
        added = np.zeros(fit.components.shape[1])
        added[: COEFFICIENTS + 1] = self._seeds[best]
        added[WEIGHT] = np.logaddexp.reduce(fit.components[:, WEIGHT]) + math.log(share / (1 - share))
        return added

    def _fit(self, label: Label, shape: Shape, start: Floats, means: Floats, precisions: Floats) -> Fit:
        problem, flat = self._problem, start.ravel()
        starts = np.array([flat, self._starts[label].ravel()] if label in self._starts else [flat])
        parameters, cost, predicted, jacobian, factor = descend(
            starts, means.ravel(), precisions.ravel(), shape.basis, problem.response, problem.target
        )
        occam = np.log(factor.diagonal() / np.sqrt(precisions.ravel())).sum()
        components, residuals = parameters.reshape(start.shape), problem.target - predicted
        neglect = problem.neglect(residuals)
        evidence = shape.log_odds(components) - (cost + neglect) / 2 - occam
        misfit = float(residuals @ residuals) + neglect
        return Fit(label, shape.basis, components, evidence, misfit, residuals, jacobian, factor)
