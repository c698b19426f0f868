"""One channel of a vector map: it cuts the stream into fixed windows, so that the caller's batches leave no trace."""

from typing import Any

import numpy as np

from equiquant import snapshot
from equiquant.jit import kernel
from equiquant.simd.inlining import unsigned
from equiquant.vector import moments
from equiquant.vector.nearest.exact import copy_finite
from equiquant.vector.rules import RULES
from equiquant.vector.rules.arrays import read_only, within
from equiquant.vector.rules.reservoir import Reservoir
from equiquant.vector.rules.rule import Rule
from equiquant_api.arrays import Array, Floats
from equiquant_api.options import VectorOptions

CHEAP_START = 2**17  # In rows x units x dim.
DRAFT_BITS = 4


class Learner:
    """Rows gather in a start buffer until the rule can start from them. After that the buffer holds the last window."""

    def __init__(self, options: VectorOptions) -> None:
        self._options, self._kind = options, RULES[options.rule]
        self._rule: Rule[Any] | None = None
        self._draft: tuple[Rule[Any], int, int] | None = None
        self._use(np.empty((0, options.dim)))
        self._moments = moments.no_moments(0)
        self._filled = 0
        self._idle = 0  # Rows of the other channel since this one's last row,
        self._window_idle = 0  # and since its last full window.

    @staticmethod
    def state_bytes(options: VectorOptions) -> int:
        kind = RULES[options.rule]
        covariance = (options.dim + 2) * options.dim if options.dim <= moments.MAX_CLEAN_DIM else 0
        return kind.state_bytes(options) + 8 * (
            (kind.start_rows(options) + Reservoir.capacity(options)) * options.dim + covariance
        )

    @property
    def empty(self) -> bool:
        return self._rule is None and not self._filled

    def learn(self, rows: Array) -> int:
        """Learn the finite rows, and count them."""
        at = learned = 0
        while at < len(rows):
            if self._rule is None:
                self._make_room(len(rows) - at)
            before = self._filled
            at, self._filled = _admit(rows, at, self._buffer, before)
            learned += self._filled - before
            if self._rule and self._filled > before:
                self._rule.learn(self._rows[before : self._filled], self._idle)
                self._idle = 0
            # The buffer may have been full already, if the last call was interrupted here.
            if self._rule and self._filled == len(self._rows):
                self._review(self._rule)
            elif not self._rule and self._filled == self._kind.start_rows(self._options):
                self._start()
        return learned

    def wait(self, rows: int) -> None:
        """Note that the other channel has learned this many rows."""
        if self._rule and self._rule.shared_clock:
            self._idle += rows
            self._window_idle += rows

    def rule(self) -> Rule[Any]:
        """The rule, or while the start buffer fills, a draft that has learned the buffer."""
        if self._rule:
            return self._rule
        # Where a start is costly, its length is rounded down, so that reads between single rows can share one.
        rows = self._filled
        cheap = rows * self._options.units * self._options.dim < CHEAP_START
        first = rows if cheap else rows - rows % (1 << max(rows.bit_length() - DRAFT_BITS, 0))
        if self._draft and self._draft[1] == first:
            draft, _, done = self._draft
        else:
            draft, done = self._kind(self._options), first
            draft.start(self._rows[:first])
        if done < rows:
            draft.learn(self._rows[done:rows], 0)
        self._draft = draft, first, rows
        return draft

    def recent(self) -> Floats:
        """A copy of the latest rows, up to a window of them."""
        rows = self._rows if self._rule else self._rows[: self._filled][-self._kind.window_rows(self._options) :]
        return read_only(rows.copy())

    def moments(self) -> Floats:
        """A copy of the moments, with the unfinished window in them."""
        result = self._moments.copy() if self._rule else moments.no_moments(self._options.dim)
        if self._filled:
            moments.absorb(result, self._rows[: self._filled], 1, self._fade())
        return result

    def arrays(self) -> dict[str, Array]:
        """A channel's arrays in a snapshot.

        rows     float64 (n, dim)        the start buffer; once the rule has started, a window whose oldest row is
                                         overwritten next
        counts   int64 (3)               once started: that row's index, and the two counts of idle rows
        moments  float64 (dim + 2, dim)  once started: see moments.py; (0, 0) where dim is too large
        rule.*                           once started: see the rule's `state`
        """
        if self._rule is None:
            return {"rows": self._rows[: self._filled]}
        counts = np.array([self._filled, self._idle, self._window_idle], np.int64)
        own = {"rows": self._rows, "counts": counts, "moments": self._moments}
        return own | snapshot.nested("rule", self._rule.arrays())

    def restore(self, arrays: snapshot.Arrays) -> None:
        options = self._options
        self._use(arrays.take("rows", np.float64, None, options.dim))
        if "counts" not in arrays:
            self._filled = len(self._rows)
            snapshot.require(self._filled <= self._kind.start_rows(options), "the start buffer is too long")
            return
        counts = arrays.take("counts", np.int64, 3)
        self._filled, self._idle, self._window_idle = counts.tolist()
        fits = within(counts, 0, 2**62) and self._filled <= len(self._rows) == self._kind.window_rows(options)
        snapshot.require(fits, "the window does not fit the map")
        self._moments = arrays.take("moments", np.float64, *moments.no_moments(options.dim).shape)
        snapshot.require(moments.is_sound(self._moments), "the covariance is out of range")
        self._rule = self._kind(options)
        self._rule.restore(arrays.under("rule"))

    def _use(self, buffer: Floats) -> None:
        self._buffer, self._rows = buffer, read_only(buffer)

    def _make_room(self, more: int) -> None:
        size = min(max(self._filled + more, 2 * self._filled), self._kind.start_rows(self._options))
        if len(self._buffer) < min(self._filled + more, size):
            self._use(np.concatenate([self._rows[: self._filled], np.empty((size - self._filled, self._options.dim))]))

    def _start(self) -> None:
        rule = self._kind(self._options)
        rule.start(self._rows)
        self._moments = moments.no_moments(self._options.dim)
        moments.absorb(self._moments, self._rows, 1, 1.0)
        window = self._buffer[-self._kind.window_rows(self._options) :].copy()
        self._buffer, self._rows, self._filled = window, read_only(window), 0
        self._rule, self._draft = rule, None

    def _review(self, rule: Rule[Any]) -> None:
        if not rule.review(self._rows):
            self._start()
            return
        # A row's covariance costs dim^2 and its search units x dim, so wide rows on small lattices are thinned.
        dim = self._options.dim
        stride = min(dim * dim // (self._options.units * dim // 64 + 32), len(self._rows) // 32) | 1
        moments.absorb(self._moments, self._rows, stride, self._fade())
        self._filled = self._window_idle = 0

    def _fade(self) -> float:
        return float(0.5 ** ((self._filled + self._window_idle) / self._rule.half_life)) if self._rule else 1.0


@kernel()
def _admit(rows: Array, at: int, buffer: Floats, filled: int) -> tuple[int, int]:
    """Copy finite rows from `at` on until the buffer is full. Returns the new positions in both."""
    while at < len(rows) and filled < len(buffer):
        filled += copy_finite(rows, unsigned(at), buffer, unsigned(filled))
        at += 1
    return at, filled
