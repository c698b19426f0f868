"""The default rule: the fixed point of Van Hulle's maximum entropy rule, reached by counting instead of stepping."""

import math
from functools import lru_cache
from typing import Self

import numpy as np

from equiquant import snapshot
from equiquant.distribution import Distribution
from equiquant.jit import kernel, kernel_rows
from equiquant.scalar import stretches
from equiquant.scalar.absorb import UNIT
from equiquant.scalar.columns import LEDGER, Columns, learn_block, merge_columns
from equiquant.scalar.lattice import capacity_for, shares_of
from equiquant.scalar.learner import Learner, Reading
from equiquant.scalar.tiles import MOST_ROWS, blocks
from equiquant.snapshot import require
from equiquant_protos.arrays import Array, Floats
from equiquant_protos.errors import InvalidArgument
from equiquant_protos.options import ScalarOptions

# No stream reaches this, and below it no sum or square of a snapshot's numbers overflows.
MOST_MASS = 2.0**100


class Mer(Learner):
    """A lattice for each column. Small batches wait in a queue, which repays a pass over the lattices when it is full.

    Nothing is allocated before it is needed.
    """

    clean_methods = ("likelihood", "shortcut", "cepstrum")

    def __init__(self, options: ScalarOptions) -> None:
        self._options = options
        self._half_life = options.half_life or options.half_life_seconds or math.inf
        self._tick = 1.0 if options.half_life else 0.0  # The time from one row of a batch to the next.
        self._parts = 1 + options.complex
        self._capacity, self._room = capacity_for(options.levels), _queue_rows(options)
        self._columns: Columns | None = None
        self._queue, self._times, self._queued = np.empty((0, options.columns * self._parts)), np.empty(0), 0

    @classmethod
    def settle(cls, options: ScalarOptions) -> ScalarOptions:
        if options.learning_rate is not None:
            raise InvalidArgument("the rule mer counts, and has no learning_rate; to follow drift, give a half_life")
        return options

    @classmethod
    def state_bytes(cls, options: ScalarOptions) -> int:
        queue = _queue_rows(options) * (options.columns * (1 + options.complex) + 1)
        return 8 * queue + options.columns * (24 * capacity_for(options.levels) + LEDGER.itemsize)

    def learn(self, samples: Array, clock: float) -> int:
        if len(samples) < self._room:
            return self._enqueue(samples, clock)
        self._flush()
        learned = 0
        for start, rows in blocks(samples):
            size = len(rows) * self._parts
            offsets, weights = _ramp(self._tick and self._half_life, self._parts, size.bit_length())
            time = clock - self._tick * (len(samples) - start - len(rows))
            learned += learn_block(*self._lattices(), rows, offsets[-size:], weights[-size:], time, self._half_life)
        return learned

    def learn_one(self, value: float, clock: float) -> None:
        place = self._queued
        if place + 1 < len(self._times):
            self._queue[place, 0], self._times[place], self._queued = value, clock, place + 1
        else:
            super().learn_one(value, clock)

    def _enqueue(self, samples: Array, clock: float) -> int:
        start, end = self._queued, self._queued + len(samples)
        if end > self._room:
            head, rest = samples[: self._room - start], samples[self._room - start :]
            return self._enqueue(head, clock - self._tick * len(rest)) + self._enqueue(rest, clock)
        if not len(self._times):
            self._allocate_queue()
        queue = self._queue if self._parts == 1 else self._queue.view(np.complex128)
        queue[start:end, 0 if samples.ndim == 1 else ...] = samples
        learned = _admit(self._queue, self._times, start, end, self._parts, clock, self._tick)
        self._queued = end
        if end == self._room:
            self._flush()
        return learned

    def _allocate_queue(self) -> None:
        self._queue, self._times = np.empty((self._room, self._queue.shape[1])), np.empty(self._room)

    def _lattices(self) -> Columns:
        if self._columns is None:
            self._columns = Columns.empty(self._options.columns, self._capacity)
        return self._columns

    def _flush(self) -> None:
        if self._queued:
            self._learn_queue(self._lattices(), self._queue[: self._queued], self._times[: self._queued])
            self._queued = 0

    def _learn_queue(self, columns: Columns, rows: Floats, times: Floats) -> None:
        offsets, weights, time = _weigh(times, self._parts, self._half_life)
        learn_block(*columns, kernel_rows(rows), offsets, weights, time, self._half_life)

    def read(self, columns: slice) -> Reading:
        count = columns.stop - columns.start
        if self._columns is None and not self._queued:
            return lambda: [None] * count
        copy = Columns.empty(count, self._capacity) if self._columns is None else self._columns.copy(columns)
        rows = self._queue[: self._queued, columns.start * self._parts : columns.stop * self._parts].copy()
        times = self._times[: self._queued].copy()

        def distributions() -> list[Distribution | None]:
            if len(rows):
                self._learn_queue(copy, rows, times)
            return [_distribution(copy, column) for column in range(count)]

        return distributions

    def copy(self) -> Self:
        twin = type(self)(self._options)
        if self._columns is not None:
            twin._columns = self._columns.copy(slice(None))
        twin._queue, twin._times, twin._queued = self._queue.copy(), self._times.copy(), self._queued
        return twin

    def shift(self, rows: float) -> None:
        self._times[: self._queued] += rows
        if self._columns is not None:
            self._columns.ledgers["time"] += rows

    def merge(self, other: Self) -> None:
        other._flush()
        if other._columns is not None:
            self._flush()
            merge_columns(self._lattices(), other._columns, self._half_life)

    # A channel's part of a snapshot, all float64. An array is left out where it would be empty.
    #
    #   ledgers  (columns, 76)         each column's `LEDGER`, field by field
    #   knots    (knots,)              the knots in use, column after column
    #   masses   (knots, 2)            the mass in the gap below each knot, and on it
    #   queue    (rows, width)         the rows that wait; 0 stands in for each value that is not finite
    #   gaps     (ceil(rows * width / 8),), uint8    a bit for each such value
    #   times    (rows,)               the rows' times, in a map that forgets
    def arrays(self) -> dict[str, Array]:
        arrays: dict[str, Array] = {}
        if self._columns is not None:
            knots, masses, ledgers = self._columns
            used = self._used(ledgers)
            arrays["ledgers"] = ledgers.view(np.float64).reshape(len(ledgers), -1)
            arrays["knots"], arrays["masses"] = knots[used], masses.view(np.complex128)[used, None].view(np.float64)
        if self._queued:
            rows = self._queue[: self._queued]
            gaps = ~np.isfinite(rows)
            arrays["queue"], arrays["gaps"] = np.where(gaps, 0.0, rows), np.packbits(gaps)
            if self._half_life < math.inf:
                arrays["times"] = self._times[: self._queued]
        return arrays

    def restore(self, arrays: snapshot.Arrays) -> None:
        if "ledgers" in arrays:
            self._restore_lattices(arrays)
        if "queue" in arrays:
            rows = arrays.take("queue", np.float64, None, self._queue.shape[1])
            require(len(rows) < self._room, "its queue is too long")
            gaps = np.unpackbits(arrays.take("gaps", np.uint8, -(-rows.size // 8)), count=rows.size)
            self._allocate_queue()
            self._queued = len(rows)
            self._queue[: len(rows)] = np.where(gaps.reshape(rows.shape), np.nan, rows)
            self._times[: len(rows)] = arrays.take("times", np.float64, len(rows)) if self._half_life < math.inf else 0

    def _restore_lattices(self, arrays: snapshot.Arrays) -> None:
        numbers = arrays.take("ledgers", np.float64, self._options.columns, LEDGER.itemsize // 8)
        ledgers = numbers.view(LEDGER)[:, 0]
        sizes = ledgers["size"]
        require(((sizes >= 0) & (sizes <= self._capacity) & (sizes % 1 == 0)).all(), "a lattice has a wrong size")
        used, (knots, masses, _) = self._used(ledgers), self._lattices()
        knots[used] = arrays.take("knots", np.float64, int(sizes.sum()))
        pairs = arrays.take("masses", np.float64, int(sizes.sum()), 2)
        masses.view(np.complex128)[used] = pairs.view(np.complex128)[:, 0]

        require(((knots[:, 1:] > knots[:, :-1]) | ~used[:, 1:]).all(), "a lattice's knots are out of order")
        require(((pairs >= 0) & (pairs <= MOST_MASS)).all() and not masses[:, 0].any(), "a mass is out of range")
        # The newest sample weighs 1.
        weighty = (masses.sum(axis=1) >= 0.5) & (ledgers["squares"] >= 0.5) & (ledgers["squares"] <= MOST_MASS)
        require(np.where(sizes > 0, weighty, ledgers["squares"] == 0).all(), "a lattice's weights do not add up")
        require(stretches.are_sound(ledgers, MOST_MASS), "a column's stretches are out of range")
        self._columns = Columns(knots, masses, ledgers)

    def _used(self, ledgers: Array) -> Array:
        return np.asarray(np.arange(self._capacity) < ledgers["size"].astype(int)[:, None])


def _queue_rows(options: ScalarOptions) -> int:
    """Enough to hide the cost of a pass over a lattice. One column must also keep its snapshot within 20 kB."""
    return max(512 if options.columns == 1 else 1024, 2 * options.levels) // (1 + options.complex)


def _distribution(columns: Columns, column: int) -> Distribution | None:
    ledger = columns.ledgers[column]
    size = int(ledger["size"])
    if not size:
        return None
    ranks, total = shares_of(columns.masses[column, : 2 * size])
    count = total * total / float(ledger["squares"])
    return Distribution(
        columns.knots[column, :size], ranks[::2], ranks[1::2], count, stretches.covariance(ledger, count)
    )


@lru_cache(maxsize=32)
def _ramp(half_life: float, parts: int, size_bits: int) -> tuple[Floats, Array]:
    """The offsets and weights of rows that are one tick apart, newest last. A half-life of 0 makes them all alike."""
    rows = min(1 << size_bits, MOST_ROWS)
    offsets, weights, _ = _weigh(np.arange(rows) * float(half_life > 0), parts, half_life or math.inf)
    return offsets, weights


@kernel()
def _weigh(times: Floats, parts: int, half_life: float) -> tuple[Floats, Array, float]:
    """The offset and weight of each part of each row, beside the newest; and the newest's time."""
    offsets, weights, newest = np.zeros(len(times) * parts), np.full(len(times) * parts, UNIT), 0.0
    if half_life < np.inf:
        newest = times[0]
        for time in times:
            newest = max(newest, time)
        for i in range(len(offsets)):
            offsets[i] = times[i >> (parts - 1)] - newest
            same = i > 0 and offsets[i] == offsets[i - 1]
            weights[i] = weights[i - 1] if same else int(UNIT * math.exp2(offsets[i] / half_life))
    return offsets, weights, newest


@kernel()
def _admit(queue: Floats, times: Floats, start: int, end: int, parts: int, clock: float, tick: float) -> int:
    """Give new rows of the queue their times, and count their finite values."""
    for i in range(start, end):
        times[i] = clock - tick * (end - 1 - i)
    x, finite = queue[start:end].reshape(-1), 0
    if parts == 1:
        for i in range(len(x)):
            finite += abs(x[i]) < np.inf
    else:
        for i in range(0, len(x), 2):
            finite += (abs(x[i]) < np.inf) & (abs(x[i + 1]) < np.inf)
    return finite
