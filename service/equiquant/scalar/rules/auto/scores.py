"""Scores each memory by what is wanted of it: how evenly it would have coded the rows that came next.

A new sample's rank in a memory puts it in one of `CELLS` equal cells. A repeated value spans a range of ranks, and is
spread over that, so a memory that fits fills the cells evenly whatever the ties. Its *loss* is the share of the most
possible entropy that its recent cells lack, averaged over a longer time.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.blocks import fill_tile, new_tile
from equiquant.scalar.rules.auto.memories import HALF_LIVES, KEPT_ROWS, REACH, SHORT, long_ranks
from equiquant.scalar.sketch.knots import total_of
from equiquant.scalar.sketch.sketches import Sketches
from equiquant.scalar.sketch.sorting import merge_sort
from equiquant.searchsorted import WITH_TIES, WITHOUT_TIES, search
from equiquant.snapshot import Arrays, require
from equiquant_api.arrays import Array, Floats

CELLS = 16
# Half-lives, in scored samples. The first makes a window of about 500, or 30 a cell.
USE_HALF_LIFE = 176.0
LOSS_HALF_LIFE = 200.0
MOST_SCORED = 256  # Of one step. More would tell little more.
MOST_USE = 2 * (USE_HALF_LIFE + MOST_SCORED)  # No cell's faded count reaches this.
GOLDEN = (math.sqrt(5) - 1) / 2  # Its multiples fall evenly in 0 to 1, and in step with no period.

# What a memory must gain to be served in place of the longest. A short one has cells that jitter, and it seems to
# gain about 0.002, give or take as much, even on a steady stream, by following chance.
HANDICAPS = np.array([0.013, 0.012, 0.011, 0.01, 0.008, 0.006, 0.004, 0.003, 0.0])

# The weight of each kept row in each short memory, newest first.
FADING = np.exp2(-np.arange(KEPT_ROWS) / np.array(SHORT)[:, None])


class Scores(NamedTuple):
    """A snapshot holds these arrays under these names."""

    use: Floats
    """In shape (parts, memories, cells): the faded number of samples in each cell."""
    losses: Floats
    """In shape (parts, memories)."""

    @classmethod
    def empty(cls, parts: int) -> Self:
        return cls(np.zeros((parts, len(HALF_LIVES), CELLS)), np.zeros((parts, len(HALF_LIVES))))

    @classmethod
    def take(cls, arrays: Arrays, parts: int) -> Self:
        use = arrays.take("use", np.float64, parts, len(HALF_LIVES), CELLS)
        losses = arrays.take("losses", np.float64, parts, len(HALF_LIVES))
        require(use.min() >= 0 and use.max() <= MOST_USE and np.abs(losses).max() <= 2, "a score is out of range")
        return cls(use, losses)

    def copy(self, parts: slice | Array) -> "Scores":
        return Scores(self.use[parts].copy(), self.losses[parts].copy())

    def best(self, parts: slice, shortest: float) -> Array:
        """For each of these parts, the index of the memory to serve, among those of at least this half-life."""
        costs = np.where(shortest <= HALF_LIVES, self.losses[parts] + HANDICAPS, np.inf)
        return np.asarray(costs.argmin(axis=1))

    def add(self, rows: Array, weights: Floats, new_rows: int, long: tuple[Sketches, ...], is_complex: bool) -> None:
        """Score the last `new_rows` of the rows against those before them, and against the long memories."""
        _score_block(self, rows, weights, new_rows, long, FADING, is_complex)


@kernel()
def _score_block(
    scores: Scores,
    rows: Array,
    weights: Floats,
    new_rows: int,
    long: tuple[Sketches, ...],
    fading: Floats,
    is_complex: bool,
) -> None:
    known = len(rows) - new_rows
    tile = new_tile(rows)
    for first in range(0, rows.shape[1], len(tile)):
        for c in range(fill_tile(tile, rows, first, is_complex)):
            part = first + c
            x = tile[c, : len(rows)]
            values, counts = _distinct(x[known:], weights[known:])
            if not len(values) or not long[-1].headers[part].size:
                continue
            slots = np.empty(known, np.uint32)
            search(values, x[:known], slots, WITH_TIES)
            for i in range(known):
                if not abs(x[i]) < np.inf:
                    slots[i] = 2 * len(values) + 1  # Past the last slot, where nothing is read.

            for memory in range(len(HALF_LIVES)):
                if memory < len(SHORT):
                    reach = min(known, int(REACH * HALF_LIVES[memory]))
                    ranks = _ranks_among(slots, weights, fading[memory, :reach], len(values))
                else:
                    ranks = long_ranks(long[memory - len(SHORT)], part, values)
                scored = _fill_cells(scores.use[part, memory], ranks, counts)
                kept = math.exp2(-scored / LOSS_HALF_LIFE)
                loss = _lacking_entropy(scores.use[part, memory])
                scores.losses[part, memory] = kept * scores.losses[part, memory] + (1 - kept) * loss


@kernel()
def _distinct(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct values among up to `MOST_SCORED` finite samples, in order, and how many samples each is worth."""
    looks = min(len(x), MOST_SCORED)
    picked, picked_weights = np.empty(looks), np.empty(looks)
    found = 0
    for look in range(looks):
        i = look if looks == len(x) else int(look * GOLDEN % 1 * len(x))
        if abs(x[i]) < np.inf and weights[i] > 0:
            picked[found] = x[i]
            picked_weights[found] = weights[i]
            found += 1
    if not found:
        return picked[:0], picked[:0]

    values = merge_sort(picked[:found].copy())
    size = 1
    for i in range(1, found):
        if values[i] > values[size - 1]:
            values[size] = values[i]
            size += 1
    places = np.empty(found, np.uint32)
    search(values[:size], picked[:found], places, WITHOUT_TIES)
    heaviest = picked_weights[:found].max()
    counts = np.zeros(size)
    total = squares = 0.0
    for i in range(found):
        weight = picked_weights[i] / heaviest
        counts[places[i] - 1] += weight
        total += weight
        squares += weight * weight
    for i in range(size):
        counts[i] *= total / squares  # So that they add up to Kish's effective sample size.
    return values[:size], counts


