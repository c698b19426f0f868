"""The figures of a column's report."""

import math

import numpy as np

from equiquant.clean.bins import bin_edges
from equiquant.clean.convolution import landing, weigh
from equiquant.clean.curves import cuts, moments, shares, to_curve
from equiquant.distribution import Distribution
from equiquant_api.codebooks import entropy_bits

FIT_BINS = 32
# The clean distribution is cut into about this many slices, and a block of cells is held in memory at a time.
SLICES, BLOCK = 1024, 256


def snr_db(noise: Distribution, clean: Distribution) -> float | None:
    signal_level, noise_level = moments(clean)[1], moments(noise)[1]
    return 20 * (math.log10(signal_level) - math.log10(noise_level)) if signal_level and noise_level else None


def overlap(observed: Distribution, noise: Distribution, clean: Distribution) -> float:
    """One less half the L1 distance between the observed bins and those that clean plus noise would fill."""
    edges, (values, ranks) = bin_edges(observed, FIT_BINS), to_curve(clean)
    expected = weigh(landing(values, noise, edges), np.diff(ranks))
    return float(np.minimum(expected, shares(observed, edges)).sum().clip(0, 1))


def mutual_information(observed: Distribution, noise: Distribution, clean: Distribution, levels: int) -> float:
    """Linsker's measure, in bits: the entropy of a noisy sample's code, less its mean entropy given the clean cell."""
    edges, slices = cuts(observed, np.arange(1, levels) / levels), math.ceil(SLICES / levels)
    values = clean.quantiles(np.linspace(0, 1, levels * slices + 1))
    codes, equivocation = np.zeros(len(edges) + 1), 0.0
    for first in range(0, levels, BLOCK):
        chances = landing(values[first * slices : (first + BLOCK) * slices + 1], noise, edges)
        given_cell = chances.reshape(len(codes), -1, slices).mean(axis=2)
        codes += given_cell.sum(axis=1) / levels
        equivocation += entropy_bits(given_cell) / levels
    return max(0.0, entropy_bits(codes) - equivocation)
