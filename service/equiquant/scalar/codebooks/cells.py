"""Turns cuts, which are ranks, into cells with thresholds and values."""

import numpy as np

from equiquant.distribution import blend, fraction, quantiles_of
from equiquant.jit import kernel
from equiquant_api.arrays import Floats

Cells = tuple[Floats, Floats, Floats]
"""The values, probabilities and thresholds of a codebook."""

# Moving a cut by this fraction of a cell costs about 1e-4 bits at most.
SLACK = 0.01
# A cut beside a knot keeps half a sample's spacing from it, but no less than with this many samples in the gap.
CROWD = 127.0
# A gap may hide evenly spaced values, and interpolation would land right on one, which float32 could round across.
NUDGE = 0.004


@kernel()
def cells_at(knots: Floats, ranks: Floats, cuts: Floats, count: float) -> Cells:
    """The cells between these cuts, none of which falls within a knot's mass. Each cell's value is its median."""
    thresholds = np.empty(len(cuts))
    below = np.zeros(len(cuts))  # The share under each cell.
    found = 0
    k = 1
    for j in range(1, len(cuts) - 1):
        while k + 1 < len(knots) and ranks[2 * k] < cuts[j]:
            k += 1
        low, high = ranks[2 * k - 1], ranks[2 * k]  # At the ends of the gap below knot k.
        narrowest = min(cuts[j] - cuts[j - 1], cuts[j + 1] - cuts[j])
        along = _along_gap(low, cuts[j], high, narrowest, count)
        threshold = max(blend(knots[k - 1], along, knots[k]), np.nextafter(knots[k - 1], np.inf))
        rank = blend(low, fraction(knots[k - 1], threshold, knots[k]), high)
        # Floats can be too coarse to tell two cuts apart.
        if below[found] < rank < 1 and (found == 0 or threshold > thresholds[found - 1]):
            thresholds[found] = threshold
            found += 1
            below[found] = rank
    below[found + 1] = 1

    shares, middles = np.empty(found + 1), np.empty(found + 1)
    for j in range(found + 1):
        shares[j] = below[j + 1] - below[j]
        middles[j] = below[j] + shares[j] / 2
    medians = quantiles_of(knots, ranks, middles)
    for j in range(found):  # Rounding must not take a value out of its cell.
        if medians[j] >= thresholds[j]:
            medians[j] = np.nextafter(thresholds[j], -np.inf)
        medians[j + 1] = max(medians[j + 1], thresholds[j])
    return medians, shares, thresholds[:found]


@kernel(inline=True)
def _along_gap(low: float, cut: float, high: float, narrowest: float, count: float) -> float:
    """How far along a gap, whose ends have the ranks `low` and `high`, the threshold of a cut lies.

    `narrowest` is the lesser share of the cells beside the cut.
    """
    if low < cut < high:
        along = fraction(low, cut, high)
        return along + NUDGE * along * (1 - along) if count < np.inf else along
    if low < high:
        margin = min(0.5 / (1 + min((high - low) * count, CROWD)), SLACK * narrowest / (high - low))
        return margin if cut <= low else 1 - margin
    return 0.5  # An empty gap, which is what lies between two repeated values.
