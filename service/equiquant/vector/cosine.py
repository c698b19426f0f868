"""Rows as the metric `cosine` compares them."""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined_sum
from equiquant_api.arrays import Array, Floats
from equiquant_api.codebooks import Metric


def comparable(rows: Array, metric: Metric) -> Array:
    """As `VectorCodebook.comparable`, to within rounding, for read-only rows. It is several times as fast."""
    if metric != "cosine":
        return rows
    directions = rows.astype(np.float64)
    _scale_to_length_1(directions)
    directions.setflags(write=False)
    return directions


@inlined_sum
def _squared_length(rows: Floats, row: int) -> float:
    total = 0.0
    for axis in range(rows.shape[1]):
        total += rows[row, axis] ** 2
    return total


@kernel()
def _scale_to_length_1(rows: Floats) -> None:
    """A row that is all zeros, or not finite, becomes NaN."""
    for row in range(len(rows)):
        largest = 0.0
        for axis in range(rows.shape[1]):
            largest = max(largest, abs(rows[row, axis]))
        # No square then overflows or vanishes, and exact multiples of a row become equal.
        for axis in range(rows.shape[1]):
            rows[row, axis] /= largest
        length = math.sqrt(_squared_length(rows, row))
        for axis in range(rows.shape[1]):
            rows[row, axis] /= length
