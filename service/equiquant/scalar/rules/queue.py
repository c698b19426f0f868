"""Gathers small batches, since a pass over a sketch costs as much as counting about a thousand samples."""

from typing import Self

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.rules.timed_rows import TimedRows
from equiquant.snapshot import Arrays, require
from equiquant_api.arrays import Array, Floats


class Queue:
    """Up to `room` rows that wait to be learned, with their times and weights. Memory is taken on first use.

    In a snapshot, while any row waits:

        queue    (rows, parts), float64   0 stands in for each value that is not finite
        gaps     (bytes,), uint8          a bit for each value of the queue, highest first, set where it is not finite
        times    (rows,), float64         only in a map that forgets
        weights  (rows,), float64         only if some rows came with weights
    """

    def __init__(self, room: int, parts: int, is_complex: bool) -> None:
        self.room = room
        self.size = 0
        self._is_complex = is_complex
        self._rows = np.empty((0, parts))
        self._times = np.empty(0)
        self._weights: Floats | None = None

    @property
    def rows(self) -> Floats:
        return self._rows[: self.size]

    @property
    def times(self) -> Floats:
        return self._times[: self.size]

    @property
    def weights(self) -> Floats | None:
        """None while no row has come with one."""
        return None if self._weights is None else self._weights[: self.size]

    @property
    def contents(self) -> TimedRows:
        return TimedRows(self.rows, self.times, self.weights)

    def add(self, samples: Array, time: float, tick: float) -> int:
        """Append rows that fit, are `tick` apart, and end at `time`. Returns how many samples are finite."""
        if not len(self._times):
            self._allocate()
        start = self.size
        self.size = end = start + len(samples)
        rows = self._rows.view(np.complex128) if self._is_complex else self._rows
        rows[start:end, 0 if samples.ndim == 1 else ...] = samples
        return _stamp_and_count(self._rows, self._times, start, end, time, tick, self._is_complex)

    def add_timed(self, batch: TimedRows) -> int:
        """`add` for rows that each have a time, and perhaps a weight."""
        start = self.size
        finite = self.add(batch.samples, 0.0, 0.0)
        self.times[start:] = batch.times
        if batch.weights is not None:
            if self._weights is None:
                self._weights = np.ones(self.room)
            self._weights[start : self.size] = batch.weights
        return finite

    def clear(self) -> None:
        self.size = 0
        self._weights = None

    def keep_last(self, rows: int) -> None:
        """Drop all earlier rows."""
        dropped = max(self.size - rows, 0)
        self._rows[: self.size - dropped] = self.rows[dropped:]
        self._times[: self.size - dropped] = self.times[dropped:]
        if self._weights is not None:
            self._weights = np.concatenate([self._weights[dropped:], np.ones(dropped)])
            if (self._weights == 1).all():
                self._weights = None
        self.size -= dropped

    def copy(self) -> Self:
        twin = type(self)(self.room, self._rows.shape[1], self._is_complex)
        if self.size:
            twin._allocate()
            twin.size = self.size
            twin.rows[:] = self.rows
            twin.times[:] = self.times
            twin._weights = None if self._weights is None else self._weights.copy()
        return twin

    def arrays(self, with_times: bool) -> dict[str, Array]:
        if not self.size:
            return {}
        gaps = ~np.isfinite(self.rows)
        arrays = {"queue": np.where(gaps, 0.0, self.rows) if gaps.any() else self.rows, "gaps": np.packbits(gaps)}
        if with_times:
            arrays["times"] = self.times
        if self.weights is not None:
            arrays["weights"] = self.weights
        return arrays

    def restore(self, arrays: Arrays, with_times: bool) -> None:
        if "queue" not in arrays:
            return
        rows = arrays.take("queue", np.float64, None, self._rows.shape[1])
        require(len(rows) < self.room, "its queue is too long")
        gaps = np.unpackbits(arrays.take("gaps", np.uint8, (rows.size + 7) // 8), count=rows.size)
        self._allocate()
        self.size = len(rows)
        self.rows[:] = np.where(gaps.reshape(rows.shape), np.nan, rows)
        self.times[:] = arrays.take("times", np.float64, len(rows)) if with_times else 0
        if "weights" in arrays:
            self._weights = np.ones(self.room)
            self._weights[: self.size] = arrays.take("weights", np.float64, len(rows))
            require((self._weights > 0).all(), "a queued row's weight is out of range")

    def _allocate(self) -> None:
        self._rows = np.empty((self.room, self._rows.shape[1]))
        self._times = np.empty(self.room)


@kernel()
def _stamp_and_count(
    rows: Floats, times: Floats, start: int, end: int, time: float, tick: float, is_complex: bool
) -> int:
    """Give the rows from `start` to `end` their times, and count their finite samples."""
    for i in range(start, end):
        times[i] = time - tick * (end - 1 - i)
    x = rows[start:end].reshape(-1)
    finite = 0
    if is_complex:
        for i in range(0, len(x), 2):
            finite += (abs(x[i]) < np.inf) & (abs(x[i + 1]) < np.inf)
    else:
        for i in range(len(x)):
            finite += abs(x[i]) < np.inf
    return finite
