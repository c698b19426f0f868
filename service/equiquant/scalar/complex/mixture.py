"""A complex column's distribution: the even mixture of its two parts'."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from equiquant.clean.sampling import useful_count
from equiquant.distribution import PROBE_LEVELS, Distribution, blend, fraction
from equiquant.jit import kernel
from equiquant.scalar.sketch.knots import LEAST_CAPACITY, prune, shares_of
from equiquant_api.arrays import Floats

# Parts are compared at these levels, which reach far enough into the tails to find rare pulses in one part only.
COMPARED_LEVELS = np.array([0.001, 0.005, 0.02, *np.linspace(0.05, 0.95, 19), 0.98, 0.995, 0.999])
# Equal parts differ by more than this at some level about once in a thousand, which only costs a second solve.
STANDARD_ERRORS = 4.0
# Past this many samples a sketch's own error, up to 5e-4, would tell equal parts apart.
MOST_COUNT = 1e6


@dataclass(frozen=True, eq=False)
class Mixture(Distribution):
    """The distribution of a value that is as likely to be a sample's real part as its imaginary part."""

    parts: tuple[Distribution, Distribution] = field(kw_only=True)

    @cached_property
    def parts_are_alike(self) -> bool:
        """Whether the parts' shares differ by no more than chance explains.

        Correlation along the stream is not allowed for. It can only make equal parts seem unlike, which is harmless.
        """
        values = self.quantiles(COMPARED_LEVELS)
        real, imaginary = (part.cdf(values) for part in self.parts)
        share = (real + imaginary) / 2
        count = useful_count(self.parts[0], MOST_COUNT)
        variance = 2 * (share * (1 - share) + 1 / count) / count
        return bool((np.abs(real - imaginary) <= STANDARD_ERRORS * np.sqrt(variance)).all())

    @cached_property
    def pruned(self) -> Distribution:
        """The mixture with no more knots than one sketch keeps, since a solve takes longer with each."""
        capacity = max(LEAST_CAPACITY, *(len(part.knots) for part in self.parts))
        if len(self.knots) <= capacity:
            return self
        knots = self.knots.copy()
        masses = np.diff(self.ranks, prepend=0) * useful_count(self, MOST_COUNT)  # In samples, as in a sketch.
        size = prune(knots, masses, capacity)
        ranks, _ = shares_of(masses[: 2 * size])
        return Distribution(knots[:size], ranks[::2], ranks[1::2], self.count, self.covariance)


def mixture_of(real: Distribution, imaginary: Distribution) -> Mixture:
    knots, ranks = _mix(real.knots, real.ranks, imaginary.knots, imaginary.ranks)
    count = real.count + imaginary.count
    return Mixture(knots, ranks[::2], ranks[1::2], count, _covariance(real, imaginary), parts=(real, imaginary))


def _covariance(real: Distribution, imaginary: Distribution) -> Floats | None:
    """Averaging two parts halves the variance of sampling, but not that of a slow change in level, which they share."""
    if real.covariance is None or imaginary.covariance is None:
        return None
    of_one_part = (real.covariance + imaginary.covariance) / 2
    of_sampling = float(PROBE_LEVELS @ (1 - PROBE_LEVELS)) / real.count
    sampling_share = of_sampling / max(float(of_one_part.trace()), of_sampling)
    return of_one_part * (1 - sampling_share / 2)


@kernel()
def _mix(knots: Floats, ranks: Floats, other_knots: Floats, other_ranks: Floats) -> tuple[Floats, Floats]:
    """The knots of both distributions, and the mean of their ranks there."""
    mixed_knots = np.empty(len(knots) + len(other_knots))
    mixed_ranks = np.empty(2 * len(mixed_knots))
    size = i = j = 0
    while i < len(knots) or j < len(other_knots):
        ours = knots[i] if i < len(knots) else np.inf
        theirs = other_knots[j] if j < len(other_knots) else np.inf
        value = min(ours, theirs)
        below, upto = _ranks_at(knots, ranks, i, value)
        other_below, other_upto = _ranks_at(other_knots, other_ranks, j, value)
        mixed_knots[size] = value
        mixed_ranks[2 * size] = (below + other_below) / 2
        mixed_ranks[2 * size + 1] = (upto + other_upto) / 2
        size += 1
        if ours == value:
            i += 1
        if theirs == value:
            j += 1
    return mixed_knots[:size], mixed_ranks[: 2 * size]


@kernel(inline=True)
def _ranks_at(knots: Floats, ranks: Floats, k: int, value: float) -> tuple[float, float]:
    """The shares under a value, and under or on it. Knot k is the first that is not under the value."""
    if k == len(knots):
        return 1.0, 1.0
    if knots[k] == value:
        return ranks[2 * k], ranks[2 * k + 1]
    if k == 0:
        return 0.0, 0.0
    rank = blend(ranks[2 * k - 1], fraction(knots[k - 1], value, knots[k]), ranks[2 * k])
    return rank, rank
