"""Distances and nearest units in double precision, at any magnitude."""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inner, inner_sum
from equiquant_api.arrays import Array, Floats

LARGEST = float(np.finfo(np.float64).max)
# Sums of squares between these have neither overflowed nor lost digits. Others are redone after an exact rescaling.
SAFE_LOW, SAFE_HIGH, RESCALE = 1e-280, 1e280, 2.0**600
SHORT = 7  # Up to this dim, entering a vectorised loop costs more than it saves.


@inner_sum
def _long_square(a: Array, i: int, b: Array, j: int) -> float:
    total = 0.0
    for axis in range(a.shape[1]):
        total += (a[i, axis] - b[j, axis]) ** 2
    return total


@inner
def square(a: Array, i: int, b: Array, j: int) -> float:
    """The squared distance between the rows a[i] and b[j]."""
    if a.shape[1] > SHORT:
        return _long_square(a, i, b, j)
    total = 0.0
    for axis in range(SHORT):
        if axis < a.shape[1]:
            total += (a[i, axis] - b[j, axis]) ** 2
    return total


@inner
def distance(a: Array, i: int, b: Array, j: int) -> float:
    """The distance between the finite rows a[i] and b[j]."""
    total = square(a, i, b, j)
    if SAFE_LOW < total < SAFE_HIGH:
        return math.sqrt(total)
    before, after = (1 / RESCALE, 1.0) if total > 1 else (1.0, RESCALE)
    total = 0.0
    for axis in range(a.shape[1]):
        total += ((a[i, axis] * before - b[j, axis] * before) * after) ** 2
    return min(math.sqrt(total) / (before * after), LARGEST)


@kernel()
def nearest(rows: Floats, row: int, units: Floats, first: int, last: int) -> tuple[int, float]:
    """The nearest of units[first:last] to a finite row, and its distance. The first wins a tie."""
    code, best, least = first, np.inf, np.inf
    for unit in range(first, last):
        total = square(rows, row, units, unit)
        if total < least and math.sqrt(total) < best:  # Distances decide, so that ranges can be searched in parts.
            code, best, least = unit, math.sqrt(total), total
    if SAFE_LOW < least < SAFE_HIGH:
        return code, best
    best = distance(rows, row, units, code)
    for unit in range(first, last if best else first):
        length = distance(rows, row, units, unit)
        if length < best:
            code, best = unit, length
    return code, best


@inner
def copy_finite(source: Array, i: int, target: Floats, j: int) -> bool:
    """Copy source[i] to target[j] if it is finite, and say whether it is."""
    finite = True
    for axis in range(source.shape[1]):
        finite &= abs(source[i, axis]) < np.inf
    if finite:
        for axis in range(source.shape[1]):
            target[j, axis] = source[i, axis]
    return finite
