"""Counts a block of samples into a lattice.

Samples are counted against the knots as they stand. Those that would overfill a gap are held back, some of them become
knots, and they are counted again. So a block's own mass is never interpolated, and a settled lattice sorts nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.searchsorted import search
from equiquant.scalar.sketch.knots import Lattice, fair_share, insert, total_of
from equiquant.scalar.sketch.sorting import merge_sort
from equiquant.scalar.sketch.weights import UNIT
from equiquant_api.arrays import Array, Floats

OVERFULL = 2.0  # A gap is split once it holds this many shares,
FINEST = 3e-5  # but no share is less than this part of the total,
FEWEST = 4.0  # nor less than this many samples, unless forgetting leaves too few of them.
# A gap that is sparser than its neighbour is uneven inside, and may span a void. It is split once it lacks `UNEVEN`
# shares, if it holds `SPARSE_SHARE` of one, and into pieces that are `FINER` than a share.
UNEVEN, SPARSE_SHARE, FINER = 0.5, 1 / 16, 1 / 4
CHANCE = 2.0  # A neighbour's count is taken this many standard deviations low.
BURST = 1 / 3  # A gap is split finely if it takes this part of a block, since the stream has found something new in it.
ROUNDS = 12  # Each cuts what is held back several times over, so only a contrived block meets this bound.
LANES = 4
RUN = 64  # Samples are passed over this many at a time, where none is held back.
LOOKS_PER_PICK = 16


class Block(NamedTuple):
    """Finite samples of one column. Each has `scale` times its weight, and together they have this `mass`."""

    x: Floats
    weights: Array
    scale: float
    mass: float
    low: float
    high: float


@kernel()
def absorb(knots: Floats, masses: Floats, block: Block, capacity: int, fading: bool) -> Lattice:
    """The lattice with the block added. It may need pruning."""
    x, weights, scale, total = block.x, block.weights, block.scale, total_of(masses) + block.mass
    floor = max(FINEST * total, min(FEWEST, total / capacity) if fading else FEWEST)
    burst = max(BURST * block.mass, OVERFULL * FEWEST)
    scouts = _scouts(knots, block, block.mass / total, capacity, fading)
    if len(scouts):
        knots, masses = insert(knots, masses, scouts)

    cells = np.empty(len(x), np.uint32)
    for attempt in range(ROUNDS + 1):
        search(knots, x, cells, True)
        tally, counted = _tally(cells, weights, len(masses), fading), np.empty(len(masses))
        for i in range(len(masses)):
            counted[i] = masses[i] + scale * tally[i]
        shares, crowded = overfull(knots, masses, counted, total, floor, burst, capacity)
        if not crowded or attempt == ROUNDS:
            break
        steps, picks = np.zeros(len(masses), np.int64), 0.0  # The weight between one new knot and the next.
        for i in range(len(knots)):
            if shares[i] > 0:
                wanted = min(np.ceil(scale * tally[2 * i] / shares[i]), capacity)
                steps[2 * i], counted[2 * i] = max(int(tally[2 * i] / wanted), 1), masses[2 * i]
                picks += wanted
        x, weights, cells = _hold_back(x, weights, cells, steps)
        knots, masses = insert(knots, counted, _pick(x, weights, cells, steps, int(picks)))
    return knots, counted


@kernel()
def _scouts(knots: Floats, block: Block, novelty: float, capacity: int, fading: bool) -> Floats:
    """Sorted samples to become knots at once: the extremes, and a selection of those outside the lattice."""
    x, low, high = block.x, block.low, block.high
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
    return merge_sort(scouts[:found])


@kernel()
def _tally(cells: Array, weights: Array, size: int, fading: bool) -> Array:
    """The weight in each cell. A long block takes turns among tallies, or a frequent cell would stall the sums."""
    turns = len(cells) // LANES if len(cells) > LANES * size else 0
    lanes = np.zeros((LANES if turns else 1, size), np.int64)
    for turn in range(turns):
        for lane in range(LANES):
            place = np.uint64(turn * LANES + lane)
            # Equal weights are not read, which leaves the cache to the samples.
            lanes[lane, cells[place]] += weights[place] if fading else UNIT
    tally: Array = lanes[0]
    for i in range(np.uint64(turns * LANES), np.uint64(len(cells))):
        tally[cells[i]] += weights[i]
    for lane in range(1, len(lanes)):
        for cell in range(size):
            tally[cell] += lanes[lane, cell]
    return tally


@kernel()
def overfull(
    knots: Floats, masses: Floats, counted: Floats, total: float, floor: float, burst: float, capacity: int
) -> tuple[Floats, int]:
    """For each gap that `counted` overfills, the mass to put between new knots, else 0; and how many such there are."""
    size, below, between = len(knots), 0.0, 0.0
    shares, gaps, added, densities = np.zeros(size), np.empty(size), np.empty(size), np.zeros(size + 1)
    for i in range(size):
        gaps[i], added[i] = counted[2 * i], counted[2 * i] - masses[2 * i]
        shares[i] = below + gaps[i] / 2
        below, between = below + (gaps[i] + counted[2 * i + 1]), between + masses[2 * i]
    keep_all = between == 0 and size <= capacity  # Every distinct value is a knot until the lattice is full.
    for i in range(size - 1):
        densities[i + 1] = (gaps[i + 1] - CHANCE * math.sqrt(gaps[i + 1])) / (knots[i + 1] - knots[i])

    crowded = 0
    for i in range(size - 1):
        gap, share = gaps[i + 1], fair_share(shares[i + 1], total, capacity)
        expected = max(densities[i], densities[i + 2]) * (knots[i + 1] - knots[i])  # Were it as dense as its neighbour.
        sparse = (expected > gap + max(UNEVEN * share, floor)) & (gap > SPARSE_SHARE * share)
        sudden = added[i + 1] > burst
        split = (added[i + 1] > 0) & (keep_all | sparse | sudden | (gap > OVERFULL * max(share, floor)))
        step = min(max(share, floor), added[i + 1]) if sudden else max(share, floor)
        shares[i + 1] = step * (FINER if sparse | sudden else 1.0) if split else 0.0
        crowded += split
    return shares, crowded


@kernel()
def _hold_back(x: Floats, weights: Array, cells: Array, steps: Array) -> tuple[Floats, Array, Array]:
    """The samples of the cells that have a step, with their weights and cells."""
    first, last = len(steps), 0
    for cell in range(len(steps)):
        first, last = (min(first, cell), cell) if steps[cell] else (first, last)
    held_x, held_weights, held_cells = np.empty(len(x)), np.empty(len(x), np.int64), np.empty(len(x), np.uint32)
    held = np.uint64(0)
    for start in range(0, len(x), RUN):
        begin, end, near = np.uint64(start), np.uint64(min(start + RUN, len(x))), False
        for i in range(begin, end):
            near |= bool(np.uint32(cells[i] - first) <= np.uint32(last - first))
        if near:
            for i in range(begin, end):
                held_x[held], held_weights[held], held_cells[held] = x[i], weights[i], cells[i]
                held += np.uint64(steps[cells[i]] > 0)
    return held_x[:held], held_weights[:held], held_cells[:held]


@kernel()
def _pick(x: Floats, weights: Array, cells: Array, steps: Array, wanted: int) -> Floats:
    """A sample for each step of weight in its cell, sorted. A cell that the stride misses waits for the next round."""
    stride = max(len(x) // (LOOKS_PER_PICK * wanted), 1)
    picks, picked, seen = np.empty(len(x) // stride + 1), 0, np.zeros(len(steps), np.int64)
    for i in range(0, len(x), stride):
        cell = cells[np.uint64(i)]
        seen[cell] += stride * weights[np.uint64(i)]
        due = 2 * seen[cell] >= steps[cell]
        seen[cell] -= due * steps[cell]
        picks[np.uint64(picked)] = x[np.uint64(i)]
        picked += due
    return merge_sort(picks[:picked])
