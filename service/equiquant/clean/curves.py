"""Distributions as rising curves of rank against value, which are easy to move, clip and integrate.

A curve is a list of points that never fall, from rank 0 to rank 1. Between two points lies a cell, which is filled
evenly. An atom, which is mass on a single value, is a cell of no width.
"""

import math
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np

from equiquant.distribution import Distribution, quantiles_of, without_voids
from equiquant.jit import kernel
from equiquant_api.arrays import Floats

Bounds = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)

# A Gaussian has the first of these shares beyond one standard deviation on each side. The others serve where an atom
# takes up the middle.
SPREAD_TAILS = (0.16, 0.02, 0.0)
SPREAD_LEVELS = np.array([level for tail in SPREAD_TAILS for level in (tail, 1 - tail)])
HALF = np.array([0.5])

_moments: WeakKeyDictionary[Distribution, tuple[float, float]] = WeakKeyDictionary()


@cache
def tail_heavy_levels(cells: int) -> Floats:
    """Levels from 0 to 1 whose steps shrink towards the tails, as a sketch's do. The array is shared."""
    return np.asarray((1 - np.cos(np.linspace(0, np.pi, cells + 1))) / 2)


def from_curve(
    values: Floats, ranks: Floats, count: float = math.inf, covariance: Floats | None = None
) -> Distribution:
    """The distribution whose curve joins these points."""
    return Distribution(*_knots_of(values, ranks), count, covariance)


@kernel()
def _knots_of(values: Floats, ranks: Floats) -> tuple[Floats, Floats, Floats]:
    """A curve's distinct values, with the first and the last rank at each."""
    knots, below, upto = np.empty(len(values)), np.empty(len(values)), np.empty(len(values))
    k = -1
    for point, value in enumerate(values):
        if point == 0 or value > values[point - 1]:
            k += 1
            knots[k] = value
            below[k] = ranks[point]
        upto[k] = ranks[point]
    return knots[: k + 1], below[: k + 1], upto[: k + 1]


def to_curve(distribution: Distribution) -> tuple[Floats, Floats]:
    """The values and the ranks of a distribution's curve: a point for each knot, and a second for each atom."""
    kept = np.ones(len(distribution.ranks), bool)
    kept[1::2] = distribution.upto > distribution.below
    return distribution.knots.repeat(2)[kept], distribution.ranks[kept]


@kernel()
def ranks_of(masses: Floats) -> Floats:
    """The ranks at the edges of cells that have these masses."""
    ranks = np.zeros(len(masses) + 1)
    total = 0.0
    for cell, mass in enumerate(masses):
        total += mass
        ranks[cell + 1] = total
    for edge in range(len(ranks)):
        ranks[edge] /= total
    return ranks


def midpoints(edges: Floats) -> Floats:
    return edges[:-1] / 2 + edges[1:] / 2  # The sum of two edges could overflow.


def distinct(*groups: Floats) -> Floats:
    """The values of all groups in rising order, each once. `np.unique` takes several times as long over so few."""
    values = np.concatenate(groups)
    values.sort()
    is_new = np.empty(len(values), bool)
    is_new[:1] = True
    is_new[1:] = values[1:] > values[:-1]
    return values[is_new]


def moved(distribution: Distribution, offset: float) -> Distribution:
    """The distribution of the value plus a constant."""
    values, ranks = to_curve(distribution)
    return from_curve(values + offset, ranks, distribution.count)


def clipped(distribution: Distribution, bounds: Bounds) -> Distribution:
    """Move the mass that lies past a bound onto it."""
    if bounds == UNBOUNDED:
        return distribution
    inside = [bound for bound in bounds if distribution.knots[0] < bound < distribution.knots[-1]]
    values, ranks = to_curve(distribution)
    places = values.searchsorted(inside, "right")
    values = np.insert(values, places, inside)
    ranks = np.insert(ranks, places, distribution.cdf(inside))
    return from_curve(values.clip(*bounds), ranks, distribution.count)


def median(distribution: Distribution) -> float:
    return float(quantiles_of(distribution.knots, distribution.ranks, HALF)[0])


def spread(distribution: Distribution) -> float:
    """A width that outliers do not move. It is a Gaussian's standard deviation, and 0 only for a constant."""
    ends = quantiles_of(distribution.knots, distribution.ranks, SPREAD_LEVELS).reshape(-1, 2).tolist()
    for low, high in ends:
        radius: float = high / 2 - low / 2
        if radius > 0:
            return radius
    return 0.0


def moments(distribution: Distribution) -> tuple[float, float]:
    """The mean and the standard deviation. They are remembered for as long as the distribution lives."""
    found = _moments.get(distribution)
    if found is None:
        found = _moments[distribution] = _measure_moments(distribution)
    return found


def _measure_moments(distribution: Distribution) -> tuple[float, float]:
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
    return distinct(np.where(is_repeated, midpoints(knots)[left], points))


def shares(distribution: Distribution, edges: Floats) -> Floats:
    """The share of each bin, with an open one at either end."""
    ranks = np.concatenate([[0], distribution.cdf(edges), [1]])
    return np.asarray(ranks[1:] - ranks[:-1])
