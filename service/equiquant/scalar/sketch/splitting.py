"""Decides which gaps of a sketch need new knots, when samples or another sketch are added to it."""

from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.sketch.knots import fair_share, rough_root
from equiquant.simd.inlining import inlined
from equiquant.simd.windows import SUM_WIDTH, accumulate, unzip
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
    # One allocation holds all the lists, with room for the whole of a last window.
    lists = np.empty((5, size + SUM_WIDTH))
    gaps, upto, old_gaps, densities, pieces = lists[0], lists[1], lists[2], lists[3], lists[4]
    _unzip_masses(masses, old_gaps, upto)
    _unzip_masses(counted, gaps, upto)
    is_exact = size <= capacity  # Every distinct value is a knot until the sketch is full.
    for i in range(size):
        upto[i] += gaps[i]
        is_exact &= old_gaps[i] == 0
    carried = 0.0
    for start in range(0, size, SUM_WIDTH):
        carried = accumulate(upto, start, carried)

    # Both loops are about gap i + 1. They have no branch and no index that could be negative, so they are vectorised.
    densities[0] = densities[size] = 0
    for i in range(size - 1):
        gap = gaps[i + 1]
        densities[i + 1] = (gap - CHANCE * rough_root(gap)) / (knots[i + 1] - knots[i])

    pieces[0] = 0
    splits = 0
    for i in range(size - 1):
        gap = gaps[i + 1]
        gain = gap - old_gaps[i + 1]
        share = fair_share(upto[i] + gap / 2, total, capacity)
        usual_piece = max(share, floor)
        as_dense_as_neighbour = max(densities[i], densities[i + 2]) * (knots[i + 1] - knots[i])
        sparse = (as_dense_as_neighbour > gap + max(SHORTFALL * share, floor)) & (gap > SPARSE_SHARE * share)
        sudden = gain > burst
        overfull = gap > OVERFULL * usual_piece
        split = (gain > 0) & (is_exact | sparse | sudden | overfull)
        piece = min(usual_piece, gain) if sudden else usual_piece
        pieces[i + 1] = piece * (FINER if sparse | sudden else 1.0) if split else 0.0
        splits += split
    return pieces[:size], splits


@inlined
def _unzip_masses(masses: Floats, gaps: Floats, on_knots: Floats) -> None:
    """The room in `on_knots` that is left over gets 0."""
    size = len(masses) // 2
    in_windows = size - size % SUM_WIDTH
    for start in range(0, in_windows, SUM_WIDTH):
        unzip(masses, gaps, on_knots, start)
    for i in range(in_windows, in_windows + SUM_WIDTH):
        gaps[i] = masses[2 * i] if i < size else 0.0
        on_knots[i] = masses[2 * i + 1] if i < size else 0.0
