"""Distributions as rising curves of rank against value, which are easy to move, clip and integrate.

A curve is a list of points that never fall, from rank 0 to rank 1. Between two points lies a cell, which is filled
evenly. An atom, which is mass on a single value, is a cell of no width.
"""

import math

import numpy as np

from equiquant.distribution import Distribution, without_voids
from equiquant_api.arrays import Floats

Bounds = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)

# A Gaussian has the first of these shares beyond one standard deviation on each side. The others serve where an atom
# takes up the middle.
SPREAD_TAILS = np.array([0.16, 0.02, 0])


def tail_heavy_levels(cells: int) -> Floats:
    """Levels from 0 to 1 whose steps shrink towards the tails, as a sketch's do."""
    return np.asarray((1 - np.cos(np.linspace(0, np.pi, cells + 1))) / 2)


def from_curve(
    values: Floats, ranks: Floats, count: float = math.inf, covariance: Floats | None = None
) -> Distribution:
    """The distribution whose curve joins these points."""
    firsts = np.flatnonzero(np.r_[True, values[1:] > values[:-1]])
    lasts = np.r_[firsts[1:], len(values)] - 1
    return Distribution(values[firsts], ranks[firsts], ranks[lasts], count, covariance)


def to_curve(distribution: Distribution) -> tuple[Floats, Floats]:
    """The values and the ranks of a distribution's curve: a point for each knot, and a second for each atom."""
    is_atom = distribution.upto > distribution.below
    kept = np.column_stack([np.ones_like(is_atom), is_atom]).ravel()
    return distribution.knots.repeat(2)[kept], distribution.ranks[kept]


def ranks_of(masses: Floats) -> Floats:
    """The ranks at the edges of cells that have these masses."""
    sums = np.r_[0, masses.cumsum()]
    return np.asarray(sums / sums[-1])


def midpoints(edges: Floats) -> Floats:
    return edges[:-1] / 2 + edges[1:] / 2  # The sum of two edges could overflow.


def moved(distribution: Distribution, offset: float) -> Distribution:
    """The distribution of the value plus a constant."""
    values, ranks = to_curve(distribution)
    return from_curve(values + offset, ranks, distribution.count)


def clipped(distribution: Distribution, bounds: Bounds) -> Distribution:
    """Move the mass that lies past a bound onto it."""
    inside = [bound for bound in bounds if distribution.knots[0] < bound < distribution.knots[-1]]
    values, ranks = to_curve(distribution)
    places = values.searchsorted(inside, "right")
    values = np.insert(values, places, inside)
    ranks = np.insert(ranks, places, distribution.cdf(inside))
    return from_curve(values.clip(*bounds), ranks, distribution.count)


def median(distribution: Distribution) -> float:
    return float(distribution.quantiles(0.5))


def spread(distribution: Distribution) -> float:
    """A width that outliers do not move. It is a Gaussian's standard deviation, and 0 only for a constant."""
    radii = distribution.quantiles(1 - SPREAD_TAILS) / 2 - distribution.quantiles(SPREAD_TAILS) / 2
    return float(radii[np.argmax(radii > 0)])


def moments(distribution: Distribution) -> tuple[float, float]:
    """The mean and the standard deviation."""
    origin = median(distribution)
    values = distribution.knots.repeat(2) - origin
    unit = float(np.abs(values).max()) or 1.0  # Squares of the raw values could overflow or vanish.
    values = values / unit

    masses = np.diff(without_voids(distribution.knots, distribution.ranks))
    mean = masses @ midpoints(values)
    within_cells = np.diff(values) ** 2 / 12
    variance = masses @ ((midpoints(values) - mean) ** 2 + within_cells)
    return float(origin + unit * mean), unit * math.sqrt(variance)


def standard_deviation(distribution: Distribution) -> float:
    _, deviation = moments(distribution)
    return deviation


def edges_at(distribution: Distribution, levels: Floats) -> Floats:
    """The distinct quantiles at these rising levels. One that falls on a repeated value moves midway to the next."""
    knots = distribution.knots
    points = distribution.quantiles(levels)
    all_on_last_knot = points[0] >= knots[-1] and len(knots) > 1
    points = knots[-2:-1] if all_on_last_knot else points[points < knots[-1]]

    left = knots.searchsorted(points, "right") - 1
    on_knot = distribution.upto[left] - distribution.below[left]
    in_next_gap = distribution.below[left + 1] - distribution.upto[left]
    is_repeated = (knots[left] == points) & (on_knot > in_next_gap)
    return np.unique(np.where(is_repeated, midpoints(knots)[left], points))


def shares(distribution: Distribution, edges: Floats) -> Floats:
    """The share of each bin, with an open one at either end."""
    return np.diff(distribution.cdf(edges), prepend=0, append=1)
