"""Keeps a channel's memories: its latest rows, and a sketch for each long half-life."""

from collections.abc import Callable
from functools import cache
from typing import Self

import numpy as np

from equiquant import snapshot
from equiquant.distribution import Distribution
from equiquant.jit import kernel_rows
from equiquant.scalar.rules.auto.memories import HALF_LIVES, KEPT_ROWS, LONG, REACH, SHORT, restart_if_stale
from equiquant.scalar.rules.auto.scores import CELLS, Scores
from equiquant.scalar.rules.mer import FLOAT_BYTES, KNOT_BYTES, Mer
from equiquant.scalar.rules.queue import Queue
from equiquant.scalar.rules.rule import Reading, Rule, parts_per_column
from equiquant.scalar.rules.timed_rows import TimedRows
from equiquant.scalar.sketch import storage
from equiquant.scalar.sketch.knots import capacity_for
from equiquant.scalar.sketch.sketches import HEADER, Sketches
from equiquant_api.arrays import Array, Floats
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import ScalarOptions

# A *step* is the rows that are scored together, against the memories from before them. It is a batch, since a caller
# codes a batch before the map learns it. But tiny batches are gathered, and of a large one only the end is scored.
SHORTEST_STEP = 16
LONGEST_STEP = 2048
ROOM = KEPT_ROWS + LONGEST_STEP + 1
# The sketches learn once this many rows wait, which is little beside their half-lives.
WAITING_ROWS = 128
# The sketch that never fades is compared with the longest that does after each so many rows.
REVIEW_ROWS = 4096
# A memory reaches back far enough to give each cell a few rows.
HALF_LIFE_PER_LEVEL = 0.5
# A short memory is read from this many half-lives of rows, after which a sketch would have forgotten them.
READ_REACH = 14

EQUAL_WEIGHTS = np.ones(ROOM)


