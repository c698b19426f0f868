"""One column's distribution: an immutable result that needs only numpy."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from equiquant_api.arrays import Floats, freeze_arrays
from equiquant_api.errors import InvalidArgument
from equiquant_api.samples import as_numbers


class Spikes(NamedTuple):
    """The repeated values that a density leaves out."""

    values: Floats
    """In rising order."""
    shares: Floats
    """The share of the samples on each value."""


class Picture(NamedTuple):
    """A distribution as it is drawn: spikes, and for the rest a curve that is a parabola in each of a few bins."""

    spikes: Spikes
    edges: Floats
    """Of the bins. Empty where the spikes hold everything."""
    parabolas: Floats
    """In shape (3, bins): a, b and c of the mass (a t^2 + b t + c) dt, where t runs from 0 to 1 across the bin."""


@dataclass(frozen=True, eq=False)
class Distribution(ABC):
    """Masses on `knots`, and spread evenly between them. The methods take any array-like, and keep its shape."""

    knots: Floats
    """Strictly increasing, from the least value to the greatest."""
    below: Floats
    """The share under each knot; the first is 0."""
    upto: Floats
    """The share under or on each knot; the last is 1."""
    count: float
    """How many samples of equal weight would hold as much information, were they independent."""

    def __post_init__(self) -> None:
        freeze_arrays(self, "knots", "below", "upto")

    def cdf(self, x: ArrayLike) -> Floats:
        """Give the share at or under each value, and NaN for NaN."""
        x = _as_floats(x, "x")
        return self._shares_at(x.ravel()).reshape(x.shape)

    def quantiles(self, levels: ArrayLike) -> Floats:
        """Give the least value whose `cdf` reaches each level. Levels 0 and 1 give the extremes."""
        levels = _as_floats(levels, "levels")
        valid = (levels >= 0) & (levels <= 1)
        if not valid.all():
            raise InvalidArgument(f"levels must lie between 0 and 1, got {levels[~valid][0]}")
        return self._values_at(levels.ravel()).reshape(levels.shape)

    def density(self, x: ArrayLike) -> Floats:
        """Give a smooth density at each value. Its integral and the shares of the `spikes` add up to 1."""
        x = _as_floats(x, "x")
        edges = self.picture.edges
        found = np.where(np.isnan(x), np.nan, 0.0)
        if not len(edges):
            return found
        inside = (edges[0] <= x) & (x <= edges[-1])
        bins = edges[:-1].searchsorted(x[inside], "right") - 1
        low, high = edges[bins], edges[bins + 1]
        t = _fraction(low, x[inside], high)
        a, b, c = self.picture.parabolas[:, bins]
        mass = ((a * t + b) * t + c).clip(min=0)
        scale = _safe_scale(low, high)
        with np.errstate(over="ignore"):  # A bin can be as narrow as the smallest float.
            found[inside] = scale * mass / (scale * high - scale * low)
        return found

    @property
    def spikes(self) -> Spikes:
        """The repeated values that `density` leaves out, with their shares."""
        return self.picture.spikes

    @property
    @abstractmethod
    def picture(self) -> Picture:
        """What `density` and `spikes` are read from. The library fits it, and a client is sent it."""

    @cached_property
    def ranks(self) -> Floats:
        """`below` and `upto` in turn, so that `ranks[i]` belongs to `knots[i // 2]`."""
        ranks = np.empty(2 * len(self.knots))
        ranks[::2] = self.below
        ranks[1::2] = self.upto
        return ranks

    def _shares_at(self, x: Floats) -> Floats:
        shares = np.where(np.isnan(x), np.nan, x >= self.knots[0])
        inside = (self.knots[0] <= x) & (x < self.knots[-1])
        left = self.knots.searchsorted(x[inside], "right") - 1
        part = _fraction(self.knots[left], x[inside], self.knots[left + 1])
        shares[inside] = _blend(self.upto[left], part, self.below[left + 1])
        return shares

    def _values_at(self, levels: Floats) -> Floats:
        places = np.where(levels < 1, self.ranks.searchsorted(levels), len(self.ranks) - 1)
        values: Floats = self.knots[places // 2]
        in_gap = (places > 0) & (places % 2 == 0)
        right = places[in_gap] // 2
        part = _fraction(self.upto[right - 1], levels[in_gap], self.below[right])
        values[in_gap] = _blend(self.knots[right - 1], part, self.knots[right])
        return values


@dataclass(frozen=True, eq=False)
class ReceivedDistribution(Distribution):
    """A distribution from a server, which came with its picture."""

    received_picture: Picture

    @property
    def picture(self) -> Picture:
        return self.received_picture


def _as_floats(values: ArrayLike, what: str) -> Floats:
    return np.array(as_numbers(values, what), np.float64, order="C")


def _safe_scale(low: Floats, high: Floats) -> Floats:
    """One half where `high - low` would overflow, else 1: halving everything would round the smallest floats."""
    with np.errstate(over="ignore"):
        return np.where(high - low < np.inf, 1.0, 0.5)


def _fraction(low: Floats, x: Floats, high: Floats) -> Floats:
    """How far x lies from low to high."""
    scale = _safe_scale(low, high)
    return (scale * x - scale * low) / (scale * high - scale * low)


def _blend(low: Floats, part: Floats, high: Floats) -> Floats:
    """The inverse of `_fraction`."""
    scale = _safe_scale(low, high)
    x = (scale * low + part * (scale * high - scale * low)) / scale
    return np.where(part >= 1, high, np.minimum(x, high))
