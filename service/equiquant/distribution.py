"""A distribution on a line, as a lattice sees it or a deconvolution infers it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from equiquant.jit import kernel
from equiquant_api.arrays import Floats
from equiquant_api.errors import InvalidArgument
from equiquant_api.samples import as_numbers

PROBE_LEVELS = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])

# A smooth density's best number of bins grows as the fifth root of the count.
BINS_FACTOR, FEWEST_BINS, MOST_BINS = 3.5, 2, 128
# A gap is a void if it holds under this share, and a neighbour is this many times denser.
VOID_SHARE, VOID_CONTRAST = 1e-3, 300.0


@dataclass(frozen=True, eq=False)
class Distribution:
    """Masses on `knots`, and spread evenly between them. The methods take any array-like, and keep its shape."""

    knots: Floats
    """Strictly increasing, from the least value to the greatest."""
    below: Floats
    """The share under each knot; the first is 0."""
    upto: Floats
    """The share under or on each knot; the last is 1."""
    count: float = np.inf
    """How many samples of equal weight would hold as much information, were they independent."""
    covariance: Floats | None = None
    """Of the errors in the shares at `PROBE_LEVELS`, measured along the stream, so that correlation is in it."""

    def __post_init__(self) -> None:
        for name in ("knots", "below", "upto"):
            self.__dict__[name] = array = np.array(self.__dict__[name], np.float64)
            array.setflags(write=False)

    @cached_property
    def ranks(self) -> Floats:
        """`below` and `upto` in turn, which is how kernels take them."""
        ranks = np.empty(2 * len(self.knots))
        ranks[::2], ranks[1::2] = self.below, self.upto
        return ranks

    def cdf(self, x: ArrayLike) -> Floats:
        """The share at or under each x; NaN for NaN."""
        x = _floats(x, "x")
        return _cdf(self.knots, self.ranks, x.ravel()).reshape(x.shape)

    def quantiles(self, levels: ArrayLike) -> Floats:
        """The least value whose `cdf` reaches each level. Levels 0 and 1 give the extremes."""
        levels = _floats(levels, "levels")
        valid = (levels >= 0) & (levels <= 1)
        if not valid.all():
            raise InvalidArgument(f"levels must lie between 0 and 1, got {levels[~valid][0]}")
        return quantiles_of(self.knots, self.ranks, levels.ravel()).reshape(levels.shape)

    def density(self, x: ArrayLike) -> Floats:
        """A continuous density that integrates to 1, smoothed as far as `count` demands.

        It is the slope of a monotone cubic through a few quantiles. Mass on a knot is shared between its two sides.
        """
        x = _floats(x, "x")
        bins = round(min(max(BINS_FACTOR * self.count**0.2, FEWEST_BINS), MOST_BINS, max(self.count / 4, FEWEST_BINS)))
        edges = np.unique(self.quantiles((1 - np.cos(np.linspace(0, np.pi, bins + 1))) / 2))
        shares = (self.cdf(edges) + self.cdf(np.nextafter(edges, self.knots[0]))) / 2
        shares[0], shares[-1] = 0, 1
        return _density(edges, shares, x.ravel()).reshape(x.shape)


def _floats(values: ArrayLike, what: str) -> Floats:
    return np.array(as_numbers(values, what), np.float64, order="C")


def without_voids(knots: Floats, ranks: Floats) -> Floats:
    """The ranks, with the mass of each void moved onto its denser end.

    The gap between the data and an outlier, or between far modes, holds a few samples that lie close to one end.
    Spreading them evenly hardly moves a rank, but it would dominate every mean and squared error.
    """
    ranks = ranks.copy()
    lows, highs = ranks[1:-1:2], ranks[2::2]
    with np.errstate(all="ignore"):
        widths = np.diff(knots)
        densities = np.r_[0, (ranks[3::2] - ranks[:-2:2]) / widths, 0]  # Of each gap with the knots at its ends.
        left, right = densities[:-2], densities[2:]
        void = (highs - lows < VOID_SHARE) & (np.maximum(left, right) > VOID_CONTRAST * (highs - lows) / widths)
    lows[void] = highs[void] = np.where(left >= right, highs, lows)[void]
    return ranks


@kernel(inline=True)
def fraction(low: float, x: float, high: float) -> float:
    """How far x lies from low to high. Halving averts overflow, but is kept from denormals, which it would round."""
    scale = 1.0 if high - low < np.inf else 0.5
    return (scale * x - scale * low) / (scale * high - scale * low)


@kernel(inline=True)
def blend(low: float, part: float, high: float) -> float:
    """The inverse of `fraction`."""
    x = low + part * (high - low) if high - low < np.inf else (1 - part) * low + part * high
    return high if part >= 1 else min(x, high)


@kernel()
def quantiles_of(knots: Floats, ranks: Floats, levels: Floats) -> Floats:
    found = np.empty(len(levels))
    for i, level in enumerate(levels):
        low, place = 0, len(ranks) - 1
        while low < place and level < 1:
            middle = (low + place) // 2
            low, place = (middle + 1, place) if ranks[middle] < level else (low, middle)
        found[i] = knots[place // 2]
        if place > 0 and place % 2 == 0:
            found[i] = blend(knots[place // 2 - 1], fraction(ranks[place - 1], level, ranks[place]), found[i])
    return found


@kernel(inline=True)
def last_at_most(knots: Floats, x: float) -> int:
    low, span = 0, len(knots)
    while span > 1:
        low += span // 2 * (knots[low + span // 2] <= x)
        span -= span // 2
    return low


@kernel()
def _cdf(knots: Floats, ranks: Floats, x: Floats) -> Floats:
    shares = np.empty(len(x))
    for i, value in enumerate(x):
        if knots[0] <= value < knots[-1]:
            k = last_at_most(knots, value)
            shares[i] = blend(ranks[2 * k + 1], fraction(knots[k], value, knots[k + 1]), ranks[2 * k + 2])
        else:
            shares[i] = np.nan if math.isnan(value) else value >= knots[0]
    return shares


@kernel()
def _density(edges: Floats, shares: Floats, x: Floats) -> Floats:
    """The cubic's slope at an edge is the harmonic mean of the slopes of its bins, which keeps it monotone."""
    found, last = np.empty(len(x)), len(edges) - 2
    for i, value in enumerate(x):
        if not edges[0] <= value <= edges[-1] or last < 0:
            found[i] = np.nan if math.isnan(value) else np.inf if value == edges[0] else 0.0
            continue
        k = min(last_at_most(edges, value), last)
        mass, t = shares[k + 1] - shares[k], fraction(edges[k], value, edges[k + 1])
        # The slopes at the bin's two edges, over the bin's own.
        left = _edge_slope(edges, shares, k, k - 1) if k > 0 else 1.0
        right = _edge_slope(edges, shares, k, k + 1) if k < last else 2 - left
        left = left if k > 0 else 2 - right
        shape = max(6 * t * (1 - t) + left * (1 - t) * (1 - 3 * t) + right * t * (3 * t - 2), 0.0)
        scale = 1.0 if edges[k + 1] - edges[k] < np.inf else 0.5
        found[i] = scale * mass * shape / (scale * edges[k + 1] - scale * edges[k])
    return found


@kernel(inline=True)
def _edge_slope(edges: Floats, shares: Floats, own: int, other: int) -> float:
    widths = (edges[other + 1] - edges[other]) / (edges[own + 1] - edges[own])
    ratio = widths * (shares[own + 1] - shares[own]) / (shares[other + 1] - shares[other])
    return 2 / (1 + ratio) if ratio >= 0 else 0.0
