"""Counts a block of samples into a sketch.

Samples are counted against the knots as they stand. Those that would overfill a gap are held back, some of them become
knots, and they are counted again. So a block's own mass is never interpolated, and a settled sketch sorts nothing.

A sample's *slot* is its index in the sketch's masses: even in a gap, and odd on a knot.
"""

import math
from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.sketch.knots import insert, total_of
from equiquant.scalar.sketch.sorting import merge_sort
from equiquant.scalar.sketch.splitting import FINEST, OVERFULL, Limits, plan_splits
from equiquant.scalar.sketch.weights import UNIT
from equiquant.searchsorted import WITH_TIES, search
from equiquant.simd.inlining import signed, spliced
from equiquant_api.arrays import Array, Floats

FEWEST = 4.0  # Samples to a gap: fewer would spend knots on chance. Only forgetting, which leaves few, goes lower.
BURST = 1 / 3  # If one gap takes this fraction of a block, the stream has found something new there.
ROUNDS = 12  # Each cuts what is held back several times over, so only a contrived block meets this bound.
TALLIES = 4  # An addition to memory takes about this many cycles, during which the others can go on.
REPEAT_LOOKS = 64  # Among this many samples, more than one repeat is seldom chance.
RUN = 64  # Samples are passed over this many at a time, a few vectors' worth, where none is held back.
HEAVY = 2e-4  # Spreading a sample with this share of the total over its gap would double the sketch's usual error.
LOOKS_PER_PICK = 16  # New knots are spaced by about this many of the samples between them, which is even enough.


class Block(NamedTuple):
    """Finite samples of one part, from `low` to `high`. Each has `scale` times its weight, and `mass` is the sum."""

    x: Floats
    weights: Array
    scale: float
    mass: float
    low: float
    high: float
    is_even: bool
    """Whether every weight is `UNIT`."""


class Tally(NamedTuple):
    """The weight of a block's samples in each slot of some knots, which span them all."""

    knots: Floats
    weights: Array


@spliced
def count_block(
    knots: Floats, masses: Floats, block: Block, heavy: Floats, capacity: int, fading: bool
) -> tuple[Floats, Floats, Tally]:
    """The knots and masses with the block added, which may need pruning; and the block's own tally.

    The sorted samples in `heavy` become knots.
    """
    total = total_of(masses) + block.mass
    fewest = min(FEWEST, total / capacity) if fading else FEWEST
    limits = Limits(total, max(FINEST * total, fewest), max(BURST * block.mass, OVERFULL * FEWEST), capacity)
    outer = _outer_knots(knots, block, limits, fading)
    if len(outer):
        knots, masses = insert(knots, masses, outer)
    if len(heavy):
        knots, masses = insert(knots, masses, heavy)

    x, weights = block.x, block.weights
    slots = np.empty(len(x), np.uint32)
    for attempt in range(ROUNDS + 1):
        search(knots, x, slots, WITH_TIES)
        tally = _tally(slots, weights, len(masses), block.is_even)
        if attempt == 0:
            whole = Tally(knots, tally)
        counted = np.empty(len(masses))
        for i in range(len(masses)):
            counted[i] = masses[i] + block.scale * tally[i]
        pieces, splits = plan_splits(knots, masses, counted, limits)
        if not splits or attempt == ROUNDS:
            break

        steps = np.zeros(len(masses), np.int64)  # In each slot to be split, the weight from one new knot to the next.
        new_knots = 0.0
        for i in range(len(knots)):
            if pieces[i] > 0:
                wanted = min(np.ceil(block.scale * tally[2 * i] / pieces[i]), capacity)
                steps[2 * i] = max(int(tally[2 * i] / wanted), 1)
                counted[2 * i] = masses[2 * i]  # Its samples are counted in the next round.
                new_knots += wanted
        x, weights, slots = _hold_back(x, weights, slots, steps)
        knots, masses = insert(knots, counted, _pick(x, weights, slots, steps, int(new_knots)))
    return knots, counted, whole


@kernel()
def heavy_values(masses: Floats, block: Block) -> Floats:
    """The samples that each weigh enough to need a knot, sorted."""
    least = HEAVY * (total_of(masses) + block.mass)
    heavy = np.empty(len(block.x))
    found = 0
    for i in range(len(block.x)):
        heavy[found] = block.x[i]
        found += block.scale * block.weights[i] > least
    return merge_sort(heavy[:found])


