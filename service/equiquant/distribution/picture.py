"""Splits a distribution into spikes and a smooth curve.

A curve cannot show a repeated value: it would spread the value's share over its neighbourhood, where the data has
nothing. But every value of a 16-bit recording repeats too, and there a curve is the right picture. So a spike is a
repeated value that is heavy, or that stands out from its neighbours, or that is one of only a few values.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from equiquant.distribution.kernels import cdf_of, quantiles_of
from equiquant_api.arrays import Array, Floats
from equiquant_api.codebooks import entropy_bits
from equiquant_api.distribution import Distribution, Picture, Spikes

# A lone sample's share is 1 / count, or up to 2 / count where older ones have faded.
REPEATED_SAMPLES = 2.5
# A Gaussian that is rounded to an eighth of its standard deviation has this share on its middle value,
HEAVY_SHARE = 0.05
# and about this entropy. Coarser data looks like a comb, and finer data like a curve.
FEW_VALUES_BITS = 5.1
# A value stands out if it has this many times the median share of the knots around it,
CONTRAST = 8.0
NEIGHBOURS_A_SIDE = 4
# and at least this share, under which it hardly bends a curve.
VISIBLE_SHARE = 0.002

# The bias of a smooth density falls, and its variance grows, so that the best number of bins goes as count^(1/5).
BINS_FACTOR = 3.5
FEWEST_BINS, MOST_BINS = 2, 128
SAMPLES_PER_BIN = 4
# The cubic is fitted to bins that are at most this much wider or narrower than the median, so that its coefficients
# neither overflow nor cancel. Each bin keeps its mass whatever its width.
WIDEST_RATIO = 1e6


def picture_of(distribution: Distribution) -> Picture:
    on_knots = distribution.upto - distribution.below
    is_spike = _find_spikes(on_knots, distribution.count)
    spikes = Spikes(distribution.knots[is_spike], on_knots[is_spike])

    masses = np.diff(distribution.ranks, prepend=0)  # In the gap below each knot, and on it.
    masses[1::2][is_spike] = 0
    filled = np.flatnonzero(masses)
    if not len(filled):
        return Picture(spikes, np.empty(0), np.empty((3, 0)))
    first, last = (filled[0] - 1) // 2, filled[-1] // 2
    if first == last:  # All that is left lies on one value, and a curve needs a width.
        is_spike[first] = True
        return Picture(Spikes(distribution.knots[is_spike], on_knots[is_spike]), np.empty(0), np.empty((3, 0)))

    sums = masses[2 * first : 2 * last + 2].cumsum()
    rest = sums[-1]
    edges, shares = _bins(distribution.knots[first : last + 1], sums / rest, distribution.count * rest)
    return Picture(spikes, edges, rest * _parabolas(edges, shares))


def _find_spikes(on_knots: Floats, count: float) -> Array:
    """Which knots are spikes, given the share on each."""
    repeated = on_knots > REPEATED_SAMPLES / count
    no_mass_between = math.isclose(on_knots.sum(), 1)
    if no_mass_between and on_knots[repeated].sum() > 0.5 and entropy_bits(on_knots) <= FEW_VALUES_BITS:
        return on_knots > 0
    neighbourhoods = sliding_window_view(np.pad(on_knots, NEIGHBOURS_A_SIDE, "reflect"), 2 * NEIGHBOURS_A_SIDE + 1)
    stands_out = on_knots >= np.maximum(CONTRAST * np.median(neighbourhoods, axis=1), VISIBLE_SHARE)
    return repeated & (stands_out | (on_knots >= HEAVY_SHARE))


def _bins(knots: Floats, ranks: Floats, count: float) -> tuple[Floats, Floats]:
    """The edges of bins that get finer towards the tails, and the share under each edge."""
    wanted = min(BINS_FACTOR * count**0.2, count / SAMPLES_PER_BIN, MOST_BINS)
    bins = max(round(wanted), FEWEST_BINS)
    levels = (1 - np.cos(np.linspace(0, np.pi, bins + 1))) / 2
    edges = np.unique(quantiles_of(knots, ranks, levels))
    # Mass that lies exactly on an edge is shared between its two sides.
    shares = (cdf_of(knots, ranks, edges) + cdf_of(knots, ranks, np.nextafter(edges, knots[0]))) / 2
    shares[0], shares[-1] = 0, 1
    return edges, shares


def _parabolas(edges: Floats, shares: Floats) -> Floats:
    """The slope of the monotone cubic through these shares (Fritsch and Butland 1984), as `Picture.parabolas`."""
    from scipy.interpolate import PchipInterpolator  # It is slow to import, and most programs draw no density.

    with np.errstate(over="ignore"):
        widths = np.diff(edges).clip(max=np.finfo(float).max / 2)
        widths = (widths / np.median(widths)).clip(1 / WIDEST_RATIO, WIDEST_RATIO)
    places = np.r_[0, widths.cumsum()]
    slope = PchipInterpolator(places, shares).derivative()
    return np.asarray(slope.c * np.diff(places) ** [[3], [2], [1]])
