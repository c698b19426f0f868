"""Lloyd's step: each unit goes to the mean of its cell."""

import math
from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, inlined_sum
from equiquant.vector.rules.balanced.sample import Sample
from equiquant_api.arrays import Array, Floats

# A point is left out of a mean if its squared distance from the middle of the cell is this many times their geometric
# mean. In one dimension that is 17 standard deviations. Else a single far row would take a unit away from its cell.
OUTLIER_FACTOR = 1000.0
MOST_OUTLIERS = 1 / 16  # Of a cell's points. More are a part of the cell that happens to lie apart.
FEWEST_TO_HOLD_OUT = 4  # The mean of fewer rows, less one, says too little.


class HeldOut(NamedTuple):
    """For each point, its squared distance to its unit as that would be had the point not been seen.

    A mean is nearer to its own points than to new ones, in many dimensions by more than it is nearer than the next
    unit. Penalties that were fitted to those distances would not balance new rows.
    """

    units: Array
    """-1 where the point is not held out. Its square is then the plain one, or 0 for an outlier."""
    squares: Floats


@kernel()
def group_by_unit(units_of: Array, units: int) -> tuple[Array, Array]:
    """A counting sort. The indices with the unit u are members[starts[u] : starts[u + 1]]."""
    starts = np.zeros(units + 1, np.int64)
    for unit in units_of:
        starts[unit + 1] += 1
    for unit in range(units):
        starts[unit + 1] += starts[unit]
    members = np.empty(len(units_of), np.int32)
    filled = starts.copy()
    for index, unit in enumerate(units_of):
        members[filled[unit]] = index
        filled[unit] += 1
    return members, starts


@inlined_sum
def _square_to(points: Array, point: int, place: Floats) -> float:
    total = 0.0
    for axis in range(len(place)):
        total += (points[point, axis] - place[axis]) ** 2
    return total


@kernel()
def _without_outliers(points: Array, members: Array) -> Array:
    """The middle of the cell is here the median of three of its points, along each axis."""
    middle = np.empty(points.shape[1])
    for axis in range(len(middle)):
        a = points[members[0], axis]
        b = points[members[len(members) // 2], axis]
        c = points[members[-1], axis]
        middle[axis] = max(min(a, b), min(max(a, b), c))
    squares = np.empty(len(members))
    exponents = 0
    apart = 0
    for index, point in enumerate(members):
        squares[index] = _square_to(points, point, middle)
        if squares[index] > 0:
            exponents += math.frexp(squares[index])[1]
            apart += 1
    limit = OUTLIER_FACTOR * 2 ** (exponents / max(apart, 1))
    inliers = members[squares <= limit]
    return inliers if len(members) - len(inliers) <= MOST_OUTLIERS * len(members) else members


@inlined
def _held_out_on_sphere(square: float, sum_length: float) -> float:
    """For a point x at this squared distance from the direction of a sum s, that from the direction of s - x."""
    along = (1 - square / 2) * sum_length  # x.s
    rest_square = sum_length**2 - 2 * along + 1
    return max(2 - 2 * (along - 1) / math.sqrt(rest_square), square) if rest_square > 0 else square


@kernel()
def move_to_means(sample: Sample, cells: Array, units: Array) -> HeldOut:
    """Move each unit that has points, in place."""
    points = sample.points
    held_out = HeldOut(np.full(len(points), -1, np.int32), np.zeros(len(points)))
    members, starts = group_by_unit(cells, len(units))
    for unit in range(len(units)):
        if starts[unit] == starts[unit + 1]:
            continue
        inliers = _without_outliers(points, members[starts[unit] : starts[unit + 1]])
        mean = np.zeros(points.shape[1])
        rows = 0
        for point in inliers:
            count = sample.counts[point]
            rows += count
            for axis in range(len(mean)):
                mean[axis] += np.float64(points[point, axis]) * count
        divisor = math.sqrt(np.sum(mean**2)) if sample.on_sphere else rows
        if divisor == 0:
            continue
        for axis in range(len(mean)):
            mean[axis] /= divisor
            units[unit, axis] = mean[axis]

        for point in inliers:
            square = _square_to(points, point, mean)
            held_out.squares[point] = square
            if rows >= FEWEST_TO_HOLD_OUT and sample.counts[point] == 1:  # A row that has come twice will come again.
                held_out.units[point] = unit
                if sample.on_sphere:
                    held_out.squares[point] = _held_out_on_sphere(square, divisor)
                else:
                    held_out.squares[point] = square * (rows / (rows - 1)) ** 2
    return held_out
