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
from typing import NamedTuple

import numpy as np

from equiquant.clean.curves import midpoints
from equiquant.jit import kernel
from equiquant.searchsorted import places_among
from equiquant.simd.exponential import exp
from equiquant.simd.inlining import spliced, unsigned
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


def normal_slices(count: int) -> Slices:
    edges = np.sinh(np.linspace(-1, 1, count + 1) * math.asinh(MAX_SCORE))
    masses = np.diff([math.erf(edge / math.sqrt(2)) for edge in edges])
    return Slices(midpoints(edges), np.diff(edges), masses / masses.sum())


# Fits use the coarse slices, of which there are more than bins. Results are drawn on the fine ones, so that a density
# shows no steps.
COARSE = normal_slices(96)
FINE = normal_slices(768)
FINE_RANKS = np.r_[0, FINE.masses.cumsum()]
# Where each fine slice lies among the coarse ones, as an index with a fraction.
FINE_PLACES = np.interp(FINE.scores, COARSE.scores, np.arange(len(COARSE.scores)))


class Shape(NamedTuple):
    """A prior on log T' in eq. 1."""

    basis: Floats
    """In rows: each function's values at the coarse slices."""
    terms: int
    """This many functions come first, and their coefficients are standard normal. The rest are ripples, whose
    coefficients share an unknown standard deviation, for which each of `ROUGHNESSES` is tried."""
    odds: float
    """The prior odds of this shape; for a mixture, of each component after the first."""


def _shape(terms: list[Floats], ripples: Floats | None = None, odds: float = 1.0) -> Shape:
    return Shape(np.vstack(terms if ripples is None else [*terms, ripples], dtype=np.float32), len(terms), odds)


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
    _shape([WIDTH], odds=5.0),  # A Gaussian is the commonest signal, and outweighs the other four together.
    _shape([WIDTH, 1.5 * SKEW, 2 * TAILS]),  # Without ripples to help them, the smooth terms need more room.
    _shape([WIDTH, SKEW, TAILS], TAIL_RIPPLES),
    _shape([WIDTH, SKEW, TAILS, CORNER], MIDDLE_RIPPLES),
    _shape([WIDTH, SKEW, TAILS, CORNER, POLE], SMOOTH_TAIL_RIPPLES),
)
# The shapes of a mixture's components. Each further one halves the odds, or cuts them to a fifth if it may bend. It
# gets less room to bend than a single component, since its neighbours can take up the rest.
GAUSSIAN = _shape([WIDTH], odds=0.5)
BENT = _shape([WIDTH, 0.5 * SKEW, 0.7 * TAILS], odds=0.2)


@kernel()
def precisions_of(shape: Shape, roughness: float) -> Floats:
    """The prior's precision for each parameter of a single component."""
    precisions = np.full((1, COEFFICIENTS + len(shape.basis)), 1.0)
    for ripple in range(shape.terms, len(shape.basis)):
        precisions[0, COEFFICIENTS + ripple] = 1 / roughness**2
    return precisions


@kernel()
def mixture_weights(components: Floats) -> Floats:
    """Eq. 2."""
    total = log_total_weight(components)
    weights = np.empty(len(components))
    for k in range(len(components)):
        weights[k] = math.exp(components[k, LOG_WEIGHT] - total)
    return weights


@kernel()
def log_total_weight(components: Floats) -> float:
    """The log of the denominator in eq. 2, which itself could overflow."""
    greatest = -np.inf
    for k in range(len(components)):
        greatest = max(greatest, components[k, LOG_WEIGHT])
    total = 0.0
    for k in range(len(components)):
        total += math.exp(components[k, LOG_WEIGHT] - greatest)
    return greatest + math.log(total)


@kernel(reorder=True)
def log_slopes_of(component: Floats, basis: Floats) -> Floats:
    """log T' at the coarse slices."""
    log_slopes = np.zeros(basis.shape[1])
    for j in range(len(basis)):
        coefficient = component[COEFFICIENTS + j]
        for i in range(len(log_slopes)):
            log_slopes[i] += coefficient * basis[j, i]
    return log_slopes


@kernel()
def warp(median: float, log_slopes: Floats, widths: Floats) -> Floats:
    """Integrate eq. 1 outwards from the median: the edges of slices of these widths, once T has moved them."""
    steps = np.empty(len(widths))
    for i in range(len(widths)):
        steps[i] = widths[i] * exp(min(max(log_slopes[i], MIN_LOG_SLOPE), MAX_LOG_SLOPE))
    edges = np.full(len(widths) + 1, median)
    middle = len(widths) // 2
    above = below = median
    for i in range(middle):
        above += steps[unsigned(middle + i)]
        below -= steps[unsigned(middle - i - 1)]
        edges[unsigned(middle + i + 1)] = above
        edges[unsigned(middle - i - 1)] = below
    return edges


@kernel()
def mixture_cdf(components: Floats, basis: Floats, x: Floats) -> Floats:
    """The share of a mixture that lies under each of `x`."""
    ranks = np.zeros(len(x))
    for k, weight in enumerate(mixture_weights(components)):
        edges = warp(components[k, MEDIAN], _refined(log_slopes_of(components[k], basis)), FINE.widths)
        for i, passed in enumerate(places_among(edges, x)):
            if passed == len(edges):
                ranks[i] += weight
            elif passed > 0:
                low, high = unsigned(passed - 1), unsigned(passed)
                along = (x[i] - edges[low]) / (edges[high] - edges[low])
                ranks[i] += weight * (FINE_RANKS[low] + along * (FINE_RANKS[high] - FINE_RANKS[low]))
    return ranks


@spliced
def _refined(coarse: Floats) -> Floats:
    """A function's values at the fine slices, on straight lines between those at the coarse ones."""
    fine = np.empty(len(FINE_PLACES))
    for i, place in enumerate(FINE_PLACES):
        left = min(int(place), len(coarse) - 2)
        fine[i] = coarse[left] + (place - left) * (coarse[left + 1] - coarse[left])
    return fine


@kernel()
def dip_cost(component: Floats, basis: Floats) -> float:
    """The log-odds against a component for its density's deepest valley. Several modes suggest a mixture."""
    log_slopes = log_slopes_of(component, basis)
    log_densities = np.empty(len(SCORES))
    peak = 0
    for i in range(len(SCORES)):
        log_densities[i] = -(SCORES[i] ** 2) / 2 - log_slopes[i]
        if log_densities[i] > log_densities[peak]:
            peak = i

    # On the way from either end to the peak, a valley is as deep as it lies under the highest point so far.
    dip = 0.0
    for end, inwards in ((0, 1), (len(SCORES) - 1, -1)):
        highest = 0.0
        for i in range(end, peak, inwards):
            density = math.exp(log_densities[i] - log_densities[peak])
            highest = max(highest, density)
            dip = max(dip, highest - density)
    return DIP_COST * min(dip / FULL_DIP, 1.0)
