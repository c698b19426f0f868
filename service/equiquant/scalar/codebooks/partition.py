"""The best way to cut a line into a given number of cells, exactly, among given places.

Entropy and explained variance both meet the quadrangle inequality. So with a price on each cell, one sweep finds the
best cuts, and the search is for the price at which they are as many as wanted (Aggarwal, Schieber and Tokuyama 1994).
"""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant_api.arrays import Array, Floats

GUESSES, ATTEMPTS = 8, 100


@kernel(inline=True)
def _gain(ranks: Floats, moments: Floats, a: int, b: int) -> float:
    share = ranks[np.uint64(b)] - ranks[np.uint64(a)]
    if len(moments):
        return (moments[np.uint64(b)] - moments[np.uint64(a)]) ** 2 / share  # type: ignore[no-any-return]
    return -share * math.log(share)  # type: ignore[no-any-return]


@kernel()
def best_cuts(ranks: Floats, moments: Floats, cells: int, price: float) -> Array:
    """The indices of the cuts, with both ends. `ranks` increase strictly, and `price` is a first guess.

    With `moments`, the first moment under each place, the cuts have the least squared error; with none, the highest
    entropy.
    """
    few, many = np.zeros(2, np.int64), np.arange(len(ranks))
    few[1] = len(ranks) - 1
    if len(many) <= cells + 1:
        return many
    for attempt in range(ATTEMPTS):
        guessing = attempt < GUESSES and (len(few) == 2 or len(many) == len(ranks))
        if not guessing:  # The price at which the two are equally good.
            price = (_worth(ranks, moments, many) - _worth(ranks, moments, few)) / (len(many) - len(few))
        cuts = _sweep(ranks, moments, price)
        if len(cuts) == cells + 1:
            return cuts
        if len(few) < len(cuts) < len(many):
            few, many = (cuts, many) if len(cuts) <= cells else (few, cuts)
        elif not guessing:
            break
        price *= ((len(cuts) - 1) / cells) ** ((3 if len(moments) else 1) * (1.25 + attempt))

    # No price gives the number wanted. The head of one and the tail of the other, joined where they cross, are as good.
    skip, joined, crossed = len(many) - 1 - cells, np.zeros(cells + 1, np.int64), False
    for i in range(1, cells + 1):
        crossed = crossed or many[i + skip] <= few[i]
        joined[i] = many[i + skip] if crossed else few[i]
    return joined


@kernel()
def _worth(ranks: Floats, moments: Floats, cuts: Array) -> float:
    worth = 0.0
    for i in range(len(cuts) - 1):
        worth += _gain(ranks, moments, cuts[i], cuts[i + 1])
    return worth


@kernel()
def _sweep(ranks: Floats, moments: Floats, price: float) -> Array:
    """The best cuts at this price. Once a later cut beats an earlier one as a cell's start, it does so for good."""
    size = len(ranks)
    best, previous = np.zeros(size), np.zeros(size, np.int64)
    starts, since = np.zeros(size, np.int64), np.zeros(size, np.int64)  # A queue of starts, and where each takes over.
    head = tail = 0
    for end in range(1, size):
        while head < tail and since[head + 1] <= end:
            head += 1
        previous[end] = starts[head]
        best[end] = best[starts[head]] + _gain(ranks, moments, starts[head], end) - price

        # Gallop, then bisect, for the first place at which a cell from `end` beats one from the queue's last start.
        while tail >= head:
            rival, earliest = starts[tail], max(since[tail], end + 1)
            lead, low, high, stride = best[end] - best[rival], earliest, size, 1
            while low < high:
                probe = min(low + stride - 1, (low + high) // 2)
                if lead + _gain(ranks, moments, end, probe) > _gain(ranks, moments, rival, probe):
                    high = probe
                else:
                    low, stride = probe + 1, 2 * stride
            if low > earliest or low == size:
                break
            tail -= 1
        if low < size:
            tail += 1
            starts[tail], since[tail] = end, low

    count, place = 1, size - 1
    while place:
        count, place = count + 1, previous[place]
    cuts, place = np.zeros(count, np.int64), size - 1
    for i in range(count - 1, 0, -1):
        cuts[i], place = place, previous[place]
    return cuts
