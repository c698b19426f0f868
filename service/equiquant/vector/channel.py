"""One channel of a vector map. It cuts the stream into windows of one size, so that batches leave no trace."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from equiquant import snapshot
from equiquant.jit import kernel, kernel_rows
from equiquant.simd.inlining import unsigned
from equiquant.vector import moments
from equiquant.vector.nearest.exact import copy_finite
from equiquant.vector.rules import RULES
from equiquant.vector.rules.arrays import MAX_COUNT, read_only, within
from equiquant.vector.rules.reservoir import Reservoir
from equiquant.vector.rules.rule import Rule
from equiquant_api.arrays import Array, Floats
from equiquant_api.codebooks import VectorCodebook
from equiquant_api.options import VectorOptions

CHEAP_START = 2**17  # In rows x units x dim. Below this, a draft is started anew for every read.
DRAFT_BITS = 4  # A costlier draft starts from a count of rows with this many significant bits: 8 starts a doubling.
FEWEST_COVARIANCE_ROWS = 32  # Of a window, however wide its rows are.


def train(options: VectorOptions, rows: Array) -> VectorCodebook:
    """The codebook that a new map with these settled options would learn from these rows. One must be finite."""
    channel = VectorChannel(options)
    channel.learn(kernel_rows(rows))
    return channel.rule().codebook()


@dataclass
class Draft:
    """A rule that answers reads while a channel still gathers the rows to start from."""

    rule: Rule[Any]
    started_from: int
    """How many rows it started from."""
    learned: int
    """How many it has learned, those included."""


class VectorChannel:
    """A rule, and the buffer through which rows reach it.

    At first the buffer gathers the rows that the rule will start from. After that it holds the last window of rows,
    and the oldest of them is overwritten next.
    """

    def __init__(self, options: VectorOptions) -> None:
        self._options = options
        self._rule_type = RULES[options.rule]
        self._start_rows = self._rule_type.start_rows(options)
        self._window_rows = self._rule_type.window_rows(options)
        self._rule: Rule[Any] | None = None
        self._draft: Draft | None = None
        self._set_buffer(np.empty((0, options.dim)))
        self._filled = 0  # Where in the buffer the next row goes.
        self._moments = moments.no_moments(0)
        self._stride = self._covariance_stride()
        # The rows of the other channel since this one's last row, and since its last full window.
        self._idle = 0
        self._window_idle = 0

    @staticmethod
    def state_bytes(options: VectorOptions) -> int:
        """The most memory that a channel's state can take."""
        rule_type = RULES[options.rule]
        rows = rule_type.start_rows(options) + Reservoir.capacity(options)
        if options.dim <= moments.MAX_CLEAN_DIM:
            rows += options.dim + 2
        return rule_type.state_bytes(options) + 8 * rows * options.dim

    @property
    def empty(self) -> bool:
        return self._rule is None and not self._filled

    def learn(self, rows: Array) -> int:
        """Learn the finite rows, and count them. Rows are as `kernel_rows` gives them."""
        position = 0
        learned = 0
        while position < len(rows):
            if self._rule is None:
                self._make_room(len(rows) - position)
            before = self._filled
            position, self._filled = _copy_finite_rows(rows, position, self._buffer, before)
            learned += self._filled - before
            if self._rule is None:
                if self._filled == self._start_rows:
                    self._start()
                continue
            if self._filled > before:  # An interrupted call may have left the buffer full.
                self._rule.learn(self._rows[before : self._filled], self._idle)
                self._idle = 0
            if self._filled == self._window_rows:
                self._end_window(self._rule)
        return learned

    def wait(self, rows: int) -> None:
        """Note that the other channel has learned this many rows."""
        if self._rule and self._rule.shared_clock:
            self._idle += rows
            self._window_idle += rows

    def rule(self) -> Rule[Any]:
        """The rule, or before it has started, a draft that has learned all rows so far. There must be one."""
        return self._rule or self._updated_draft().rule

    def recent(self) -> Floats:
        """A copy of the latest rows, up to a window of them, in any order."""
        rows = self._rows if self._rule else self._rows[: self._filled][-self._window_rows :]
        return read_only(rows.copy())

    def moments(self) -> Floats:
        """A copy of the moments, with the unfinished window in them."""
        result = self._moments.copy() if self._rule else moments.no_moments(self._options.dim)
        if self._filled:
            moments.add_rows(result, self._rows[: self._filled], 1, self._fade())
        return result

    def arrays(self) -> dict[str, Array]:
        """The channel's arrays in a snapshot. Before the rule has started there is only the first.

        rows     float64 (n, dim)        the buffer
        counts   int64 (3)               where in it the next row goes, and the two counts of idle rows
        moments  float64 (dim + 2, dim)  see moments.py; (0, 0) where dim is too large
        rule.*                           see the rule's `arrays`
        """
        if self._rule is None:
            return {"rows": self._rows[: self._filled]}
        counts = np.array([self._filled, self._idle, self._window_idle], np.int64)
        own = {"rows": self._rows, "counts": counts, "moments": self._moments}
        return own | snapshot.nested("rule", self._rule.arrays())

    def restore(self, arrays: snapshot.Arrays) -> None:
        dim = self._options.dim
        self._set_buffer(arrays.take("rows", np.float64, None, dim))
        if "counts" not in arrays:
            self._filled = len(self._rows)
            snapshot.require(self._filled <= self._start_rows, "the start buffer is too long")
            return
        counts = arrays.take("counts", np.int64, 3)
        self._filled, self._idle, self._window_idle = counts.tolist()
        snapshot.require(
            within(counts, 0, MAX_COUNT) and self._filled <= len(self._rows) == self._window_rows,
            "the window does not fit the map",
        )
        self._moments = arrays.take("moments", np.float64, *moments.no_moments(dim).shape)
        snapshot.require(moments.is_sound(self._moments), "the covariance is out of range")
        self._rule = self._rule_type(self._options)
        self._rule.restore(arrays.under("rule"))

    def _set_buffer(self, buffer: Floats) -> None:
        self._buffer = buffer
        self._rows = read_only(buffer)

    def _make_room(self, more: int) -> None:
        """Grow the buffer for more rows to start from. It at least doubles, so that single rows cost little."""
        needed = min(self._filled + more, self._start_rows)
        if len(self._buffer) < needed:
            size = min(max(needed, 2 * self._filled), self._start_rows)
            room = np.empty((size - self._filled, self._options.dim))
            self._set_buffer(np.concatenate([self._rows[: self._filled], room]))

    def _updated_draft(self) -> Draft:
        """A draft that depends on the rows alone, and not on which reads came before."""
        rows = self._rows[: self._filled]
        start_from = len(rows)
        if rows.size * self._options.units >= CHEAP_START:
            # Round down, so that reads between single rows can share one start.
            dropped_bits = max(start_from.bit_length() - DRAFT_BITS, 0)
            start_from -= start_from % 2**dropped_bits
        if self._draft is None or self._draft.started_from != start_from:
            rule = self._rule_type(self._options)
            rule.start(rows[:start_from])
            self._draft = Draft(rule, started_from=start_from, learned=start_from)
        if self._draft.learned < len(rows):
            self._draft.rule.learn(rows[self._draft.learned :], idle=0)
            self._draft.learned = len(rows)
        return self._draft

    def _start(self) -> None:
        """Start a new rule from all rows in the buffer."""
        rule = self._rule_type(self._options)
        rule.start(self._rows)
        self._moments = moments.no_moments(self._options.dim)
        moments.add_rows(self._moments, self._rows, 1, 1.0)
        self._set_buffer(self._buffer[-self._window_rows :].copy())
        self._filled = 0
        self._rule = rule
        self._draft = None

    def _end_window(self, rule: Rule[Any]) -> None:
        if not rule.review(self._rows):
            self._start()
            return
        moments.add_rows(self._moments, self._rows, self._stride, self._fade())
        self._filled = 0
        self._window_idle = 0

    def _covariance_stride(self) -> int:
        """One row in how many goes into the covariance, which must cost little beside the rule."""
        dim = self._options.dim
        affordable = self._options.units * dim // 64 + 32  # Products a row: a 64th of its search, and a few for free.
        stride = min(dim * dim // affordable, self._window_rows // FEWEST_COVARIANCE_ROWS)
        return stride | 1  # An odd stride visits every phase of a stream whose period is a power of two.

    def _fade(self) -> float:
        """The factor by which weights have faded since the last full window."""
        if self._rule is None:
            return 1.0
        return float(0.5 ** ((self._filled + self._window_idle) / self._rule.half_life))


@kernel()
def _copy_finite_rows(rows: Array, position: int, buffer: Floats, filled: int) -> tuple[int, int]:
    """Copy finite rows from `position` on, until the buffer is full. Returns the new positions in both."""
    while position < len(rows) and filled < len(buffer):
        filled += copy_finite(rows, unsigned(position), buffer, unsigned(filled))
        position += 1
    return position, filled
