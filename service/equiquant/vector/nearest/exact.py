"""Distances and nearest units in double precision, at any magnitude.

A row is passed as an array and an index, since a slice of the array would need a reference count.
"""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, inlined_sum, signed, unsigned
from equiquant_api.arrays import Array, Floats

LARGEST = float(np.finfo(np.float64).max)
# A sum of squares between these has neither overflowed nor lost digits.
SAFE_LOW = 1e-280
SAFE_HIGH = 1e280
RESCALE = 2.0**600  # Brings any other sum into range. A power of two scales without rounding.
# Up to this dim, entering a vectorised loop costs more than it saves. A loop of this fixed length is unrolled instead.
SHORT_DIM = 7


@inlined_sum
def _long_squared_distance(a: Array, i: int, b: Array, j: int) -> float:
    total = 0.0
    for axis in range(a.shape[1]):
        total += (a[i, axis] - b[j, axis]) ** 2
    return total


@inlined
def _squared_distance(a: Array, i: int, b: Array, j: int) -> float:
    if a.shape[1] > SHORT_DIM:
        return _long_squared_distance(a, i, b, j)
    total = 0.0
    for axis in range(SHORT_DIM):
        if axis < a.shape[1]:
            total += (a[i, axis] - b[j, axis]) ** 2
    return total


@inlined
def distance(a: Array, i: int, b: Array, j: int) -> float:
    """The distance between the finite rows a[i] and b[j], or the largest float if it is more than that."""
    square = _squared_distance(a, i, b, j)
    if SAFE_LOW < square < SAFE_HIGH:
        return math.sqrt(square)
    # Huge values shrink before they are subtracted, which could overflow. Tiny differences grow afterwards.
    shrink = 1 / RESCALE if square > 1 else 1.0
    grow = 1.0 if square > 1 else RESCALE
    square = 0.0
    for axis in range(a.shape[1]):
        square += ((a[i, axis] * shrink - b[j, axis] * shrink) * grow) ** 2
    return min(math.sqrt(square) / (shrink * grow), LARGEST)


@kernel()
def nearest(rows: Floats, row: int, units: Floats, start: int, stop: int) -> tuple[int, float]:
    """The nearest of units[start:stop] to a finite row, and its distance. The first wins a tie."""
    code = start
    least_length = np.inf
    least_square = np.inf
    for unit in range(start, stop):
        square = _squared_distance(rows, row, units, unit)
        # Two squares can have one root. The root decides, since callers compare the lengths from several ranges.
        if square < least_square and math.sqrt(square) < least_length:
            code = unit
            least_length = math.sqrt(square)
            least_square = square
    if SAFE_LOW < least_square < SAFE_HIGH:
        return code, least_length

    # The squares may have overflowed or vanished, so look again with care.
    least_length = distance(rows, row, units, code)
    if least_length == 0:
        return code, least_length
    for unit in range(start, stop):
        length = distance(rows, row, units, unit)
        if length < least_length:
            code = unit
            least_length = length
    return code, least_length


@kernel()
def nearest_among(exact_row: Floats, units: Floats, contenders: Array, count: int) -> int:
    """The nearest of the first `count` contenders to the one row of `exact_row`. The first wins a tie."""
    code = 0
    least_length = np.inf
    for index in range(count):
        length = distance(exact_row, signed(0), units, contenders[index])
        if length < least_length:
            code = contenders[index]
            least_length = length
    return code


@inlined
def copy_row(source: Array, i: int, target: Array, j: int) -> None:
    """Copy source[i] to target[j]."""
    if source.shape[1] > SHORT_DIM:
        for axis in range(source.shape[1]):
            target[unsigned(j), axis] = source[unsigned(i), axis]
    else:
        for axis in range(SHORT_DIM):
            if axis < source.shape[1]:
                target[unsigned(j), axis] = source[unsigned(i), axis]


@inlined
def copy_finite(source: Array, i: int, target: Floats, j: int) -> bool:
    """Copy source[i] to target[j] if it is finite, and say whether it is."""
    finite = True
    if source.shape[1] > SHORT_DIM:
        for axis in range(source.shape[1]):
            finite &= abs(source[i, axis]) < np.inf
    else:
        for axis in range(SHORT_DIM):
            if axis < source.shape[1]:
                finite &= abs(source[i, axis]) < np.inf
    if finite:
        copy_row(source, i, target, j)
    return finite


@kernel()
def distances_to_units(rows: Array, units: Floats, codes: Array) -> Floats:
    """From each row to the unit of its code, or NaN for a row that is not finite."""
    distances = np.empty(len(rows))
    exact_row = np.empty((1, rows.shape[1]))
    for row in range(len(rows)):
        finite = copy_finite(rows, row, exact_row, signed(0))
        distances[row] = distance(exact_row, signed(0), units, signed(codes[row])) if finite else np.nan
    return distances
