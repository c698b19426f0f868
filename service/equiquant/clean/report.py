"""The figures of a column's report."""

import math

import numpy as np

from equiquant.clean.bins import bin_edges
from equiquant.clean.convolution import expected_shares
from equiquant.clean.curves import distinct, edges_at, shares
from equiquant.distribution import Distribution
from equiquant.distribution.kernels import cdf_of
from equiquant.jit import kernel
from equiquant_api.arrays import Floats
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
    cell_ranks = distinct(np.array([0.0, 1.0]), clean.cdf(edges_at(clean, equal_shares)))
    points = math.ceil(POINTS / levels)
    within_cell = (np.arange(points) + 0.5) / points
    cell_shares = np.diff(cell_ranks)
    values = clean.quantiles(cell_ranks[:-1, None] + cell_shares[:, None] * within_cell)
    code_shares, equivocation = _codes_of_cells(values, cell_shares, noise.knots, noise.ranks, code_edges)
    return max(0.0, entropy_bits(code_shares) - equivocation)


@kernel()
def _codes_of_cells(
    values: Floats, cell_shares: Floats, noise_knots: Floats, noise_ranks: Floats, code_edges: Floats
) -> tuple[Floats, float]:
    """Each code's share, and the code's mean entropy given the clean cell. `values` has a row for each cell."""
    code_shares = np.zeros(len(code_edges) + 1)
    equivocation = 0.0
    reaches = np.empty(len(code_edges))
    for cell, cell_share in enumerate(cell_shares):
        under = np.zeros(len(code_edges) + 2)  # The chance under each edge, between the 0 and the 1 at the ends.
        under[-1] = 1
        for value in values[cell]:
            for edge in range(len(code_edges)):
                reaches[edge] = code_edges[edge] - value
            for edge, chance in enumerate(cdf_of(noise_knots, noise_ranks, reaches)):
                under[edge + 1] += chance / values.shape[1]
        for code in range(len(code_shares)):
            given_cell = under[code + 1] - under[code]
            if given_cell > 0:
                code_shares[code] += cell_share * given_cell
                equivocation -= cell_share * given_cell * math.log2(given_cell)
    return code_shares, equivocation
