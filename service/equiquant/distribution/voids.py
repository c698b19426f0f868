"""Gaps between knots that are nearly empty."""

import numpy as np

from equiquant_api.arrays import Floats

# A gap is a void if it holds under this share, and a neighbour is this many times denser.
VOID_SHARE, VOID_CONTRAST = 1e-3, 300.0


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
