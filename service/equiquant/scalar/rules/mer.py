"""The default rule: the fixed point of Van Hulle's maximum entropy rule, reached by counting instead of stepping."""

import math
from typing import NamedTuple, Self

import numpy as np

from equiquant import snapshot
from equiquant.distribution import Distribution
from equiquant.scalar.rules.queue import Queue
from equiquant.scalar.rules.rule import (
    LEAST_SHARE_OF_PART,
    MOST_CHANNEL_BYTES,
    Reading,
    Rule,
    parts_per_column,
    shares_parts,
)
from equiquant.scalar.rules.timed_rows import TimedRows
from equiquant.scalar.sketch import storage
from equiquant.scalar.sketch.knots import capacity_for
from equiquant.scalar.sketch.sketches import HEADER, Sketches
from equiquant_api.arrays import Array, Floats
from equiquant_api.errors import InvalidArgument
from equiquant_api.limits import LEVELS_SERVED, MIB
from equiquant_api.options import ScalarOptions

# This many rows hide the cost of a pass over a sketch. A lone column has half, to keep its snapshot within 20 kB.
QUEUE_ROWS = 1024
# From this many sketches on they leave the level 2 cache, and a pass costs so much more that the queue is made longer.
WIDE_PARTS = 64
WIDE_QUEUE_ROWS = 3072
MOST_WIDE_QUEUE_BYTES = 16 * MIB  # A snapshot holds the queue, so it is not lengthened past this.
# Every read counts the queue anew, which is slow where that makes many knots. So past its usual length, it holds no
# more than this share of the rows that the sketches remember.
MOST_QUEUED_SHARE = 1 / 8
QUEUE_ROWS_PER_LEVEL = 2  # Many levels make a sketch longer.

FLOAT_BYTES = 8
KNOT_BYTES = 3 * FLOAT_BYTES  # Its value, the mass on it, and the mass in the gap below it.