@kernel()
def _ranks_among(slots: Array, weights: Floats, fading: Floats, size: int) -> Floats:
    """The share under each of `size` values and that under or on it, in turn, given the slots of the rows before."""
    masses = np.zeros(2 * size + 2)
    for age in range(len(fading)):
        i = np.uint64(len(slots) - 1 - age)
        masses[slots[i]] += fading[age] * weights[i]
    running = 0.0
    for slot in range(2 * size + 1):
        running += masses[slot]
        masses[slot] = running
    ranks = masses[: 2 * size]
    if running > 0:  # A memory that holds nothing puts every sample in the first cell.
        for slot in range(2 * size):
            ranks[slot] /= running
    return ranks


@kernel()
def _fill_cells(use: Floats, ranks: Floats, counts: Floats) -> float:
    """Fade the cells' use, and add each value's count to the cells that its ranks span. Returns the sum of those."""
    scored = total_of(counts)
    kept = math.exp2(-scored / USE_HALF_LIFE)
    for cell in range(CELLS):
        use[cell] *= kept
    for i in range(len(counts)):
        low, high = CELLS * ranks[2 * i], CELLS * ranks[2 * i + 1]
        first, last = min(int(low), CELLS - 1), min(int(high), CELLS - 1)
        if first == last:
            use[first] += counts[i]
        else:
            for cell in range(first, last + 1):
                use[cell] += counts[i] * (min(high, cell + 1) - max(low, cell)) / (high - low)
    return scored


@kernel()
def _lacking_entropy(use: Floats) -> float:
    total = total_of(use)
    entropy = 0.0
    for cell in range(CELLS):
        share = use[cell] / total
        if share > 0:
            entropy -= share * math.log(share)
    return 1 - entropy / math.log(CELLS)
