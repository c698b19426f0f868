"""All the sketches of one channel, and the kernels that learn and merge them."""

from typing import Any, NamedTuple, Self

import numpy as np

from equiquant.distribution import Distribution
from equiquant.jit import kernel
from equiquant.scalar.blocks import blocks, fill_tile, new_tile
from equiquant.scalar.sketch import batch_means
from equiquant.scalar.sketch.batch_means import follow
from equiquant.scalar.sketch.counting import Block, count_block, heavy_values
from equiquant.scalar.sketch.knots import forget, prune, shares_of, total_of
from equiquant.scalar.sketch.merging import join
from equiquant.scalar.sketch.sorting import extremes
from equiquant.scalar.sketch.units import align
from equiquant.scalar.sketch.weights import (
    NEGLIGIBLE,
    UNIT,
    Weighting,
    keep_finite,
    sums_of,
    weigh_evenly_spaced,
    weigh_important,
    weigh_times,
)
from equiquant.simd.borrowing import borrowed
from equiquant.simd.inlining import spliced
from equiquant.simd.prefetching import prefetch
from equiquant_api.arrays import Array, Floats

# What is known of a sketch beside its knots and masses. Snapshots hold the fields in this order.
HEADER = np.dtype([
    ("size", np.float64),  # The knots in use.
    ("time", np.float64),  # Of the newest sample, which has not faded.
    ("squares", np.float64),  # The sum of the samples' squared weights.
    *batch_means.FIELDS,
    ("log_weight", np.float64),  # Gives the unit of the masses: see `units`.
])  # fmt: skip


class Sketches(NamedTuple):
    """Each array has a row for each part. The rows of `knots` and `masses` have room for a full sketch."""

    knots: Floats
    masses: Floats
    headers: Array

    @classmethod
    def empty(cls, parts: int, capacity: int) -> Self:
        return cls(np.zeros((parts, capacity)), np.zeros((parts, 2 * capacity)), np.zeros(parts, HEADER))

    def copy(self, parts: slice | Array) -> "Sketches":
        headers = self.headers[parts].view(np.float64).copy().view(HEADER)  # Far quicker than field by field.
        return Sketches(self.knots[parts].copy(), self.masses[parts].copy(), headers)

    def learn(self, rows: Array, weighting: Weighting, time: float, is_complex: bool) -> int:
        """Learn rows whose newest is of this time, and return how many samples were finite.

        The rows take the last entries of the weighting.
        """
        # numba takes a microsecond longer to accept named tuples, which is a tenth of the time of a thousand rows.
        return _learn_block(tuple(self), rows, tuple(weighting), time, is_complex)

    def learn_evenly_spaced(self, samples: Array, time: float, tick: float, half_life: float, is_complex: bool) -> int:
        """`learn` for any number of checked samples, whose rows are `tick` apart and end at `time`."""
        learned = 0
        for start, rows in blocks(samples):
            later_rows = len(samples) - start - len(rows)
            weighting = weigh_evenly_spaced(len(rows), tick, half_life)
            learned += self.learn(rows, weighting, time - tick * later_rows, is_complex)
        return learned

    def learn_timed(
        self, rows: Array, times: Floats, importances: Floats | None, half_life: float, is_complex: bool
    ) -> int:
        """`learn` for rows that each have a time, in any order, and perhaps a positive importance."""
        if importances is None:
            return self.learn(rows, *weigh_times(times, half_life), is_complex)
        return _learn_important(self, rows, times, importances, half_life, is_complex)

    def merge(self, other: "Sketches", half_life: float) -> None:
        """Add the masses of other sketches, which are overwritten."""
        _merge(self, other, half_life)

    def distribution(self, part: int) -> Distribution | None:
        header = self.headers[part]
        size = int(header["size"])
        if not size:
            return None
        ranks, total = shares_of(self.masses[part, : 2 * size])
        count = total * total / float(header["squares"])  # Kish's effective sample size.
        covariance = batch_means.covariance(header, count)
        return Distribution(self.knots[part, :size], ranks[::2], ranks[1::2], count, covariance)


