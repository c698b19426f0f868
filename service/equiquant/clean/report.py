"""The figures of a column's report."""

import math

import numpy as np

from equiquant.clean.bins import bin_edges
from equiquant.clean.convolution import expected_shares
from equiquant.clean.curves import edges_at, shares
from equiquant.distribution import Distribution
from equiquant_api.codebooks import entropy_bits

# In this many bins, sampling alone lowers the overlap by 2 to 3 over the root of the count.
OVERLAP_BINS = 32
# In the mutual information, about this many equally likely points stand for the clean distribution.
POINTS = 1024


def snr_db(signal_level: float, noise_level: float) -> float | None:
    """The ratio of two standard deviations, in decibels; None if either is 0."""
    if not (signal_level and noise_level):
        return None
    return 20 * (math.log10(signal_level) - math.log10(noise_level))  # The ratio could overflow.


def overlap(observed: Distribution, noise: Distribution, clean: Distribution) -> float:
    """One less half the L1 distance between the observed bins and those that clean plus noise would fill."""
    edges = bin_edges(observed, OVERLAP_BINS)
    in_common = np.minimum(expected_shares(clean, noise, edges), shares(observed, edges))
    return float(in_common.sum().clip(0, 1))


def mutual_information(observed: Distribution, noise: Distribution, clean: Distribution, levels: int) -> float:
    """Linsker's measure, in bits: the entropy of a noisy sample's code, less its mean entropy given the clean cell."""
    equal_shares = np.arange(1, levels) / levels
    code_edges = edges_at(observed, equal_shares)
    cell_ranks = np.unique(np.r_[0, clean.cdf(edges_at(clean, equal_shares)), 1])
    points = math.ceil(POINTS / levels)
    within_cell = (np.arange(points) + 0.5) / points

    code_shares = np.zeros(len(code_edges) + 1)
    equivocation = 0.0
    for start, share in zip(cell_ranks[:-1], np.diff(cell_ranks), strict=True):
        values = clean.quantiles(start + share * within_cell)
        under_edges = noise.cdf(code_edges[:, None] - values).mean(axis=1)
        given_cell = np.diff(under_edges, prepend=0, append=1)
        code_shares += share * given_cell
        equivocation += share * entropy_bits(given_cell)
    return max(0.0, entropy_bits(code_shares) - equivocation)
