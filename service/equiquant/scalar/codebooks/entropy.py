"""The cells of highest entropy: equally likely, unless repeated values forbid it."""

import math

import numpy as np

from equiquant.distribution import blend, fraction, quantiles_of
from equiquant.jit import kernel
from equiquant.scalar.codebooks.partition import best_cuts
from equiquant_api.arrays import Floats

# Moving a cut by this part of a cell costs about 1e-4 bits at most.
SLACK = 0.01
# Where ties call for a search, mass between knots offers it this many places for each cell.
PLACES_PER_CELL = 8
# A cut beside a knot keeps half a sample's spacing from it, but no less than with this many samples in the gap.
CROWD = 127.0
# A gap may hide evenly spaced values, and interpolation would land right on one, which float32 could round across.
NUDGE = 0.004


def entropy_cells(knots: Floats, ranks: Floats, count: float, levels: int) -> tuple[Floats, Floats, Floats]:
    """The values, probabilities and thresholds of a codebook."""
    cuts = np.empty(levels + 1)
    cuts[0], cuts[-1] = 0, 1
    # Cells that differ by one sample are as equal as they can be.
    if _spread(ranks, cuts) > max(SLACK / levels, 0.501 / count):
        cuts = _around_ties(ranks, levels)
    return cells_at(knots, ranks, cuts, count)


@kernel()
def _spread(ranks: Floats, cuts: Floats) -> float:
    """Space the inner cuts evenly in rank, then move each off the mass of any knot. Gives the longest such move."""
    cells, place, longest = len(cuts) - 1, 1, 0.0
    for j in range(1, cells):
        cuts[j] = level = blend(cuts[0], j / cells, cuts[cells])
        while place + 2 < len(ranks) and ranks[place] < level:
            place += 2
        if ranks[place - 1] < level:
            # The bias settles a draw the same way each time, whatever the rounding.
            cuts[j] = ranks[place - 1] if fraction(ranks[place - 1], level, ranks[place]) < 0.4999 else ranks[place]
        longest = max(longest, abs(cuts[j] - level)) if cuts[j - 1] < cuts[j] < cuts[cells] else np.inf
    return longest


def _around_ties(ranks: Floats, levels: int) -> Floats:
    places = _places(ranks, levels)
    cuts = places[best_cuts(places, places[:0], levels, _light_cell(ranks, levels))]
    _even_out(ranks, cuts)
    return cuts


@kernel()
def _light_cell(ranks: Floats, levels: int) -> float:
    """The share of each other cell, if every knot that is heavier than that gets a cell to itself."""
    share = 1 / levels
    for _ in range(3):
        light, cells = 1.0, levels
        for i in range(1, len(ranks), 2):
            if ranks[i] - ranks[i - 1] > share:
                light, cells = light - (ranks[i] - ranks[i - 1]), cells - 1
        share = light / max(cells, 1)
    return share


@kernel()
def _places(ranks: Floats, levels: int) -> Floats:
    """The ranks at which a cut may lie: on either side of each heavy knot, and at small steps between those."""
    grain = 0.0
    for i in range(2, len(ranks), 2):
        grain += (ranks[i] - ranks[i - 1]) / (PLACES_PER_CELL * levels)
    places, count = np.zeros(len(ranks) + PLACES_PER_CELL * levels + 1), 1
    for i in range(1, len(ranks)):
        on = i | 1
        heavy = ranks[on] - ranks[on - 1] >= grain / 2 or i + 1 == len(ranks)
        steps = max(math.ceil((ranks[i] - ranks[i - 1]) / grain), 1) if i < on and grain > 0 else 1
        for step in range(1, steps + 1):
            places[count] = blend(ranks[i - 1], step / steps, ranks[i])
            apart = places[count] - places[count - 1] > (0 if heavy and step == steps else grain / 2)
            count += apart and count + 1 < len(places)
    places[count - 1] = 1
    return places[:count]


@kernel()
def _even_out(ranks: Floats, cuts: Floats) -> None:
    """Between cuts that a heavy knot holds in place, even spacing undoes the coarseness of the search."""
    start, place = 0, 1
    for end in range(1, len(cuts)):
        while place + 2 < len(ranks) and ranks[place] < cuts[end]:
            place += 2
        beside = ranks[place] - ranks[place - 1] if cuts[end] == ranks[place] or cuts[end] == ranks[place - 1] else 0.0
        if end + 1 == len(cuts) or beside > (cuts[end] - cuts[end - 1]) / PLACES_PER_CELL:
            even = cuts[start : end + 1].copy()
            if end - start > 1 and _spread(ranks, even) < np.inf and _entropy(even) > _entropy(cuts[start : end + 1]):
                for j in range(len(even)):
                    cuts[start + j] = even[j]
            start = end


@kernel()
def _entropy(cuts: Floats) -> float:
    entropy = 0.0
    for j in range(len(cuts) - 1):
        entropy -= (cuts[j + 1] - cuts[j]) * math.log(cuts[j + 1] - cuts[j])
    return entropy


@kernel()
def cells_at(knots: Floats, ranks: Floats, cuts: Floats, count: float) -> tuple[Floats, Floats, Floats]:
    """The medians, shares and thresholds of the cells between these ranks, none of which falls within a knot's mass."""
    thresholds, below, cells, k = np.empty(len(cuts)), np.zeros(len(cuts)), 0, 1
    for j in range(1, len(cuts) - 1):
        while k + 1 < len(knots) and ranks[2 * k] < cuts[j]:
            k += 1
        low, high = ranks[2 * k - 1], ranks[2 * k]
        # In an empty gap, which is what lies between two repeated values, this puts the cut midway.
        part = 0.5
        if low < cuts[j] < high:
            part = fraction(low, cuts[j], high)
            part += NUDGE * part * (1 - part) * (count < np.inf)
        elif low < high:
            narrowest = min(cuts[j] - cuts[j - 1], cuts[j + 1] - cuts[j])
            margin = min(0.5 / (1 + min((high - low) * count, CROWD)), SLACK * narrowest / (high - low))
            part = margin if cuts[j] <= low else 1 - margin
        threshold = max(blend(knots[k - 1], part, knots[k]), np.nextafter(knots[k - 1], np.inf))
        rank = blend(low, fraction(knots[k - 1], threshold, knots[k]), high)
        # Floats can be too coarse to tell two cuts apart.
        if below[cells] < rank < 1 and (cells == 0 or threshold > thresholds[cells - 1]):
            thresholds[cells], below[cells + 1], cells = threshold, rank, cells + 1
    below[cells + 1] = 1

    shares, middles = np.empty(cells + 1), np.empty(cells + 1)
    for j in range(cells + 1):
        shares[j] = below[j + 1] - below[j]
        middles[j] = below[j] + shares[j] / 2
    medians = quantiles_of(knots, ranks, middles)
    for j in range(cells):
        if medians[j] >= thresholds[j]:
            medians[j] = np.nextafter(thresholds[j], -np.inf)
        medians[j + 1] = max(medians[j + 1], thresholds[j])
    return medians, shares, thresholds[:cells]