@kernel()
def _outer_knots(knots: Floats, block: Block, limits: Limits, fading: bool) -> Floats:
    """Sorted samples to become knots at once: the extremes, and a selection of those beyond the sketch's ends."""
    x = block.x
    first, last = (knots[0], knots[-1]) if len(knots) else (np.inf, -np.inf)
    reaches_beyond = block.low < first or block.high > last
    # Under forgetting, these extremes become the sketch's once older ones have faded.
    if not reaches_beyond and not fading:
        return x[:0]

    # A tail of share q is due a number of knots that grows as sqrt(q): see `fair_share`.
    looks = min(len(x), int(limits.capacity * math.sqrt(block.mass / limits.total))) if reaches_beyond else 0
    outer = np.empty(looks + 2)
    outer[0], outer[1] = block.low, block.high
    found = 2
    for look in range(looks):
        value = x[int((look + 0.5) * (len(x) / looks))]
        outer[found] = value
        found += (value < first) | (value > last)
    return merge_sort(outer[:found])


@kernel()
def _tally(slots: Array, weights: Array, size: int, is_even: bool) -> Array:
    """The weight in each slot. Where a frequent slot would stall the sums, a long block takes turns among tallies."""
    turns = len(slots) // TALLIES if len(slots) > TALLIES * size and _often_repeat(slots) else 0
    tallies = np.zeros((TALLIES if turns else 1, size), np.int64)
    for turn in range(turns):
        for t in range(TALLIES):
            i = np.uint64(turn * TALLIES + t)
            # Equal weights are not read, which leaves the cache to the samples.
            tallies[t, slots[i]] += UNIT if is_even else weights[i]
    tally: Array = tallies[0]
    for rest in range(np.uint64(turns * TALLIES), np.uint64(len(slots))):
        tally[slots[rest]] += UNIT if is_even else weights[rest]
    for t in range(1, len(tallies)):
        for slot in range(size):
            tally[slot] += tallies[t, slot]
    return tally


@spliced
def _often_repeat(slots: Array) -> bool:
    """Whether a slot often follows itself, judged from a few places."""
    stride = (len(slots) - 1) // REPEAT_LOOKS
    repeats = 0
    for look in range(REPEAT_LOOKS):
        repeats += slots[look * stride] == slots[look * stride + 1]
    return repeats > 1


@kernel()
def _hold_back(x: Floats, weights: Array, slots: Array, steps: Array) -> tuple[Floats, Array, Array]:
    """The samples of the slots that have a step, with their weights and slots."""
    first, last = len(steps), 0
    has_step = np.empty(len(steps), np.uint32)
    for slot in range(len(steps)):
        has_step[slot] = steps[slot] > 0
        if steps[slot]:
            first = min(first, slot)
            last = slot

    places = np.empty(len(x), np.uint32)
    held = np.uint64(0)
    for start in range(0, len(x), RUN):
        begin, end = np.uint64(start), np.uint64(min(start + RUN, len(x)))
        any_between = False
        for i in range(begin, end):
            # A slot under the first wraps around, so one comparison tests both ends.
            any_between |= bool(np.uint32(slots[i] - first) <= np.uint32(last - first))
        if any_between:
            for i in range(begin, end):
                places[held] = i
                held += has_step[slots[i]]

    held_x = np.empty(signed(held))
    held_weights = np.empty(len(held_x), np.int64)
    for j in range(len(held_x)):
        i = places[j]
        held_x[j] = x[i]
        held_weights[j] = weights[i]
        places[j] = slots[i]
    return held_x, held_weights, places[: len(held_x)]


@kernel()
def _pick(x: Floats, weights: Array, slots: Array, steps: Array, wanted: int) -> Floats:
    """A sample for each step of weight in its slot, sorted. A slot that the stride misses waits for the next round."""
    stride = max(len(x) // (LOOKS_PER_PICK * wanted), 1)
    seen = np.zeros(len(steps), np.int64)
    picks = np.empty(len(x) // stride + 1)
    picked = 0
    for i in range(0, len(x), stride):
        slot = slots[np.uint64(i)]
        seen[slot] += stride * weights[np.uint64(i)]
        due = 2 * seen[slot] >= steps[slot]  # In the middle of each step.
        seen[slot] -= due * steps[slot]
        picks[np.uint64(picked)] = x[np.uint64(i)]
        picked += due
    return merge_sort(picks[:picked])


def warm_up() -> None:
    """Ready the kernels that `count_block` calls after its search."""
    knots, masses = np.arange(2.0), np.ones(4)
    plan_splits(knots, masses, masses, Limits(4.0, 1.0, 1.0, len(knots)))
    slots, weights, steps = np.zeros(2, np.uint32), np.ones(2, np.int64), np.ones(4, np.int64)
    _tally(slots, weights, len(masses), False)
    _pick(*_hold_back(knots, weights, slots, steps), steps, 1)
