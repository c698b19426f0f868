"""The cells of least squared error (Lloyd 1982, Max 1960).

Lloyd's iteration alone stops at the nearest local optimum, and crawls where there are many cells. So it only polishes
the best cuts among a fine set of places.
"""

import math

import numpy as np

from equiquant.distribution import blend, fraction, without_voids
from equiquant.jit import kernel
from equiquant.scalar.codebooks.entropy import PLACES_PER_CELL, cells_at
from equiquant.scalar.codebooks.partition import best_cuts
from equiquant_api.arrays import Floats

ITERATIONS = 50


def distortion_cells(knots: Floats, ranks: Floats, count: float, levels: int) -> tuple[Floats, Floats, Floats]:
    """The values, probabilities and thresholds of a codebook. Values are their cells' means, with thresholds midway."""
    ranks = without_voids(knots, ranks)
    places, moments, price = _places(knots, ranks, levels)
    _, _, thresholds = cells_at(knots, ranks, places[best_cuts(places, moments, levels, price)], count)
    return _lloyd(knots, ranks, thresholds)


@kernel()
def _places(knots: Floats, ranks: Floats, levels: int) -> tuple[Floats, Floats, float]:
    """The ranks at which a cut may lie, the first moment under each, and a guess at the price of a cell."""
    middle = 0
    while ranks[2 * middle + 1] < 0.5:
        middle += 1
    reach = max(knots[-1] / 2 - knots[middle] / 2, knots[middle] / 2 - knots[0] / 2, 5e-324)
    x, need, needed, rough = np.empty(len(knots)), np.zeros(len(knots)), 0.0, 0.0
    for k in range(len(knots)):
        x[k] = (knots[k] / 2 - knots[middle] / 2) / reach
        if k:
            # The best cells are as dense as the cube root of the density (Panter and Dite 1951).
            need[k] = ((ranks[2 * k] - ranks[2 * k - 1]) * (x[k] - x[k - 1]) ** 2) ** (1 / 3)
            rough += ((ranks[2 * k + 1] - ranks[2 * k - 1]) * (x[k] - x[k - 1]) ** 2) ** (1 / 3)
            needed += need[k]

    size = len(ranks) + PLACES_PER_CELL * levels + 1
    places, moments, count = np.zeros(size), np.zeros(size), 1
    for i in range(1, len(ranks)):
        low, high = x[(i - 1) // 2], x[i // 2]
        steps = math.ceil(PLACES_PER_CELL * levels * need[i // 2] / needed) if i % 2 == 0 and need[i // 2] > 0 else 1
        for step in range(steps):
            places[count] = blend(ranks[i - 1], (step + 1) / steps, ranks[i])
            mass = places[count] - places[count - 1]
            moments[count] = moments[count - 1] + mass * blend(low, (step + 0.5) / steps, high)
            count += mass > 0 and count + 1 < size
    return places[:count], moments[:count], (rough / levels) ** 3 / 6


@kernel()
def _lloyd(knots: Floats, ranks: Floats, thresholds: Floats) -> tuple[Floats, Floats, Floats]:
    means, shares = _means(knots, ranks, thresholds)
    for _ in range(ITERATIONS):
        midway, moved = np.empty(len(thresholds)), False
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
    means, shares, cell = np.zeros(len(thresholds) + 1), np.zeros(len(thresholds) + 1), 0
    for i in range(1, len(ranks)):
        low, high = knots[(i - 1) // 2], knots[i // 2]  # A gap's ends, or a knot twice.
        start, rank = low, ranks[i - 1]
        while True:
            cut = cell < len(thresholds) and thresholds[cell] <= high and low < high
            end = thresholds[cell] if cut else high
            mass = (blend(ranks[i - 1], fraction(low, end, high), ranks[i]) if cut else ranks[i]) - rank
            if mass > 0:
                centre = blend(start, 0.5, end)
                means[cell] = blend(means[cell], mass / (shares[cell] + mass), centre) if shares[cell] else centre
                shares[cell] += mass
            if not cut:
                break
            start, rank, cell = end, rank + mass, cell + 1
    return means, shares
