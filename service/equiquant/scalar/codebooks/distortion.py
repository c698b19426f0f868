"""The cells of least squared error (Lloyd 1982, Max 1960).

Lloyd's iteration alone stops at the nearest local optimum, and crawls where there are many cells. So it only polishes
the best cuts among a fine set of places.
"""

import math

import numpy as np

from equiquant.distribution import blend, fraction, without_voids
from equiquant.jit import kernel
from equiquant.scalar.codebooks.cells import Cells, cells_at
from equiquant.scalar.codebooks.partition import PLACES_PER_CELL, best_cuts
from equiquant_api.arrays import Floats

ITERATIONS = 50  # The cuts start within a fraction of a cell of their best, so more would gain next to nothing.
SMALLEST_FLOAT = math.ulp(0.0)


def distortion_cells(knots: Floats, ranks: Floats, count: float, levels: int) -> Cells:
    """Values are their cells' means, and thresholds lie midway between them."""
    ranks = without_voids(knots, ranks)
    places, moments, price = _places(_normalised(knots, ranks), ranks, levels)
    cuts = places[best_cuts(places, moments, levels, price)]
    _, _, thresholds = cells_at(knots, ranks, cuts, count)
    return _lloyd(knots, ranks, thresholds)


@kernel()
def _normalised(knots: Floats, ranks: Floats) -> Floats:
    """The knots about their median, within -1 to 1, so that no square overflows. Halving guards the differences."""
    middle = 0
    while ranks[2 * middle + 1] < 0.5:
        middle += 1
    origin = knots[middle] / 2
    reach = max(knots[-1] / 2 - origin, origin - knots[0] / 2, SMALLEST_FLOAT)
    x = np.empty(len(knots))
    for k in range(len(knots)):
        x[k] = (knots[k] / 2 - origin) / reach
    return x


@kernel()
def _places(x: Floats, ranks: Floats, levels: int) -> tuple[Floats, Floats, float]:
    """The ranks at which a cut may lie, the first moment under each, and a guess at the price of a cell.

    The best N cells are as dense as the cube root of the density. With A the integral of that root, their error is
    A^3 / (12 N^2) (Panter and Dite 1951), so one more cell is worth (A / N)^3 / 6.
    """
    roots = np.zeros(len(x))  # The integral over the gap below each knot.
    in_gaps = with_knots = 0.0
    for k in range(1, len(x)):
        squared_width = (x[k] - x[k - 1]) ** 2
        roots[k] = ((ranks[2 * k] - ranks[2 * k - 1]) * squared_width) ** (1 / 3)
        in_gaps += roots[k]
        with_knots += ((ranks[2 * k + 1] - ranks[2 * k - 1]) * squared_width) ** (1 / 3)

    room = len(ranks) + PLACES_PER_CELL * levels + 1
    places, moments = np.zeros(room), np.zeros(room)
    count = 1
    for i in range(1, len(ranks)):
        low, high = x[(i - 1) // 2], x[i // 2]  # A gap's ends, or a knot twice.
        is_filled_gap = i % 2 == 0 and roots[i // 2] > 0
        steps = math.ceil(PLACES_PER_CELL * levels * roots[i // 2] / in_gaps) if is_filled_gap else 1
        for step in range(steps):
            places[count] = blend(ranks[i - 1], (step + 1) / steps, ranks[i])
            mass = places[count] - places[count - 1]
            moments[count] = moments[count - 1] + mass * blend(low, (step + 0.5) / steps, high)
            if mass > 0 and count + 1 < room:
                count += 1
    return places[:count], moments[:count], (with_knots / levels) ** 3 / 6


@kernel()
def _lloyd(knots: Floats, ranks: Floats, thresholds: Floats) -> Cells:
    """Move the thresholds midway between the cells' means, until they stay or a cell would be left empty."""
    means, shares = _means(knots, ranks, thresholds)
    for _ in range(ITERATIONS):
        midway = np.empty(len(thresholds))
        moved = False
        for j in range(len(midway)):
            midway[j] = max(blend(means[j], 0.5, means[j + 1]), np.nextafter(means[j], np.inf))
            moved |= midway[j] != thresholds[j]
        if not moved:
            break
        new_means, new_shares = _means(knots, ranks, midway)
        for share in new_shares:
            if share <= 0:
                return means, shares, thresholds
        means, shares, thresholds = new_means, new_shares, midway
    return means, shares, thresholds


@kernel()
def _means(knots: Floats, ranks: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
    """Each cell's mean and share. A running mean cannot overflow, and is exact for a cell of one value."""
    means, shares = np.zeros(len(thresholds) + 1), np.zeros(len(thresholds) + 1)
    cell = 0
    for i in range(1, len(ranks)):
        low, high = knots[(i - 1) // 2], knots[i // 2]  # A gap's ends, or a knot twice.
        start = low
        start_rank = ranks[i - 1]
        while True:  # Over the pieces into which thresholds cut the gap.
            is_cut = cell < len(thresholds) and thresholds[cell] <= high and low < high
            end = thresholds[cell] if is_cut else high
            end_rank = blend(ranks[i - 1], fraction(low, end, high), ranks[i]) if is_cut else ranks[i]
            mass = end_rank - start_rank
            if mass > 0:
                centre = blend(start, 0.5, end)
                means[cell] = blend(means[cell], mass / (shares[cell] + mass), centre) if shares[cell] else centre
                shares[cell] += mass
            if not is_cut:
                break
            start = end
            start_rank += mass
            cell += 1
    return means, shares
