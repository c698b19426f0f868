"""Distributions as rising curves of rank against value, which are easy to move, clip and integrate."""

import math

import numpy as np

from equiquant.distribution import Distribution, without_voids
from equiquant_api.arrays import Floats

Bounds = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)


def tail_heavy_levels(cells: int) -> Floats:
    """Levels from 0 to 1 whose steps shrink towards the tails, as a lattice's do."""
    return np.asarray((1 - np.cos(np.linspace(0, np.pi, cells + 1))) / 2)


def from_curve(
    values: Floats, ranks: Floats, count: float = math.inf, covariance: Floats | None = None
) -> Distribution:
    """Join points that never fall, from rank 0 to 1. A repeated value becomes an atom."""
    firsts = np.flatnonzero(np.r_[True, values[1:] > values[:-1]])
    lasts = np.r_[firsts[1:], len(values)] - 1
    return Distribution(values[firsts], ranks[firsts], ranks[lasts], count, covariance)


def to_curve(distribution: Distribution) -> tuple[Floats, Floats]:
    """The inverse of `from_curve`: the edges of cells, where an atom is a cell of no width, and their ranks."""
    kept = np.column_stack([np.ones(len(distribution.knots), bool), distribution.upto > distribution.below])
    return distribution.knots.repeat(2)[kept.ravel()], distribution.ranks[kept.ravel()]


def ranks_of(masses: Floats) -> Floats:
    sums = np.r_[0, masses.cumsum()]
    return np.asarray(sums / sums[-1])


def midpoints(edges: Floats) -> Floats:
    return edges[:-1] / 2 + edges[1:] / 2


def moved(distribution: Distribution, offset: float) -> Distribution:
    values, ranks = to_curve(distribution)
    return from_curve(values + offset, ranks, distribution.count)


def clipped(distribution: Distribution, bounds: Bounds) -> Distribution:
    """Move the mass that lies past a bound onto it."""
    inside = [bound for bound in bounds if distribution.knots[0] < bound < distribution.knots[-1]]
    values, ranks = to_curve(distribution)
    places = values.searchsorted(inside, "right")
    values, ranks = np.insert(values, places, inside), np.insert(ranks, places, distribution.cdf(inside))
    return from_curve(values.clip(*bounds), ranks, distribution.count)


def median(distribution: Distribution) -> float:
    return float(distribution.quantiles(0.5))


def spread(distribution: Distribution) -> float:
    """A Gaussian's standard deviation, found so that outliers do not count. It is 0 only for a constant."""
    tails = np.array([0.16, 0.02, 0])
    radii = distribution.quantiles(1 - tails) / 2 - distribution.quantiles(tails) / 2
    return float(radii[np.argmax(radii > 0)])


def moments(distribution: Distribution) -> tuple[float, float]:
    """The mean and the standard deviation."""
    values, ranks = distribution.knots.repeat(2), without_voids(distribution.knots, distribution.ranks)
    origin = median(distribution)
    unit = float(np.abs(values - origin).max()) or 1.0  # Squares of the raw values could overflow or vanish.
    values, masses = (values - origin) / unit, np.diff(ranks)
    mean = masses @ midpoints(values)
    variance = masses @ ((midpoints(values) - mean) ** 2 + np.diff(values) ** 2 / 12)
    return float(origin + unit * mean), unit * math.sqrt(variance)


def cuts(distribution: Distribution, levels: Floats) -> Floats:
    """The distinct quantiles at these levels. One that falls on a repeated value moves midway to the next value."""
    knots, points = distribution.knots, distribution.quantiles(levels)
    points = points[points < knots[-1]] if points[0] < knots[-1] or len(knots) == 1 else knots[-2:-1]
    left = knots.searchsorted(points, "right") - 1
    atoms = distribution.upto[left] - distribution.below[left]
    repeated = (knots[left] == points) & (atoms > distribution.below[left + 1] - distribution.upto[left])
    return np.unique(np.where(repeated, midpoints(knots)[left], points))


def shares(distribution: Distribution, edges: Floats) -> Floats:
    """The share of each bin, with an open one at either end."""
    return np.diff(distribution.cdf(edges), prepend=0, append=1)
