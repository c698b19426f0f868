"""Counts a block of samples into a lattice.

Samples are counted against the knots as they stand. Those that would overfill a gap are held back, some of them become
knots, and they are counted again. So a block's own mass is never interpolated, and a settled lattice sorts nothing.
"""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.lattice import Lattice, fair_share, insert, total_of
from equiquant.scalar.search import search
from equiquant_protos.arrays import Array, Floats

# Weights are integers, whose sums are quick and exact. This is the weight of a block's newest sample.
UNIT = 1 << 40

OVERFULL = 2.0  # A gap is split once it holds this many shares,
FINEST = 3e-5  # but no share is less than this part of the total,
FEWEST = 2.0  # nor, if that is under an average share, less than this many samples.
# A gap this many times sparser than its neighbour may span a void, and is split at a small part of its share.
SPARSE, SPARSE_SHARE = 8.0, 1 / 16
ROUNDS = 12


@kernel()
def absorb(
    knots: Floats, masses: Floats, x: Floats, weights: Array, scale: float, mass: float, capacity: int, fading: bool
) -> Lattice:
    """Add finite samples, each of `scale` times its weight, and of this `mass` in all. The result may need pruning."""
    total = total_of(masses) + mass
    scouts = _scouts(knots, x, mass / total, capacity, fading)
    if len(scouts):
        knots, masses = insert(knots, masses, scouts)

    cells = np.empty(len(x), np.uint32)
    for attempt in range(ROUNDS + 1):
        search(knots, x, cells)
        tally = _count(knots, x, weights, cells)
        steps, crowded = _settle(knots, masses, tally, scale, total, capacity, attempt == ROUNDS)
        if not crowded:
            break
        x, weights, picks = _hold_back(x, weights, cells, steps)
        knots, masses = insert(knots, masses, _sorted(picks))
    return knots, masses


@kernel(inline=True)
def _ordered(bits: int) -> int:
    """Turns a float's bits into an integer of the same order, and back. Integer extremes vectorise; float ones do not."""
    return bits ^ ((bits >> 63) & (2**63 - 1))


@kernel()
def _scouts(knots: Floats, x: Floats, novelty: float, capacity: int, fading: bool) -> Floats:
    """Sorted samples to become knots at once: the extremes, and a selection of those outside the lattice."""
    bits = x.view(np.int64)
    least = greatest = _ordered(bits[0])
    for i in range(len(x)):
        least, greatest = min(least, _ordered(bits[i])), max(greatest, _ordered(bits[i]))
    low, high = np.int64(_ordered(least)).view(np.float64), np.int64(_ordered(greatest)).view(np.float64)
    first, last = (knots[0], knots[-1]) if len(knots) else (np.inf, -np.inf)
    outside = low < first or high > last
    # Under forgetting, these extremes become the lattice's once older ones have faded.
    if not outside and not fading:
        return x[:0]

    looks = min(len(x), int(capacity * math.sqrt(novelty))) if outside else 0
    scouts, found = np.empty(looks + 2), 2
    scouts[0], scouts[1] = low, high
    for look in range(looks):
        scouts[found] = value = x[int((look + 0.5) * (len(x) / looks))]
        found += (value < first) | (value > last)
    return _sorted(scouts[:found])


@kernel()
def _count(knots: Floats, x: Floats, weights: Array, cells: Array) -> Array:
    """Turn ranks among the knots into places in `masses`, and sum the weights in each place."""
    tally, one = np.zeros(2 * len(knots), np.int64), np.uint64(1)
    for i in range(len(x)):
        rank = np.uint64(cells[i])
        cells[i] = cell = rank + rank - np.uint64(knots[rank - one] >= x[i])
        tally[cell] += weights[i]
    return tally


@kernel()
def _settle(
    knots: Floats, masses: Floats, tally: Array, scale: float, total: float, capacity: int, force: bool
) -> tuple[Array, bool]:
    """Add the tally to the masses, but for gaps that it would overfill. For those, give the weight between new knots."""
    size, between = len(knots), 0.0
    for i in range(size):
        between += masses[2 * i]
    keep_all = between == 0 and size <= capacity  # Every distinct value is a knot until the lattice is full.
    floor = max(FINEST * total, min(FEWEST, total / capacity))

    steps, crowded, below = np.zeros(2 * size, np.int64), False, 0.0
    for i in range(size):
        added = scale * tally[2 * i]
        gap, on = masses[2 * i] + added, masses[2 * i + 1] + scale * tally[2 * i + 1]
        if added > 0 and not force:
            share = fair_share(below + gap / 2, total, capacity)
            sparse = gap > SPARSE_SHARE * share and _is_sparse(knots, masses, tally, scale, i, gap)
            if keep_all or sparse or gap > OVERFULL * max(share, floor):
                picks = min(math.ceil(added / max(share, floor)), capacity)
                steps[2 * i], crowded = max(tally[2 * i] // (picks + 3 * sparse), 1), True
        masses[2 * i + 1] = on
        if not steps[2 * i]:
            masses[2 * i] = gap
        below += gap + on
    return steps, crowded


@kernel(inline=True)
def _is_sparse(knots: Floats, masses: Floats, tally: Array, scale: float, i: int, gap: float) -> bool:
    left, right = max(i - 1, 1), min(i + 1, len(knots) - 1)
    width = (knots[i] - knots[i - 1]) / SPARSE
    on_left = masses[2 * left] * width > (gap + FEWEST) * (knots[left] - knots[left - 1])
    on_right = (masses[2 * right] + scale * tally[2 * right]) * width > (gap + FEWEST) * (
        knots[right] - knots[right - 1]
    )
    return on_left | on_right  # type: ignore[no-any-return]


@kernel()
def _hold_back(x: Floats, weights: Array, cells: Array, steps: Array) -> tuple[Floats, Array, Floats]:
    """The samples of overfull gaps, their weights, and one of them for each step of weight in a gap."""
    places, held = np.empty(len(x), np.uint32), 0
    for i in range(len(x)):
        places[np.uint64(held)] = i
        held += steps[cells[i]] > 0

    held_x, held_weights, picks, picked = np.empty(held), np.empty(held, np.int64), np.empty(held), 0
    seen = np.zeros(len(steps), np.int64)
    for j in range(held):
        i = places[j]
        cell, held_x[j], held_weights[j] = cells[i], x[i], weights[i]
        seen[cell] += weights[i]
        due = 2 * seen[cell] >= steps[cell]
        seen[cell] -= due * steps[cell]
        picks[np.uint64(picked)] = x[i]
        picked += due
    return held_x, held_weights, picks[:picked]


@kernel()
def _sorted(values: Floats) -> Floats:
    """A merge sort without branches. Numba's own sort mispredicts, and takes seconds to compile."""
    size, other, run = len(values), np.empty(len(values)), 1
    while run < size:
        for start in range(0, size, 2 * run):
            middle, end = min(start + run, size), min(start + 2 * run, size)
            a, b = start, middle
            while a < middle and b < end:
                left, right = values[np.uint64(a)], values[np.uint64(b)]
                other[np.uint64(a + b - middle)] = min(left, right)
                a, b = a + (left <= right), b + (left > right)
            for i in range(a, middle):
                other[i + b - middle] = values[i]
            for i in range(b, end):
                other[i] = values[i]
        values, other, run = other, values, 2 * run
    return values
