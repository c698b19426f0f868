"""One channel of a vector map. It cuts the stream into windows of one size, so that batches leave no trace."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from equiquant import snapshot
from equiquant.checkpoints import checkpoint
from equiquant.jit import kernel, kernel_rows
from equiquant.simd.inlining import unsigned
from equiquant.vector import format_1
from equiquant.vector.cosine import comparable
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


def train(options: VectorOptions, batches: Iterable[Array]) -> VectorCodebook:
    """The codebook that a new map with these settled options would learn from these rows. One must be finite."""
    channel = VectorChannel(options, sample_rows=0)
    for rows in batches:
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
    """A rule, the buffer through which rows reach it, and a sample of them that fades as the rule's memory does.

    At first the buffer gathers the rows that the rule will start from. After that it holds the last window of rows,
    and the oldest of them is overwritten next.
    """

    def __init__(self, options: VectorOptions, sample_rows: int) -> None:
        self._options = options
        self._sample_rows = sample_rows
        self._rule_type = RULES[options.rule]
        self._start_rows = self._rule_type.start_rows(options)
        self._window_rows = self._rule_type.window_rows(options)
        self._rule: Rule[Any] | None = None
        self._draft: Draft | None = None
        self._set_buffer(np.empty((0, options.dim)))
        self._filled = 0  # Where in the buffer the next row goes.
        self._sample = Reservoir(0, options.dim)  # Until the rule starts, the buffer holds all rows.
        self._sampled = 0  # The rows from here to `_filled` have yet to be offered to the sample.
        self._idle = 0  # The rows of the other channel since this one's last row.

    @staticmethod
    def state_bytes(options: VectorOptions) -> int:
        """The most memory that a channel's state can take, without its sample."""
        rule_type = RULES[options.rule]
        rows = rule_type.start_rows(options) + rule_type.kept_rows(options)
        return rule_type.state_bytes(options) + 8 * rows * options.dim

    @property
    def empty(self) -> bool:
        return self._rule is None and not self._filled

    def learn(self, rows: Array) -> int:
        """Learn the finite rows, and count them. Rows are as `kernel_rows` gives them."""
        if self._options.metric == "cosine":
            rows = kernel_rows(rows[rows.any(axis=1)])  # A row of zeros has no direction.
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
                self._rule.learn(self._for_rule(self._rows[before : self._filled]), self._idle)
                if self._idle:
                    self._update_sample(self._rule, before)
                    self._sample.fade(0.5 ** (self._idle / self._rule.half_life))
                    self._idle = 0
            if self._filled == self._window_rows:
                self._end_window(self._rule)
                checkpoint()
        return learned

    def wait(self, rows: int) -> None:
        """Note that the other channel has learned this many rows."""
        if self._rule and self._rule.shared_clock:
            self._idle += rows

    def rule(self) -> Rule[Any]:
        """The rule, or before it has started, a draft that has learned all rows so far. There must be one."""
        return self._rule or self._updated_draft().rule

    def recent(self) -> Floats:
        """A copy of the latest rows, up to a window of them, in any order."""
        rows = self._rows if self._rule else self._rows[: self._filled][-self._window_rows :]
        return read_only(rows.copy())

    def sample(self) -> Floats:
        """A copy of the sample, which has no rows only if the channel is empty."""
        if self.empty or not self._sample_rows:
            return self.recent()
        if self._rule is None:
            return self._new_sample(self.rule(), self._rows[: self._filled]).rows.copy()
        self._update_sample(self._rule, self._filled)
        return self._sample.rows.copy()

    def arrays(self) -> dict[str, Array]:
        """The channel's arrays in a snapshot. Before the rule has started there is only the first.

        rows      float64 (n, dim)  the buffer
        counts    int64 (2)         where in it the next row goes, and the idle rows
        sample.*                    see `Reservoir.arrays`
        rule.*                      see the rule's `arrays`

        Format 1 had a third count, and in place of the sample the moments that format_1.py describes.
        """
        if self._rule is None:
            return {"rows": self._rows[: self._filled]}
        self._update_sample(self._rule, self._filled)
        own = {"rows": self._rows, "counts": np.array([self._filled, self._idle], np.int64)}
        return own | snapshot.nested("sample", self._sample.arrays()) | snapshot.nested("rule", self._rule.arrays())

    def restore(self, arrays: snapshot.Arrays) -> None:
        dim = self._options.dim
        self._set_buffer(arrays.take("rows", np.float64, None, dim))
        if "counts" not in arrays:
            self._filled = len(self._rows)
            snapshot.require(self._filled <= self._start_rows, "the start buffer is too long")
            return
        counts = arrays.take("counts", np.int64, 3 if arrays.version == 1 else 2)
        self._filled, self._idle = counts[:2].tolist()
        snapshot.require(
            within(counts, 0, MAX_COUNT) and self._filled <= len(self._rows) == self._window_rows,
            "the window does not fit the map",
        )
        self._rule = self._rule_type(self._options)
        self._rule.restore(arrays.under("rule"))
        self._sample = Reservoir(self._sample_rows, self._options.dim)
        self._sampled = self._filled
        if arrays.version == 1:
            window = np.roll(self._rows, -self._filled, axis=0)
            self._sample.add(read_only(format_1.stand_ins(arrays, window, self._sample_rows)))
            self._sample.add(read_only(window), _decay(self._rule))
        else:
            self._sample.restore(arrays.under("sample"))

    def _for_rule(self, rows: Floats) -> Floats:
        """Rows as the rule learns them. The sample keeps their lengths, since noise adds to rows, not to directions."""
        return comparable(rows, self._options.metric)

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
            rule.start(self._for_rule(rows[:start_from]))
            self._draft = Draft(rule, started_from=start_from, learned=start_from)
        draft = self._draft
        if draft.learned < len(rows):
            self._draft = None  # A read that is stopped must leave no draft that has learned a part of the rows.
            draft.rule.learn(self._for_rule(rows[draft.learned :]), idle=0)
            draft.learned = len(rows)
            self._draft = draft
        return draft

    def _start(self) -> None:
        """Start a new rule from all rows in the buffer."""
        rule = self._rule_type(self._options)
        rule.start(self._for_rule(self._rows))
        self._sample = self._new_sample(rule, self._rows)
        self._set_buffer(self._buffer[-self._window_rows :].copy())
        self._filled = self._sampled = 0
        self._rule = rule
        self._draft = None

    def _end_window(self, rule: Rule[Any]) -> None:
        if not rule.review(self._for_rule(self._rows)):
            self._start()
            return
        self._update_sample(rule, self._filled)
        self._filled = self._sampled = 0

    def _new_sample(self, rule: Rule[Any], rows: Floats) -> Reservoir:
        sample = Reservoir(self._sample_rows, self._options.dim)
        sample.add(rows, _decay(rule))
        return sample

    def _update_sample(self, rule: Rule[Any], end: int) -> None:
        """Offer the sample the buffer's rows up to `end`. That can wait until needed, so single rows cost less."""
        if self._sampled < end:
            self._sample.add(self._rows[self._sampled : end], _decay(rule))
            self._sampled = end


def _decay(rule: Rule[Any]) -> float:
    """The factor by which a row fades all earlier ones."""
    return float(0.5 ** (1 / rule.half_life))


@kernel()
def _copy_finite_rows(rows: Array, position: int, buffer: Floats, filled: int) -> tuple[int, int]:
    """Copy finite rows from `position` on, until the buffer is full. Returns the new positions in both."""
    while position < len(rows) and filled < len(buffer):
        filled += copy_finite(rows, unsigned(position), buffer, unsigned(filled))
        position += 1
    return position, filled
