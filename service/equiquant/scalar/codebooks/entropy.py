"""The cells of highest entropy: equally likely, unless repeated values forbid it."""

import math

import numpy as np

from equiquant.distribution import blend, fraction
from equiquant.jit import kernel
from equiquant.scalar.codebooks.cells import SLACK, Cells, cells_at
from equiquant.scalar.codebooks.partition import NO_MOMENTS, PLACES_PER_CELL, best_cuts
from equiquant_api.arrays import Floats

# Cells that differ by one sample are as equal as they can be, so a cut may move by half of one, and by rounding.
HALF_A_SAMPLE = 0.501
# A cut in the very middle of a knot's mass goes above it each time, whatever the rounding.
JUST_UNDER_HALF = 0.4999
GUESS_ROUNDS = 3  # The result is only where a search starts.


def entropy_cells(knots: Floats, ranks: Floats, count: float, levels: int) -> Cells:
    cuts = np.empty(levels + 1)
    cuts[0], cuts[-1] = 0, 1
    longest_move = _space_evenly(ranks, cuts)
    if longest_move > max(SLACK / levels, HALF_A_SAMPLE / count):
        places = _places(ranks, levels)
        # Among equal cells of share p, one more adds about p to the entropy. So that is the price of a cell.
        cuts = places[best_cuts(places, NO_MOMENTS, levels, _light_cell(ranks, levels))]
        _even_out(ranks, cuts)
    return cells_at(knots, ranks, cuts, count)


@kernel()
def _space_evenly(ranks: Floats, cuts: Floats) -> float:
    """Space the inner cuts evenly, then move each off the mass of any knot.

    Returns the longest such move, or infinity if a cell is left empty.
    """
    cells = len(cuts) - 1
    longest = 0.0
    top = 1  # The index in `ranks` of the top of a knot's mass.
    for j in range(1, cells):
        level = blend(cuts[0], j / cells, cuts[cells])
        while top + 2 < len(ranks) and ranks[top] < level:
            top += 2
        below, upto = ranks[top - 1], ranks[top]
        if below < level:
            cuts[j] = below if fraction(below, level, upto) < JUST_UNDER_HALF else upto
        else:
            cuts[j] = level
        longest = max(longest, abs(cuts[j] - level)) if cuts[j - 1] < cuts[j] < cuts[cells] else np.inf
    return longest


@kernel()
def _light_cell(ranks: Floats, levels: int) -> float:
    """The share of each other cell, if every knot that is heavier than that gets a cell to itself."""
    share = 1 / levels
    for _ in range(GUESS_ROUNDS):
        rest = 1.0
        cells = levels
        for top in range(1, len(ranks), 2):
            on_knot = ranks[top] - ranks[top - 1]
            if on_knot > share:
                rest -= on_knot
                cells -= 1
        share = rest / max(cells, 1)
    return share


@kernel()
def _places(ranks: Floats, levels: int) -> Floats:
    """The ranks at which a cut may lie: on either side of each heavy knot, and at small steps between those."""
    grain = 0.0  # The size of a step.
    for i in range(2, len(ranks), 2):
        grain += (ranks[i] - ranks[i - 1]) / (PLACES_PER_CELL * levels)
    places = np.zeros(len(ranks) + PLACES_PER_CELL * levels + 1)
    count = 1
    for i in range(1, len(ranks)):  # An even i ends the gap below a knot, and the next one ends the mass on it.
        is_gap = i % 2 == 0
        top = i + 1 if is_gap else i
        is_heavy = ranks[top] - ranks[top - 1] >= grain / 2 or i + 1 == len(ranks)
        steps = max(math.ceil((ranks[i] - ranks[i - 1]) / grain), 1) if is_gap and grain > 0 else 1
        for step in range(1, steps + 1):
            places[count] = blend(ranks[i - 1], step / steps, ranks[i])
            least_distance = 0 if is_heavy and step == steps else grain / 2
            if places[count] - places[count - 1] > least_distance and count + 1 < len(places):
                count += 1
    places[count - 1] = 1
    return places[:count]


@kernel()
def _even_out(ranks: Floats, cuts: Floats) -> None:
    """Between cuts that a heavy knot holds in place, even spacing undoes the coarseness of the search."""
    start = 0
    top = 1
    for end in range(1, len(cuts)):
        while top + 2 < len(ranks) and ranks[top] < cuts[end]:
            top += 2
        touches_knot = cuts[end] == ranks[top] or cuts[end] == ranks[top - 1]
        on_knot = ranks[top] - ranks[top - 1] if touches_knot else 0.0
        is_held = end + 1 == len(cuts) or on_knot > (cuts[end] - cuts[end - 1]) / PLACES_PER_CELL
        if is_held:
            run = cuts[start : end + 1]
            even = run.copy()
            if end - start > 1 and _space_evenly(ranks, even) < np.inf and _entropy(even) > _entropy(run):
                for j in range(len(run)):
                    run[j] = even[j]
            start = end


@kernel()
def _entropy(cuts: Floats) -> float:
    entropy = 0.0
    for j in range(len(cuts) - 1):
        share = cuts[j + 1] - cuts[j]
        entropy -= share * math.log(share)
    return entropy
