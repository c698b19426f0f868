"""Voids: gaps between knots that are nearly empty."""

import numpy as np

from equiquant_api.arrays import Floats

# A void holds under this share, which is about a sketch's error, so that moving its mass spoils no rank.
VOID_SHARE = 1e-3
# And a neighbour is this many times denser, which is more than a smooth tail falls from one gap to the next.
VOID_CONTRAST = 300.0


def without_voids(knots: Floats, ranks: Floats) -> Floats:
    """The ranks, with the mass of each void moved onto its denser end.

    The gap between the data and an outlier, or between far modes, holds a few samples that lie close to one end.
    Spreading them evenly hardly moves a rank, but it would dominate every mean and squared error.
    """
    ranks = ranks.copy()
    below, upto = ranks[::2], ranks[1::2]
    starts, ends = upto[:-1], below[1:]  # Views of the ranks at each gap's two ends.
    shares = ends - starts
    with np.errstate(all="ignore"):
        widths = np.diff(knots)
        densities = np.r_[0, (upto[1:] - below[:-1]) / widths, 0]  # Of each gap with the knots at its ends.
        left, right = densities[:-2], densities[2:]
        is_void = (shares < VOID_SHARE) & (np.maximum(left, right) > VOID_CONTRAST * shares / widths)
    starts[is_void] = ends[is_void] = np.where(left >= right, ends, starts)[is_void]
    return ranks