@kernel()
def _learn_block(
    sketches: tuple[Any, ...], rows: Array, weighting: tuple[Any, ...], time: float, is_complex: bool
) -> int:
    knots, masses, headers = borrowed(sketches)
    offsets, weights, half_life = weighting
    offsets, weights = offsets[-len(rows) :], borrowed(weights)[-len(rows) :]
    stale = 0  # The first rows, which are too light to matter.
    while weights[stale] < NEGLIGIBLE:
        stale += 1
    is_even = half_life == np.inf
    fresh_sums = sums_of(weights[stale:], is_even)

    finite_values = 0
    tile = new_tile(rows)
    for first in range(0, rows.shape[1], len(tile)):
        for c in range(fill_tile(tile, rows, first, is_complex)):
            part = first + c
            x = borrowed(tile)[c, : len(rows)]
            # A wide map's sketches do not fit in the cache, so knots and masses are each fetched behind other work.
            prefetch(knots, part * knots.shape[1], knots.shape[1])
            low, high = extremes(x)
            prefetch(masses, part * masses.shape[1], masses.shape[1])
            if abs(low) < np.inf and abs(high) < np.inf:
                finite_values += len(x)
                x = x[stale:]
                kept_weights = weights[stale:]
                newest_offset, newest_weight = 0.0, UNIT
                total, squares = fresh_sums
                if stale:
                    low, high = extremes(x)
            else:
                x, kept_weights, newest_offset, newest_weight = keep_finite(x, offsets, weights, half_life)
                if not len(x):
                    continue
                finite_values += len(x)
                total, squares = sums_of(kept_weights, is_even)
                low, high = extremes(x)

            header = headers[part]
            factor = align(masses[part], header, time + newest_offset, 0.0, total / newest_weight, half_life)
            scale = factor / newest_weight
            header.squares += scale * scale * squares
            block = Block(x, kept_weights, scale, scale * total, low, high, is_even)
            _learn_part(knots[part], masses[part], header, block, x[:0], None, not is_even)
    return finite_values // 2 if is_complex else finite_values


@kernel()
def _learn_important(
    sketches: Sketches, rows: Array, times: Floats, importances: Floats, half_life: float, is_complex: bool
) -> int:
    every_row = weigh_important(times, importances, half_life)
    finite_values = 0
    tile = new_tile(rows)
    for first in range(0, rows.shape[1], len(tile)):
        for c in range(fill_tile(tile, rows, first, is_complex)):
            x = tile[c, : len(rows)]
            weighed = every_row
            low, high = extremes(x)
            if not (abs(low) < np.inf and abs(high) < np.inf):
                finite = np.flatnonzero(np.isfinite(x))
                if not len(finite):
                    continue
                x = x[finite]
                weighed = weigh_important(times[finite], importances[finite], half_life)
                low, high = extremes(x)
            finite_values += len(x)

            part = first + c
            knots, masses, header = sketches.knots[part], sketches.masses[part], sketches.headers[part]
            factor = align(masses, header, weighed.newest, weighed.log_weight, weighed.mass, half_life)
            header.squares += factor * factor * weighed.squares
            block = Block(x, weighed.weights, factor * weighed.scale, factor * weighed.mass, low, high, False)
            worth = np.rint(weighed.mass**2 / weighed.squares)
            heavy = heavy_values(masses[: 2 * int(header.size)], block)
            _learn_part(knots, masses, header, block, heavy, worth, half_life < np.inf)
    return finite_values // 2 if is_complex else finite_values


@spliced
def _learn_part(
    knots: Floats, masses: Floats, header: Any, block: Block, heavy: Floats, worth: float | None, fading: bool
) -> None:
    """`heavy` is as for `count_block`, and `worth` as for `follow`."""
    size = int(header.size)
    new_knots, new_masses, tally = count_block(knots[:size], masses[: 2 * size], block, heavy, len(knots), fading)
    follow(header, new_knots, new_masses, block, tally, worth)
    header.size = _store(knots, masses, new_knots, new_masses, fading)


@kernel()
def _merge(ours: Sketches, theirs: Sketches, half_life: float) -> None:
    capacity = ours.knots.shape[1]
    for part in range(len(ours.headers)):
        header, other = ours.headers[part], theirs.headers[part]
        size, other_size = int(header.size), int(other.size)
        if not other_size:
            continue
        knots, masses = theirs.knots[part][:other_size], theirs.masses[part][: 2 * other_size]
        scale = align(ours.masses[part], header, other.time, other.log_weight, total_of(masses), half_life)
        for i in range(len(masses)):
            masses[i] *= scale
        if size:
            knots, masses = join(ours.knots[part][:size], ours.masses[part][: 2 * size], knots, masses, capacity)
        added_squares = scale * scale * other.squares
        batch_means.pool(header, other, header.squares, added_squares)
        header.squares += added_squares
        header.size = _store(ours.knots[part], ours.masses[part], knots, masses, half_life < np.inf)


@spliced
def _store(knots: Floats, masses: Floats, new_knots: Floats, new_masses: Floats, fading: bool) -> int:
    """Cut a new sketch down to the room in `knots`, copy it there, and return its size."""
    size = forget(new_knots, new_masses) if fading else len(new_knots)
    if size > len(knots):
        size = prune(new_knots[:size], new_masses[: 2 * size], len(knots))
    if new_knots.ctypes.data != knots.ctypes.data:  # A copy onto itself would not be vectorised.
        for i in range(size):
            knots[i] = new_knots[i]
    for i in range(2 * size):
        masses[i] = new_masses[i]
    return size
