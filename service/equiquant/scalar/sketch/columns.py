"""The lattices of all the columns of one channel, and the kernels that learn and merge them."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.blocks import fill_tile, new_tile
from equiquant.scalar.sketch import batch_means
from equiquant.scalar.sketch.batch_means import follow, under_probes
from equiquant.scalar.sketch.counting import Block, absorb
from equiquant.scalar.sketch.knots import forget, prune
from equiquant.scalar.sketch.merging import join
from equiquant.scalar.sketch.sorting import extremes
from equiquant.scalar.sketch.weights import NEGLIGIBLE, UNIT, moments_of, sift
from equiquant_api.arrays import Array, Floats

# What is known of a column beside its lattice: the knots in use, the time of its newest sample, which weighs 1, and the
# sum of its samples' squared weights.
LEDGER = np.dtype([("size", np.float64), ("time", np.float64), ("squares", np.float64), *batch_means.FIELDS])


class Columns(NamedTuple):
    knots: Floats
    masses: Floats
    ledgers: Array

    @classmethod
    def empty(cls, columns: int, capacity: int) -> Self:
        return cls(np.zeros((columns, capacity)), np.zeros((columns, 2 * capacity)), np.zeros(columns, LEDGER))

    def copy(self, columns: slice) -> "Columns":
        ledgers = self.ledgers[columns].view(np.float64).copy().view(LEDGER)  # Far quicker than field by field.
        return Columns(self.knots[columns].copy(), self.masses[columns].copy(), ledgers)


@kernel()
def learn_block(
    knots: Floats,
    masses: Floats,
    ledgers: Array,
    rows: Array,
    offsets: Floats,
    weights: Array,
    time: float,
    half_life: float,
) -> int:
    """Learn rows, and return how many values were finite.

    The newest row is of this `time`. `offsets` (from that time) and `weights` have an entry for each part of each row.
    """
    parts, learned = rows.shape[1] // len(ledgers), 0
    tile = new_tile(rows, parts)
    stale = 0
    while weights[stale] < NEGLIGIBLE:
        stale += 1
    moments = moments_of(weights[stale:], half_life)

    for first in range(0, len(ledgers), len(tile)):
        for c in range(fill_tile(tile, rows, first, parts)):
            x, column = tile[c, : len(weights)], first + c
            low, high = extremes(x)
            if abs(low) < np.inf and abs(high) < np.inf:
                learned += len(rows)
                x, kept, offset, unit, (mass, squares) = x[stale:], weights[stale:], 0.0, UNIT, moments
                low, high = extremes(x) if stale else (low, high)
            else:
                x, kept, offset, unit = sift(x, offsets, weights, parts, half_life)
                learned += len(x) // parts
                (mass, squares), (low, high) = moments_of(kept, half_life), extremes(x)
            if not len(x):
                continue

            ledger, size = ledgers[column], int(ledgers[column].size)
            scale = _align(masses[column], ledger, time + offset, half_life) / unit
            ledger.squares += scale * scale * squares
            old_knots, old_masses = knots[column][:size], masses[column][: 2 * size]
            before = under_probes(ledger, old_knots, old_masses)
            block = Block(x, kept, scale, scale * mass, low, high)
            new_knots, new_masses = absorb(old_knots, old_masses, block, knots.shape[1], half_life < np.inf)
            follow(ledger, new_knots, new_masses, x, before, block.mass)
            _store(knots[column], masses[column], ledger, new_knots, new_masses, half_life < np.inf)
    return learned


@kernel()
def merge_columns(ours: Columns, theirs: Columns, half_life: float) -> None:
    """Add their masses to ours. Theirs are overwritten."""
    for c in range(len(ours.ledgers)):
        ledger, other = ours.ledgers[c], theirs.ledgers[c]
        size, other_size = int(ledger.size), int(other.size)
        if other_size:
            scale = _align(ours.masses[c], ledger, other.time, half_life)
            added = theirs.masses[c][: 2 * other_size]
            for i in range(len(added)):
                added[i] *= scale
            knots, masses = theirs.knots[c][:other_size], added
            if size:
                knots, masses = join(
                    ours.knots[c][:size], ours.masses[c][: 2 * size], knots, added, ours.knots.shape[1]
                )
            batch_means.pool(ledger, other, ledger.squares, scale * scale * other.squares)
            ledger.squares += scale * scale * other.squares
            _store(ours.knots[c], ours.masses[c], ledger, knots, masses, half_life < np.inf)


@kernel()
def _align(masses: Floats, ledger: Any, time: float, half_life: float) -> float:
    """Fade a column to a later time, and return the weight of a sample of that time: under 1 if it is late.

    A column fades only when it gets samples, so age alone can neither empty it nor underflow.
    """
    if not ledger.size:
        ledger.time = time
    factor = math.exp2(-abs(time - ledger.time) / half_life) if half_life < np.inf else 1.0
    if time <= ledger.time or half_life == np.inf:
        return factor
    for i in range(2 * int(ledger.size)):
        masses[i] *= factor
    ledger.time, ledger.squares = time, ledger.squares * factor * factor
    return 1.0


@kernel()
def _store(knots: Floats, masses: Floats, ledger: Any, new_knots: Floats, new_masses: Floats, fading: bool) -> None:
    size = forget(new_knots, new_masses) if fading else len(new_knots)
    if size > len(knots):
        size = prune(new_knots[:size], new_masses[: 2 * size], len(knots))
    for i in range(size):
        knots[i] = new_knots[i]
    for i in range(2 * size):
        masses[i] = new_masses[i]
    ledger.size = size
