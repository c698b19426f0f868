"""Rare, far values, such as one pulse in 10,000 samples.

A fit sees only the share of each bin, and its outermost bins are open, so it cannot tell where in them a sample lies.
But samples that the common clean values and the noise cannot explain need no deconvolution: each is a clean value, give
or take the noise. So from where they begin, the observed tail takes the place of the fitted one.
"""

import numpy as np

from equiquant.clean.channels import Channels
from equiquant.clean.convolution import expected_shares
from equiquant.clean.curves import clipped, from_curve, median, to_curve
from equiquant.clean.sampling import useful_count
from equiquant.distribution import Distribution
from equiquant_api.arrays import Floats

# Of two equally long runs of one noise, the first holds the k greatest samples with a chance of 2^-k.
FEWEST_SAMPLES = 8
# A fitted tail is kept unless its share is off somewhere by this many standard errors, which chance seldom reaches.
MISS_ERRORS = 3.5
# Otherwise the observed tail takes over where it holds this many times what the common values and the noise give.
EXCESS = 10.0
# No tail of more than this share is replaced, though an outermost bin may hold a common repeated value.
RARE = 0.01


def with_rare_values(clean: Distribution, channels: Channels, open_shares: tuple[float, float]) -> Distribution:
    """Mend both tails of a fit, whose lowest and highest bins held `open_shares` of the samples."""
    lowest, highest = open_shares
    clean = _with_upper_tail(clean, channels.observed, channels.noise, highest)
    mirrored = _mirrored(clean)
    mended = _with_upper_tail(mirrored, _mirrored(channels.observed), _mirrored(channels.noise), lowest)
    return clean if mended is mirrored else _mirrored(mended)


def _with_upper_tail(
    clean: Distribution, observed: Distribution, noise: Distribution, open_share: float
) -> Distribution:
    open_share = min(open_share, RARE)
    tails = 1 - observed.below  # The share on or over each knot.
    fewest = FEWEST_SAMPLES / min(observed.count, noise.count)
    candidates = np.flatnonzero((tails >= fewest) & (tails <= open_share))
    if not len(candidates):
        return clean

    edges = np.nextafter(observed.knots[candidates], -np.inf)
    fitted = _expected_tails(clean, noise, edges)
    errors = np.sqrt(np.maximum(fitted, tails[candidates]) / useful_count(observed))
    if (np.abs(fitted - tails[candidates]) <= MISS_ERRORS * errors).all():
        return clean

    # The fit may have bent its own tail towards the rare values, so twice the open bin's share is not trusted.
    common = clipped(clean, (-np.inf, float(clean.quantiles(1 - 2 * open_share))))
    unexplained = candidates[tails[candidates] > EXCESS * _expected_tails(common, noise, edges)]
    if not len(unexplained):
        return clean
    return _spliced(clean, observed, noise, int(unexplained[0]))


def _expected_tails(clean: Distribution, noise: Distribution, edges: Floats) -> Floats:
    """The share of clean plus noise that lies over each edge."""
    return np.asarray(1 - expected_shares(clean, noise, edges).cumsum()[:-1])


def _spliced(clean: Distribution, observed: Distribution, noise: Distribution, knot: int) -> Distribution:
    """The fit up to this observed knot's rank, and from there on the observed channel less the noise's median."""
    start = observed.below[knot]
    far_values, far_ranks = to_curve(observed)
    far = far_values >= observed.knots[knot]
    far_values = far_values[far] - median(noise)

    values, ranks = to_curve(clean)
    near = ranks < start
    near_values = np.minimum(np.r_[values[near], clean.quantiles(start)], far_values[0])
    return from_curve(np.r_[near_values, far_values], np.r_[ranks[near], start, far_ranks[far]])


def _mirrored(distribution: Distribution) -> Distribution:
    """The distribution of the negated value."""
    knots, below, upto = distribution.knots[::-1], distribution.below[::-1], distribution.upto[::-1]
    return Distribution(0 - knots, 1 - upto, 1 - below, distribution.count)
