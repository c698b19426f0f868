"""The family of clean distributions: mixtures of Gaussians, each warped by a smooth increasing map.

A component is x = T(u) for a standard normal score u, where

    T(0) = median,   log T'(u) = sum over j of coefficient_j basis_j(u)                               (1)

A constant gives a Gaussian, a line a lognormal, and a parabola a uniform distribution or heavy tails. So edges, skew
and tails cost a coefficient or two, where a log-density needs dozens. A mixture gives component k the share

    exp(log_weight_k) / sum over i of exp(log_weight_i)                                               (2)

An optimiser needs parameters as plain numbers, so a mixture is an array with a row for each component: its log-weight,
its median, and then its coefficients.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from equiquant.clean.curves import midpoints, ranks_of
from equiquant.jit import kernel
from equiquant_api.arrays import Floats

# The places in a component's row. Every basis starts with the constant, so the first coefficient is a log-width.
LOG_WEIGHT = 0
MEDIAN = 1
COEFFICIENTS = 2
LOG_WIDTH = COEFFICIENTS

# A component ends at this score, past which a normal has 5e-6 of its mass: less than a fit's outermost bin resolves.
MAX_SCORE = 4.4
# T' stays between 2e-6, where a slice's width still has digits, and 7e10, which spans a signal of twelve decades.
MIN_LOG_SLOPE = -13.0
MAX_LOG_SLOPE = 25.0
# Keeps eq. 2 from overflowing. A share of exp(-100) is as good as none.
MAX_LOG_RATIO = 100.0
# The standard deviations that are tried for the ripples' coefficients, from unnoticeable to free, half a decade apart.
ROUGHNESSES = (0.1, 0.3, 1.0, 3.0, 10.0)
# The log-odds against one component that has two modes, which is 55 to 1,
DIP_COST = 4.0
# once the dip between them is as deep as this part of the greatest density. A shallower dip costs in proportion.
FULL_DIP = 0.1
# Ripples slower than this, in radians for each unit of score, grow no larger: the smooth terms cover them.
SLOWEST_RIPPLE = 0.5


class Slices(NamedTuple):
    """The standard normal distribution, cut finest near its median. T is taken to be straight within each slice."""

    scores: Floats
    widths: Floats
    masses: Floats


def _slices(count: int) -> Slices:
    edges = np.sinh(np.linspace(-1, 1, count + 1) * math.asinh(MAX_SCORE))
    masses = np.diff([math.erf(edge / math.sqrt(2)) for edge in edges])
    return Slices(midpoints(edges), np.diff(edges), masses / masses.sum())


# Fits use the coarse slices, of which there are more than bins. Results are drawn on the fine ones, so that a density
# shows no steps.
COARSE = _slices(96)
FINE = _slices(768)
FINE_RANKS = ranks_of(FINE.masses)


@dataclass(frozen=True, eq=False)
class Shape:
    """A prior on log T' in eq. 1. Each function is given by its values at the coarse slices."""

    terms: list[Floats]
    """Functions whose coefficients are standard normal."""
    ripples: Floats | None = None
    """Functions whose coefficients share an unknown standard deviation, for which each of `ROUGHNESSES` is tried."""
    odds: float = 1.0
    """The prior odds of this shape; for a mixture, of each component after the first."""

    @cached_property
    def basis(self) -> Floats:
        return np.vstack(self.terms if self.ripples is None else [*self.terms, self.ripples])

    @property
    def roughnesses(self) -> tuple[float, ...]:
        return (1.0,) if self.ripples is None else ROUGHNESSES

    def log_odds(self, components: Floats) -> float:
        """The log of a fit's prior odds. One component with several modes is suspect: those suggest a mixture."""
        if len(components) > 1:
            return (len(components) - 1) * math.log(self.odds)
        return math.log(self.odds / len(self.roughnesses)) - DIP_COST * min(self._dip(components[0]) / FULL_DIP, 1)

    def _dip(self, component: Floats) -> float:
        """The depth of the deepest valley in a component's density, over the density's peak."""
        log_density = -(SCORES**2) / 2 - component[COEFFICIENTS:] @ self.basis
        density = np.exp(log_density - log_density.max())
        highest_on_the_left = np.maximum.accumulate(density)
        highest_on_the_right = np.maximum.accumulate(density[::-1])[::-1]
        return float((np.minimum(highest_on_the_left, highest_on_the_right) - density).max())


