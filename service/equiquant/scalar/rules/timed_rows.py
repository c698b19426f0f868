"""Rows that each have a time, and perhaps a weight."""

from typing import NamedTuple

from equiquant.scalar.blocks import blocks
from equiquant.scalar.sketch.sketches import Sketches
from equiquant_api.arrays import Array, Floats


class TimedRows(NamedTuple):
    samples: Array
    times: Floats
    weights: Floats | None

    def take(self, rows: slice | Array) -> "TimedRows":
        weights = None if self.weights is None else self.weights[rows]
        return TimedRows(self.samples[rows], self.times[rows], weights)

    def copy(self, parts: slice) -> "TimedRows":
        weights = None if self.weights is None else self.weights.copy()
        return TimedRows(self.samples[:, parts].copy(), self.times.copy(), weights)

    def without_weightless(self) -> "TimedRows":
        """A row of weight 0 must leave no trace, not even among the extremes."""
        return self if self.weights is None or self.weights.all() else self.take(self.weights > 0)

    def teach(self, sketches: Sketches, half_life: float, is_complex: bool) -> int:
        """Count the rows, whose weights are above 0, into the sketches. Returns how many samples were finite."""
        learned = 0
        for start, rows in blocks(self.samples):
            block = slice(start, start + len(rows))
            # Copied, since a kernel would be compiled again for arrays that are strided or read-only.
            times = self.times[block].copy()
            weights = None if self.weights is None else self.weights[block].copy()
            learned += sketches.learn_timed(rows, times, weights, half_life, is_complex)
        return learned
