"""The weights of a block's samples. A sample that is a half-life older than the newest weighs half as much."""

import math
from functools import lru_cache

import numpy as np

from equiquant.jit import kernel
from equiquant.scalar.blocks import MOST_ROWS
from equiquant_api.arrays import Array, Floats

# Weights are integers, whose sums are quick and exact. This is the weight of a block's newest row.
UNIT = 1 << 40
NEGLIGIBLE = UNIT >> 24
PRECISE = UNIT >> 8  # A column whose newest value weighs less than this is weighed afresh.


@lru_cache(maxsize=32)
def ramp(half_life: float, parts: int, size_bits: int) -> tuple[Floats, Array]:
    """The offsets and weights of rows that are one tick apart, newest last. A half-life of 0 makes them all alike."""
    rows = min(1 << size_bits, MOST_ROWS)
    offsets, weights, _ = weigh(np.arange(rows, dtype=np.float64) * (half_life > 0), parts, half_life or math.inf)
    return offsets, weights


@kernel()
def weigh(times: Floats, parts: int, half_life: float) -> tuple[Floats, Array, float]:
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


@kernel(reorder=True)
def moments_of(weights: Array, half_life: float) -> tuple[float, float]:
    """The sum of the weights, and of their squares."""
    if half_life == np.inf:
        return len(weights) * float(UNIT), len(weights) * float(UNIT) ** 2
    total, squares = 0, 0.0
    for i in range(len(weights)):
        total += weights[i]
        squares += float(weights[i]) ** 2
    return float(total), squares


@kernel()
def sift(x: Floats, offsets: Floats, weights: Array, parts: int, half_life: float) -> tuple[Floats, Array, float, int]:
    """The values whose parts are all finite, their weights, and the offset and weight of the newest."""
    places, count = np.empty(len(x), np.uint32), 0
    for i in range(len(x)):
        places[np.uint64(count)] = i
        count += (abs(x[i]) < np.inf) & (abs(x[np.uint64(i ^ (parts - 1))]) < np.inf)
    kept, newest, unit = np.empty(count, np.int64), -np.inf, 0
    for j in range(count):
        i = places[j]
        x[j], kept[j] = x[i], weights[i]
        newest, unit = max(newest, offsets[i]), max(unit, weights[i])
    if unit < PRECISE:
        for j in range(count):
            kept[j] = UNIT * math.exp2((offsets[places[j]] - newest) / half_life)
        unit = UNIT
    return x[:count], kept, newest, unit
