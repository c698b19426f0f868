"""The default rule: the fixed point of Van Hulle's maximum entropy rule, reached by counting instead of stepping."""

import math
from typing import Self

import numpy as np

from equiquant import snapshot
from equiquant.distribution import Distribution
from equiquant.jit import kernel, kernel_rows
from equiquant.scalar.blocks import blocks
from equiquant.scalar.rules.rule import Learner, Reading
from equiquant.scalar.sketch import batch_means, storage
from equiquant.scalar.sketch.columns import LEDGER, Columns, learn_block, merge_columns
from equiquant.scalar.sketch.knots import capacity_for, shares_of
from equiquant.scalar.sketch.weights import ramp, weigh
from equiquant_api.arrays import Array, Floats
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import ScalarOptions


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
            offsets, weights = ramp(self._tick and self._half_life, self._parts, size.bit_length())
            time = clock - self._tick * (len(samples) - start - len(rows))
            learned += learn_block(*self._lattices(), rows, offsets[-size:], weights[-size:], time, self._half_life)
        return learned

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
        offsets, weights, time = weigh(times, self._parts, self._half_life)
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

    def arrays(self) -> dict[str, Array]:
        arrays = {} if self._columns is None else storage.lattice_arrays(self._columns)
        if self._queued:
            arrays |= storage.queue_arrays(self._queue[: self._queued])
            if self._half_life < math.inf:
                arrays["times"] = self._times[: self._queued]
        return arrays

    def restore(self, arrays: snapshot.Arrays) -> None:
        if "ledgers" in arrays:
            self._columns = storage.take_lattices(arrays, self._options.columns, self._capacity)
        if "queue" in arrays:
            rows = storage.take_queue(arrays, self._queue.shape[1], self._room)
            times = arrays.take("times", np.float64, len(rows)) if self._half_life < math.inf else 0
            self._allocate_queue()
            self._queue[: len(rows)], self._times[: len(rows)], self._queued = rows, times, len(rows)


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
        columns.knots[column, :size], ranks[::2], ranks[1::2], count, batch_means.covariance(ledger, count)
    )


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