class AutoMer(Rule):
    """Chooses a half-life for each part. Age is counted in the rows of this channel, so it ignores the map's clock.

    Once it has rows, a snapshot holds `counts`, as int64: all rows, and the last that wait to be scored and to be
    sketched. Beside it are the arrays of `Queue` and `Scores`, and under `long0` to `long2` those of the sketches.
    """

    clean_methods = Mer.clean_methods

    def __init__(self, options: ScalarOptions) -> None:
        self._options = options
        self._parts = options.columns * parts_per_column(options)
        self._capacity = capacity_for(options.levels)
        self._latest = Queue(ROOM, self._parts, options.complex)
        self._long: tuple[Sketches, ...] = ()
        self._scores = Scores.empty(self._parts)
        self._rows = 0
        self._unscored = 0
        self._unsketched = 0

    @classmethod
    def settle(cls, options: ScalarOptions) -> ScalarOptions:
        return Mer.settle(options)

    @classmethod
    def most_levels(cls, options: ScalarOptions) -> int:
        return Mer.most_levels(options)

    @classmethod
    def state_bytes(cls, options: ScalarOptions) -> int:
        sketch = KNOT_BYTES * capacity_for(options.levels) + HEADER.itemsize
        part = len(LONG) * sketch + FLOAT_BYTES * (ROOM + len(HALF_LIVES) * (CELLS + 1))
        return options.columns * parts_per_column(options) * part + 2 * FLOAT_BYTES * ROOM

    def learn(self, samples: Array, time: float | Floats, weights: Floats | None = None) -> int:
        if weights is not None and not weights.all():
            samples, weights = samples[weights > 0], weights[weights > 0]
        if not len(samples):
            return 0
        if not self._long:
            self._long = tuple(Sketches.empty(self._parts, self._capacity) for _ in LONG)
        reviews = self._rows // REVIEW_ROWS

        learned = 0
        step = max(len(samples) - LONGEST_STEP, 0)
        if step:
            learned += self._learn_unscored(samples[:step], None if weights is None else weights[:step])
        learned += self._learn_step(samples[step:], None if weights is None else weights[step:])
        if self._rows // REVIEW_ROWS > reviews:
            restart_if_stale(self._long[-1], self._long[-2])
        return learned

    def read(self, parts: slice, least_half_life: float = 0) -> Reading:
        if not self._long:
            return lambda: [None] * (parts.stop - parts.start)
        chosen = self._best(parts, least_half_life)
        # A memory is empty where a column's rows within its reach are all missing. A longer one then stands in.
        stand_ins = range(max(chosen.min(), len(SHORT)), len(HALF_LIVES))
        readings = {memory: self._reading(parts, memory) for memory in sorted({*chosen.tolist(), *stand_ins})}

        def distributions() -> list[Distribution | None]:
            found: list[Distribution | None] = []
            for part, best in enumerate(chosen):
                memories = (best, *(memory for memory in stand_ins if memory > best))
                found.append(next(filter(None, (readings[memory](part) for memory in memories)), None))
            return found

        return distributions

    def half_lives(self) -> Floats:
        return np.asarray(HALF_LIVES[self._best(slice(None), 0)])

    def copy(self) -> Self:
        twin = type(self)(self._options)
        twin._latest = self._latest.copy()
        twin._long = tuple(sketches.copy(slice(None)) for sketches in self._long)
        twin._scores = self._scores.copy(slice(None))
        twin._rows = self._rows
        twin._unscored = self._unscored
        twin._unsketched = self._unsketched
        return twin

    def reorder(self, parts: Array) -> None:
        self._latest.rows[:] = self._latest.rows[:, parts]
        self._long = tuple(sketches.copy(parts) for sketches in self._long)
        self._scores = self._scores.copy(parts)

    def shift(self, rows: float) -> None:
        """This rule keeps its own clock."""

    def merge(self, other: Self) -> None:
        raise InvalidArgument(
            "maps with an automatic half-life cannot merge, since each has chosen its memory for the order of its own "
            "rows; feed both streams to one map, or give a number as the half-life"
        )

    def arrays(self) -> dict[str, Array]:
        if not self._long:
            return {}
        arrays = {"counts": np.array([self._rows, self._unscored, self._unsketched], np.int64)}
        for index, sketches in enumerate(self._long):
            arrays |= snapshot.nested(f"long{index}", storage.arrays_of(sketches))
        return arrays | self._latest.arrays(with_times=False) | self._scores._asdict()

    def restore(self, arrays: snapshot.Arrays) -> None:
        if "counts" not in arrays:
            return
        self._rows, self._unscored, self._unsketched = arrays.take("counts", np.int64, 3).tolist()
        self._long = tuple(
            storage.take(arrays.under(f"long{i}"), self._parts, self._capacity) for i in range(len(LONG))
        )
        self._scores = Scores.take(arrays, self._parts)
        self._latest.restore(arrays, with_times=False)
        kept = self._latest.size
        waiting_fit = 0 <= self._unscored < SHORTEST_STEP and self._unscored <= self._unsketched < WAITING_ROWS
        snapshot.require(waiting_fit and self._unsketched <= kept <= self._rows < 2**62, "its rows do not add up")
        self._latest.times[:] = np.arange(self._rows - kept, self._rows) + 1

    def _best(self, parts: slice, shortest: float) -> Array:
        return self._scores.best(parts, max(shortest, HALF_LIFE_PER_LEVEL * self._options.levels))

    def _reading(self, parts: slice, memory: int) -> Callable[[int], Distribution | None]:
        """Copy what one memory of these parts is made of. The result gives a part's distribution, outside the lock."""
        if memory < len(SHORT):
            sketches = Sketches.empty(parts.stop - parts.start, self._capacity)
            rows = self._last(min(KEPT_ROWS, int(READ_REACH * HALF_LIVES[memory]))).copy(parts)
        else:
            sketches = self._long[memory - len(SHORT)].copy(parts)
            rows = self._last(self._unsketched).copy(parts)

        @cache
        def taught() -> Sketches:
            rows.teach(sketches, HALF_LIVES[memory], self._options.complex)
            return sketches

        return lambda part: taught().distribution(part)

    def _last(self, rows: int) -> TimedRows:
        return self._latest.contents.take(slice(max(self._latest.size - rows, 0), None))

    def _learn_step(self, samples: Array, weights: Floats | None) -> int:
        learned = self._keep(samples, weights)
        self._unscored += len(samples)
        self._unsketched += len(samples)
        if self._unscored >= SHORTEST_STEP:
            rows, _, weights = self._last(KEPT_ROWS + self._unscored)
            shares = EQUAL_WEIGHTS[: len(rows)] if weights is None else weights / weights.max()
            self._scores.add(kernel_rows(rows), shares, self._unscored, self._long, self._options.complex)
            self._unscored = 0
        if self._unsketched >= WAITING_ROWS:
            self._sketch_waiting()
        return learned

    def _learn_unscored(self, samples: Array, weights: Floats | None) -> int:
        self._sketch_waiting()
        self._rows += max(len(samples) - KEPT_ROWS, 0)
        self._keep(samples[-KEPT_ROWS:], None if weights is None else weights[-KEPT_ROWS:])
        return self._sketch(samples, weights)

    def _keep(self, samples: Array, weights: Floats | None) -> int:
        """Add rows to the latest, and return how many samples are finite."""
        if self._latest.size + len(samples) >= ROOM:
            self._latest.keep_last(KEPT_ROWS if len(samples) <= LONGEST_STEP else KEPT_ROWS - len(samples))
        self._rows += len(samples)
        if weights is None:
            return self._latest.add(samples, float(self._rows), 1.0)
        return self._latest.add_timed(self._up_to_now(samples, weights))

    def _sketch_waiting(self) -> None:
        if self._unsketched:
            rows, _, weights = self._last(self._unsketched)
            self._sketch(rows, weights)
        self._unscored = self._unsketched = 0

    def _sketch(self, samples: Array, weights: Floats | None) -> int:
        """Teach the sketches the channel's last rows, and return how many samples are finite."""
        is_complex = self._options.complex
        learned = 0
        for sketches, half_life in zip(self._long, LONG, strict=True):
            if weights is None:
                reach = int(min(REACH * half_life, len(samples)))
                # Only the last sketch is sure to get every row, so its count is the one returned.
                learned = sketches.learn_evenly_spaced(samples[-reach:], float(self._rows), 1.0, half_life, is_complex)
            else:
                learned = self._up_to_now(samples, weights).teach(sketches, half_life, is_complex)
        return learned

    def _up_to_now(self, samples: Array, weights: Floats) -> TimedRows:
        return TimedRows(samples, np.arange(1 - len(samples), 1, dtype=np.float64) + self._rows, weights)
