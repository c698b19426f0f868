"""Decides which gaps of a sketch need new knots, when samples or another sketch are added to it."""

import math
from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.sketch.knots import fair_share
from equiquant_api.arrays import Floats

# A gap is split once it holds this many fair shares, so that its pieces get one each.
OVERFULL = 2.0
# No gap is split into less than this fraction of the total, which is under the sketch's error elsewhere.
FINEST = 3e-5

# A gap that is sparser than its neighbour is uneven inside, and may span a void. It is split once it falls short of
# that neighbour's density by this many fair shares,
SHORTFALL = 0.5
# unless it holds under this fraction of one, which is too little to misplace.
SPARSE_SHARE = 1 / 16
# A neighbour's count is taken this many standard deviations low, so that chance alone splits nothing.
CHANCE = 2.0
# Where the density changes within a gap, the pieces get this fraction of the usual mass, to find the edge.
FINER = 1 / 4


class Limits(NamedTuple):
    """What decides whether a gap is too full. All but the capacity are masses."""

    total: float
    """Of the sketch, with what is being added."""
    floor: float
    """No fair share is taken to be less."""
    burst: float
    """A gap that gains more at once holds something new, and is split finely."""
    capacity: int


@kernel()
def plan_splits(knots: Floats, masses: Floats, counted: Floats, limits: Limits) -> tuple[Floats, int]:
    """Compare a sketch's masses with those `counted` after an addition.

    Returns, for the gap below each knot, the mass to put between its new knots, or 0 if it needs none; and how many
    gaps need some.
    """
    total, floor, burst, capacity = limits
    size = len(knots)
    gaps, added, middles = np.empty(size), np.empty(size), np.empty(size)
    below = interpolated = 0.0
    for i in range(size):
        gaps[i] = counted[2 * i]
        added[i] = counted[2 * i] - masses[2 * i]
        middles[i] = below + gaps[i] / 2
        below += gaps[i] + counted[2 * i + 1]
        interpolated += masses[2 * i]
    is_exact = interpolated == 0 and size <= capacity  # Every distinct value is a knot until the sketch is full.

    # Both loops are about gap i + 1. They have no branch and no index that could be negative, so they are vectorised.
    densities = np.zeros(size + 1)
    for i in range(size - 1):
        densities[i + 1] = (gaps[i + 1] - CHANCE * math.sqrt(gaps[i + 1])) / (knots[i + 1] - knots[i])

    pieces = np.zeros(size)
    splits = 0
    for i in range(size - 1):
        gap, gain = gaps[i + 1], added[i + 1]
        share = fair_share(middles[i + 1], total, capacity)
        usual_piece = max(share, floor)
        as_dense_as_neighbour = max(densities[i], densities[i + 2]) * (knots[i + 1] - knots[i])
        sparse = (as_dense_as_neighbour > gap + max(SHORTFALL * share, floor)) & (gap > SPARSE_SHARE * share)
        sudden = gain > burst
        overfull = gap > OVERFULL * usual_piece
        split = (gain > 0) & (is_exact | sparse | sudden | overfull)
        piece = min(usual_piece, gain) if sudden else usual_piece
        pieces[i + 1] = piece * (FINER if sparse | sudden else 1.0) if split else 0.0
        splits += split
    return pieces, splits