def _ripples(axis: Floats, count: int, order: int) -> Floats:
    """Cosines whose sum, with normal coefficients, is a random walk along `axis` integrated `order` - 1 times."""
    length = axis[-1] - axis[0]
    frequencies = np.pi * np.arange(1, count + 1)[:, None] / length
    cosines = np.cos(frequencies * (axis - axis[0]))
    return np.asarray(cosines / np.hypot(frequencies, SLOWEST_RIPPLE) ** order / np.sqrt(length))


# The terms of log T', each scaled so that a coefficient near 1 gives a distribution that is commonly met.
SCORES = COARSE.scores
WIDTH = np.ones_like(SCORES)
SKEW = 0.5 * SCORES  # A lognormal with a sigma of 0.5.
TAILS = 0.2 * SCORES**2  # About Student's t with 3 degrees of freedom. With -2.5 it is exactly uniform.
# |u|, rounded off over about one slice.
ROUNDED_DISTANCE = np.hypot(SCORES, 0.03)
CORNER = ROUNDED_DISTANCE  # A density with a corner at its median, like Laplace's.
POLE = 0.5 * np.log(ROUNDED_DISTANCE)  # A density that is infinite at its median, like that of speech.

# Roughness is kept to the tails or to the middle, so that one's needs do not ripple the other. 20 ripples have a
# shortest period of about ten slices, and 16 suffice where they die away faster.
TAIL_EMPHASIS = 0.1 + SCORES**2 / 4  # About 1 at two standard deviations, and a tenth of that at the median.
MIDDLE_AXIS = np.arcsinh(SCORES / 0.3)  # Even within 0.3 of the median, and logarithmic beyond.
TAIL_RIPPLES = TAIL_EMPHASIS * _ripples(SCORES, count=20, order=2)
SMOOTH_TAIL_RIPPLES = TAIL_EMPHASIS * _ripples(SCORES, count=16, order=3)
MIDDLE_RIPPLES = _ripples(MIDDLE_AXIS, count=20, order=2)

# The shapes of a single component.
SINGLES = (
    Shape([WIDTH], odds=5.0),  # A Gaussian is the commonest signal, and outweighs the other four together.
    Shape([WIDTH, 1.5 * SKEW, 2 * TAILS]),  # Without ripples to help them, the smooth terms need more room.
    Shape([WIDTH, SKEW, TAILS], TAIL_RIPPLES),
    Shape([WIDTH, SKEW, TAILS, CORNER], MIDDLE_RIPPLES),
    Shape([WIDTH, SKEW, TAILS, CORNER, POLE], SMOOTH_TAIL_RIPPLES),
)
# The shapes of a mixture's components. Each further one halves the odds, or cuts them to a fifth if it may bend. It
# gets less room to bend than a single component, since its neighbours can take up the rest.
GAUSSIAN = Shape([WIDTH], odds=0.5)
BENT = Shape([WIDTH, 0.5 * SKEW, 0.7 * TAILS], odds=0.2)


@kernel()
def mixture_weights(components: Floats) -> Floats:
    """Eq. 2."""
    weights = np.zeros(len(components))
    for k in range(len(components)):
        inverse = 0.0
        for other in range(len(components)):
            inverse += math.exp(min(components[other, LOG_WEIGHT] - components[k, LOG_WEIGHT], MAX_LOG_RATIO))
        weights[k] = 1 / inverse
    return weights


@kernel()
def warp(median: float, log_slopes: Floats, widths: Floats) -> Floats:
    """Integrate eq. 1 outwards from the median: the edges of slices of these widths, once T has moved them."""
    steps = np.empty(len(widths))
    for i in range(len(widths)):
        steps[i] = widths[i] * math.exp(min(max(log_slopes[i], MIN_LOG_SLOPE), MAX_LOG_SLOPE))
    edges = np.full(len(widths) + 1, median)
    middle = len(widths) // 2
    for i in range(middle):
        edges[middle + i + 1] = edges[middle + i] + steps[middle + i]
        edges[middle - i - 1] = edges[middle - i] - steps[middle - i - 1]
    return edges


def mixture_cdf(components: Floats, basis: Floats, x: Floats) -> Floats:
    """The share of a mixture that lies under each of `x`."""
    ranks = np.zeros(len(x))
    for weight, component in zip(mixture_weights(components), components, strict=True):
        log_slopes = np.interp(FINE.scores, COARSE.scores, component[COEFFICIENTS:] @ basis)
        ranks += weight * np.interp(x, warp(component[MEDIAN], log_slopes, FINE.widths), FINE_RANKS)
    return ranks
