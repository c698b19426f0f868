"""The best way to cut a line into a given number of cells, exactly, among given places.

Entropy and explained variance both meet the quadrangle inequality. So with a price on each cell, one sweep finds the
best cuts, and the search is for the price at which they are as many as wanted (Aggarwal, Schieber and Tokuyama 1994).

`places` are ranks that increase strictly from 0 to 1, and cuts are indices into them, with both ends. With `moments`,
the first moment under each place, the best cuts have the least squared error; with `NO_MOMENTS`, the highest entropy.
"""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant_api.arrays import Array, Floats

NO_MOMENTS = np.empty(0)
# Mass between knots offers the search this many places for each cell. Each objective polishes the result.
PLACES_PER_CELL = 8
# Prices are guessed until there has been one too high and one too low, but at most this often.
GUESSES = 8
# Each guess overshoots, by this factor in the exponent and by 1 more each time, so as to land on the other side.
OVERSHOOT = 1.25
ATTEMPTS = 100  # Each narrows the search, so this only guards against rounding.


@kernel()
def best_cuts(places: Floats, moments: Floats, cells: int, price: float) -> Array:
    """The cuts of the best `cells` cells, or all places if they make no more. `price` is a first guess."""
    many = np.arange(len(places))  # The best cuts known that make too many cells,
    few = np.zeros(2, np.int64)  # and too few.
    few[1] = len(places) - 1
    if len(many) <= cells + 1:
        return many
    power = 3 if len(moments) else 1  # The worth of one more cell falls as this power of their number.
    for attempt in range(ATTEMPTS):
        guessing = attempt < GUESSES and (len(few) == 2 or len(many) == len(places))
        if not guessing:  # The price at which the two are equally good.
            price = (_worth(places, moments, many) - _worth(places, moments, few)) / (len(many) - len(few))
        cuts = _sweep(places, moments, price)
        found = len(cuts) - 1
        if found == cells:
            return cuts
        if len(few) < len(cuts) < len(many):
            if found < cells:
                few = cuts
            else:
                many = cuts
        elif not guessing:
            break
        price *= (found / cells) ** (power * (OVERSHOOT + attempt))
    return _splice(few, many, cells)


@kernel()
def _splice(few: Array, many: Array, cells: int) -> Array:
    """Where no price gives the number wanted, the head of `few` and the tail of `many` are as good if they cross."""
    surplus = len(many) - 1 - cells
    spliced = np.zeros(cells + 1, np.int64)
    crossed = False
    for i in range(1, cells + 1):
        crossed = crossed or many[i + surplus] <= few[i]
        spliced[i] = many[i + surplus] if crossed else few[i]
    return spliced


@kernel(inline=True)
def _gain(places: Floats, moments: Floats, start: int, end: int) -> float:
    """What the cell between two places adds to the objective: its share times its squared mean, or its entropy."""
    share: float = places[np.uint64(end)] - places[np.uint64(start)]
    if len(moments):
        moment: float = moments[np.uint64(end)] - moments[np.uint64(start)]
        return moment**2 / share
    return -share * math.log(share)


@kernel()
def _worth(places: Floats, moments: Floats, cuts: Array) -> float:
    worth = 0.0
    for i in range(len(cuts) - 1):
        worth += _gain(places, moments, cuts[i], cuts[i + 1])
    return worth


@kernel()
def _sweep(places: Floats, moments: Floats, price: float) -> Array:
    """The best cuts at this price. Once a later place beats an earlier one as a cell's start, it does so for good."""
    size = len(places)
    best = np.zeros(size)  # The greatest worth, less prices, of cells that end at each place,
    previous = np.zeros(size, np.int64)  # and where the last of those cells starts.
    starts = np.zeros(size, np.int64)  # A queue of the starts that may yet be best,
    since = np.zeros(size, np.int64)  # and the end from which each is.
    head = tail = 0
    for end in range(1, size):
        while head < tail and since[head + 1] <= end:
            head += 1
        previous[end] = starts[head]
        best[end] = best[starts[head]] + _gain(places, moments, starts[head], end) - price

        # This place joins the queue, and displaces each start that it beats from the outset.
        while tail >= head:
            rival = starts[tail]
            earliest = max(since[tail], end + 1)
            lead = best[end] - best[rival]
            # Gallop, then bisect, for the first end at which a cell from here beats one from the rival.
            low, high = earliest, size
            stride = 1
            while low < high:
                probe = min(low + stride - 1, (low + high) // 2)
                if lead + _gain(places, moments, end, probe) > _gain(places, moments, rival, probe):
                    high = probe
                else:
                    low = probe + 1
                    stride *= 2
            if low > earliest or low == size:
                break
            tail -= 1
        if low < size:
            tail += 1
            starts[tail] = end
            since[tail] = low
    return _trace_back(previous)


@kernel()
def _trace_back(previous: Array) -> Array:
    """The cuts from the first place to the last, given the start of the cell that ends at each place."""
    cuts = np.empty(len(previous), np.int64)
    first = len(previous) - 1
    cuts[first] = len(previous) - 1
    while cuts[first]:
        cuts[first - 1] = previous[cuts[first]]
        first -= 1
    return cuts[first:]