class Layout(NamedTuple):
    """The sizes of a channel's state."""

    parts: int
    capacity: int
    queue_rows: int
    usual_queue_rows: int
    """Fewer than `queue_rows` only in a wide map."""

    @classmethod
    def of(cls, options: ScalarOptions) -> "Layout":
        rows = max(QUEUE_ROWS if options.columns > 1 else QUEUE_ROWS // 2, QUEUE_ROWS_PER_LEVEL * options.levels)
        layout = cls(options.columns * parts_per_column(options), capacity_for(options.levels), rows, rows)
        if layout.bytes > MOST_CHANNEL_BYTES:
            return layout._shrunk() if options.complex else layout
        # A waveform needs the room for its frames, which also take most of its time.
        return layout._lengthened() if layout.parts >= WIDE_PARTS and options.sample_rate is None else layout

    @property
    def bytes(self) -> int:
        return self.queue_rows * self._row_bytes + self.parts * (KNOT_BYTES * self.capacity + HEADER.itemsize)

    @property
    def _row_bytes(self) -> int:
        return FLOAT_BYTES * (self.parts + 2)  # Each row of the queue has a time and a weight too.

    def _lengthened(self) -> "Layout":
        """With a wide map's queue. A map near the limit on state gains no rows, since its queue is large already."""
        fitting = MOST_WIDE_QUEUE_BYTES // self._row_bytes
        return self._replace(queue_rows=max(self.queue_rows, min(WIDE_QUEUE_ROWS, fitting)))

    def _shrunk(self) -> "Layout":
        """Half the queue, and as many knots as the limit on a map's state then leaves room for."""
        bare = Layout(self.parts, 0, self.queue_rows // 2, self.queue_rows // 2)
        fitting = (MOST_CHANNEL_BYTES - bare.bytes) // (KNOT_BYTES * self.parts)
        fewest = int(LEAST_SHARE_OF_PART * self.capacity)
        return bare._replace(capacity=min(max(fitting, fewest), self.capacity))


class Mer(Rule):
    """Keeps a sketch for each part, and a queue for small batches. Nothing is allocated before it is needed."""

    clean_methods = ("likelihood", "shortcut", "cepstrum")

    def __init__(self, options: ScalarOptions) -> None:
        self._options = options
        self._layout = Layout.of(options)
        self._half_life = float(options.half_life or options.half_life_seconds or math.inf)
        self._tick = 1.0 if options.half_life else 0.0  # The time from one row of a batch to the next.
        self._sketches: Sketches | None = None
        self._queue = Queue(self._layout.queue_rows, self._layout.parts, options.complex)

    @classmethod
    def settle(cls, options: ScalarOptions) -> ScalarOptions:
        if options.learning_rate is not None:
            raise InvalidArgument("the rule mer counts, and has no learning rate; to follow drift, give a half-life")
        return options

    @classmethod
    def most_levels(cls, options: ScalarOptions) -> int:
        return max(options.levels, LEVELS_SERVED)

    @classmethod
    def state_bytes(cls, options: ScalarOptions) -> int:
        return Layout.of(options).bytes

    def learn(self, samples: Array, time: float | Floats, weights: Floats | None = None) -> int:
        if isinstance(time, np.ndarray):
            return self._learn_timed(samples, time, weights)
        if weights is not None:
            rows = len(samples)
            times = time - self._tick * np.arange(rows)[::-1] if self._tick else np.broadcast_to(float(time), rows)
            return self._learn_timed(samples, times, weights)
        if len(samples) < self._full_queue_rows():
            return self._enqueue(samples, time)
        self._flush()
        return self._allocated().learn_evenly_spaced(samples, time, self._tick, self._half_life, self._options.complex)

    def read(self, parts: slice, least_half_life: float = 0) -> Reading:
        count = parts.stop - parts.start
        if self._sketches is None and not self._queue.size:
            return lambda: [None] * count
        copy = Sketches.empty(count, self._layout.capacity) if self._sketches is None else self._sketches.copy(parts)
        waiting = self._queue.contents.copy(parts)

        def distributions() -> list[Distribution | None]:
            waiting.teach(copy, self._half_life, self._options.complex)
            return [copy.distribution(part) for part in range(count)]

        return distributions

    def copy(self) -> Self:
        twin = type(self)(self._options)
        twin._queue = self._queue.copy()
        if self._sketches is not None:
            twin._sketches = self._sketches.copy(slice(None))
        return twin

    def reorder(self, parts: Array) -> None:
        self._queue.rows[:] = self._queue.rows[:, parts]
        if self._sketches is not None:
            self._sketches = self._sketches.copy(parts)

    def shift(self, rows: float) -> None:
        self._queue.times[:] += rows
        if self._sketches is not None:
            self._sketches.headers["time"] += rows

    def merge(self, other: Self) -> None:
        other._flush()
        if other._sketches is not None:
            self._flush()
            self._allocated().merge(other._sketches, self._half_life)

    def arrays(self) -> dict[str, Array]:
        arrays = {} if self._sketches is None else storage.arrays_of(self._sketches)
        return arrays | self._queue.arrays(with_times=self._half_life < math.inf)

    def restore(self, arrays: snapshot.Arrays) -> None:
        if storage.HEADERS in arrays:
            if shares_parts(arrays, self._options):
                shared = storage.take(arrays, self._options.columns, capacity_for(self._options.levels))
                self._sketches = storage.split_in_two(shared, self._layout.capacity)
            else:
                self._sketches = storage.take(arrays, self._layout.parts, self._layout.capacity)
        self._queue.restore(arrays, with_times=self._half_life < math.inf)
        snapshot.require(self._queue.size < self._full_queue_rows(), "its queue is too long")

    def _allocated(self) -> Sketches:
        if self._sketches is None:
            self._sketches = Sketches.empty(self._layout.parts, self._layout.capacity)
        return self._sketches

    def _full_queue_rows(self) -> int:
        """At how many rows the queue is learned. It changes only when the sketches do."""
        most, usual = self._layout.queue_rows, self._layout.usual_queue_rows
        if most == usual or self._sketches is None:
            return usual
        # Near enough, since a row's weight is about 1. The columns may be reordered, so none may be singled out.
        remembered_rows = self._sketches.headers["squares"].max()
        return min(max(usual, int(MOST_QUEUED_SHARE * remembered_rows)), most)

    def _learn_timed(self, samples: Array, times: Floats, weights: Floats | None) -> int:
        batch = TimedRows(samples, times, weights).without_weightless()
        if len(batch.times) >= self._full_queue_rows():
            self._flush()
            return batch.teach(self._allocated(), self._half_life, self._options.complex)
        learned = 0
        free = self._full_queue_rows() - self._queue.size
        for piece in (batch.take(slice(free)), batch.take(slice(free, None))):
            if len(piece.times):
                learned += self._queue.add_timed(piece)
            if self._queue.size >= self._full_queue_rows():
                self._flush()
        return learned

    def _enqueue(self, samples: Array, time: float) -> int:
        """The queue is learned exactly when it is full, so that the cuts between small batches change nothing."""
        free = self._full_queue_rows() - self._queue.size
        if len(samples) > free:
            head, rest = samples[:free], samples[free:]
            return self._enqueue(head, time - self._tick * len(rest)) + self._enqueue(rest, time)
        learned = self._queue.add(samples, time, self._tick)
        if len(samples) == free:
            self._flush()
        return learned

    def _flush(self) -> None:
        if self._queue.size:
            self._queue.contents.teach(self._allocated(), self._half_life, self._options.complex)
            self._queue.clear()
