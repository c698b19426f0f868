"""The family of clean distributions: mixtures of Gaussians, each stretched by a smooth increasing map.

A component is x = T(z) for a standard normal score z. Its parameters are a row: the log of its weight, its median, and
the coefficients of log T'(z) in a basis. A constant gives a Gaussian, a line a lognormal, and a parabola a uniform
distribution or heavy tails. So edges, skew and tails cost a coefficient or two, where a log-density needs dozens.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from equiquant.clean.curves import midpoints, ranks_of
from equiquant.jit import kernel
from equiquant_api.arrays import Floats

WEIGHT, MEDIAN, COEFFICIENTS = 0, 1, 2
LOG_WIDTH = COEFFICIENTS  # Every basis starts with the constant.
MAX_SCORE = 4.4
MIN_LOG_SLOPE, MAX_LOG_SLOPE = -13.0, 25.0
ROUGHNESSES = (0.1, 0.3, 1.0, 3.0, 10.0)
# The log-odds against a dip between two modes, reached where its depth is this part of the greatest density.
DIP_COST, FULL_DIP = 4.0, 0.1


class Slices(NamedTuple):
    """The standard normal distribution, cut finest near its median."""

    scores: Floats
    widths: Floats
    masses: Floats


def _slices(count: int) -> Slices:
    edges = np.sinh(np.linspace(-1, 1, count + 1) * math.asinh(MAX_SCORE))
    masses = np.diff([math.erf(edge / math.sqrt(2)) for edge in edges])
    return Slices(midpoints(edges), np.diff(edges), masses / masses.sum())


# Fits use the coarse slices. Results are drawn on the fine ones, so that a density shows no steps.
COARSE, FINE = _slices(96), _slices(768)
FINE_RANKS = ranks_of(FINE.masses)


@dataclass(frozen=True, eq=False)
class Shape:
    """A prior on log T': a sum of `terms` with standard normal coefficients, and of `ripples`.

    The ripples' coefficients share a standard deviation that is not known, so each of `ROUGHNESSES` is tried.
    """

    terms: list[Floats]
    ripples: Floats | None = None
    odds: float = 1.0
    """The prior odds of this shape; for a mixture, of each component after the first."""

    @cached_property
    def basis(self) -> Floats:
        return np.vstack(self.terms if self.ripples is None else [*self.terms, self.ripples])

    @property
    def roughnesses(self) -> tuple[float, ...]:
        return (1.0,) if self.ripples is None else ROUGHNESSES

    def log_odds(self, components: Floats) -> float:
        """Of one fit. A single component with several modes is suspect: a mixture is the likelier account of those."""
        if len(components) > 1:
            return (len(components) - 1) * math.log(self.odds)
        log_density = -(Z**2) / 2 - components[0, COEFFICIENTS:] @ self.basis
        density = np.exp(log_density - log_density.max())
        one_mode = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
        dip = float((one_mode - density).max())
        return math.log(self.odds / len(self.roughnesses)) - DIP_COST * min(dip / FULL_DIP, 1)


def _ripples(axis: Floats, count: int, order: int) -> Floats:
    """Cosines whose sum, with unit coefficients, is a random walk along `axis` integrated `order` - 1 times."""
    length = axis[-1] - axis[0]
    frequencies = np.pi * np.arange(1, count + 1)[:, None] / length
    return np.asarray(np.cos(frequencies * (axis - axis[0])) / np.hypot(frequencies, 0.5) ** order / np.sqrt(length))


# The terms of log T', each scaled to the size that is plausible. The last two sharpen the peak at the median.
Z = COARSE.scores
WIDTH, SKEW, TAILS = np.ones_like(Z), 0.5 * Z, 0.2 * Z**2
CORNER, SPIKE = np.hypot(Z, 0.03), 0.5 * np.log(np.hypot(Z, 0.03))
TAIL_WEIGHT = 0.1 + Z**2 / 4

# For a single component. Roughness is kept to the tails or to the middle, so that one's needs do not ripple the other.
SINGLES = (
    Shape([WIDTH], odds=5.0),
    Shape([WIDTH, 1.5 * SKEW, 2 * TAILS]),
    Shape([WIDTH, SKEW, TAILS], TAIL_WEIGHT * _ripples(Z, count=20, order=2)),
    Shape([WIDTH, SKEW, TAILS, CORNER], _ripples(np.arcsinh(Z / 0.3), count=20, order=2)),
    Shape([WIDTH, SKEW, TAILS, CORNER, SPIKE], TAIL_WEIGHT * _ripples(Z, count=16, order=3)),
)
# For the components of a mixture.
GAUSSIAN = Shape([WIDTH], odds=0.5)
BENT = Shape([WIDTH, 0.5 * SKEW, 0.7 * TAILS], odds=0.2)


@kernel()
def mixture_weights(components: Floats) -> Floats:
    """The softmax of the log-weights."""
    weights = np.zeros(len(components))
    for k in range(len(components)):
        for other in range(len(components)):
            weights[k] += math.exp(min(components[other, WEIGHT] - components[k, WEIGHT], 100.0))
        weights[k] = 1 / weights[k]
    return weights


@kernel()
def stretch(median: float, log_slopes: Floats, widths: Floats) -> Floats:
    """The edges of slices of these widths, once T has moved them."""
    steps = np.empty(len(widths))
    for i in range(len(widths)):
        steps[i] = widths[i] * math.exp(min(max(log_slopes[i], MIN_LOG_SLOPE), MAX_LOG_SLOPE))
    edges, middle = np.full(len(widths) + 1, median), len(widths) // 2
    for i in range(middle):
        edges[middle + i + 1] = edges[middle + i] + steps[middle + i]
        edges[middle - i - 1] = edges[middle - i] - steps[middle - i - 1]
    return edges


def mixture_cdf(components: Floats, basis: Floats, x: Floats) -> Floats:
    ranks = np.zeros(len(x))
    for weight, component in zip(mixture_weights(components), components, strict=True):
        log_slopes = np.interp(FINE.scores, COARSE.scores, component[COEFFICIENTS:] @ basis)
        ranks += weight * np.interp(x, stretch(component[MEDIAN], log_slopes, FINE.widths), FINE_RANKS)
    return ranks
