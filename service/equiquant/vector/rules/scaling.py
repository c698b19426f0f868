"""The stream's recent centre and radius, which let one set of settings serve data of any offset and scale.

A frame is a float64 array: the fields below, then each axis's centre, then each axis's share of the squared radius.
Rules see *points*: rows less the centre, over the radius, and drawn in to the frame's reach if they lie beyond it.
"""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inner, inner_sum
from equiquant.simd.lanes import LANES
from equiquant.vector.nearest.exact import LARGEST
from equiquant.vector.rules.arrays import within
from equiquant_api.arrays import Array, Floats

RADIUS = 0  # Root-mean-square distance from the centre.
EXTENT = 1  # Typical distance of the units from the centre, in radii; at least 1.
MISFIT = 2  # How long and how badly the units have been too far from the stream, by the stream's own spread.
KURTOSIS = 3  # Of the distances from the centre: 1 on a sphere, 1.4 in a square, 2 for a Gaussian in a plane.
FIELDS = 4

REACH = 8.0  # In radii. A cluster that holds over 1 / REACH^2 of the rows widens the frame until it is inside.
CUBE_DIAGONAL = 3.5  # In radii, where the cube is evenly filled.
HEAVIEST_TAILS = 6.0
RENEWAL, TAIL_RENEWAL = 0.5, 0.125  # The weight of each new window.
STEADY = 0.02  # A window's squared offset from the centre, over its variance.
SMALLEST_RADIUS = 1e-300
FARTHEST = 1e12  # In radii. Its square still fits single precision.
TRUSTED = 0.98  # The share of the first rows that count at their full distance.
ENOUGH_VARIETY = 16  # Rows that are no repeats.
WORST_MISFIT = 2.0**16


def centre(frame: Floats) -> Floats:
    return frame[FIELDS : (len(frame) + FIELDS) // 2]


def variances(frame: Floats) -> Floats:
    return frame[(len(frame) + FIELDS) // 2 :]


def is_sound(frame: Floats) -> bool:
    fields = frame[RADIUS] >= SMALLEST_RADIUS and 1 <= frame[EXTENT] <= FARTHEST and frame[MISFIT] >= 0
    return bool(fields and 0.5 <= frame[KURTOSIS] <= 2 * HEAVIEST_TAILS and within(variances(frame), 0, 1))


def changes(rows: Floats) -> Floats:
    """The rows without immediate repeats. A stream that rests on one value says nothing of its spread."""
    return rows[np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)]]


def first_frame(rows: Floats) -> Floats:
    """A frame around these rows that the farthest few do not sway."""
    middle = np.sort(rows, axis=0)[len(rows) // 2]
    with np.errstate(over="ignore"):
        offsets = np.abs(rows - middle).clip(max=LARGEST)
    sizes = offsets.max(axis=1)
    cap = max(np.quantile(sizes[sizes > 0], TRUSTED, method="lower") if sizes.any() else 0, SMALLEST_RADIUS)
    squares = (offsets / np.maximum(sizes, cap)[:, None]) ** 2
    spread, totals = squares.mean(axis=0), squares.sum(axis=1)
    kurtosis = np.mean((totals / (totals.mean() or 1)) ** 2).clip(1, HEAVIEST_TAILS)
    radius = min(max(float(cap) * math.sqrt(spread.sum()), SMALLEST_RADIUS), LARGEST)
    return np.concatenate([[radius, 1.0, 0.0, kurtosis], middle, spread / (spread.sum() or 1)])


def to_rows(frame: Floats, points: Array) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(centre(frame) + points * frame[RADIUS]).clip(-LARGEST, LARGEST)


@kernel(reorder=True)
def to_points(frame: Floats, rows: Floats, points: Array) -> int:
    """Fill in the points of these rows, and count those that were beyond reach."""
    inverse, strays = 1 / frame[RADIUS], 0
    for row in range(len(rows)):
        total = 0.0
        for axis in range(rows.shape[1]):
            offset = (rows[row, axis] - frame[FIELDS + axis]) * inverse
            points[row, axis] = min(max(offset, -FARTHEST), FARTHEST)
            total += points[row, axis] ** 2
        if total > REACH * REACH:
            strays += 1
            for axis in range(rows.shape[1]):
                points[row, axis] *= REACH / math.sqrt(total)
    return strays


@inner_sum
def _add_point(points: Array, row: int, sums: Floats, squares: Floats) -> float:
    total = 0.0
    for axis in range(points.shape[1]):
        value = np.float64(points[row, axis])
        sums[axis] += value
        squares[axis] += value * value
        total += value * value
    return total


@inner
def _sum_changes(rows: Floats, points: Array, sums: Floats, squares: Floats) -> tuple[int, float]:
    """Sum by axis over the rows that are no repeats. Returns their count and kurtosis."""
    count, second, fourth = 0, 0.0, 0.0
    for row in range(1, len(rows)):
        for other in range(rows.shape[1]):
            if rows[row, other] != rows[row - 1, other]:
                total = _add_point(points, row, sums, squares)
                count, second, fourth = count + 1, second + total, fourth + total * total
                break
    return count, min(count * fourth / second**2, HEAVIEST_TAILS) if fourth else 1.0


@inner
def _judge(frame: Floats, sums: Floats, squares: Floats, count: int, kurtosis: float) -> None:
    """Update the misfit and the kurtosis from a window's own spread."""
    offset = variance = 0.0
    for axis in range(len(sums)):
        offset += (sums[axis] / count) ** 2
        variance += max(squares[axis] / count - (sums[axis] / count) ** 2, 0)
    ratio = min(frame[EXTENT] / math.sqrt(variance), WORST_MISFIT)
    frame[MISFIT] = frame[MISFIT] + math.log2(2 * ratio / REACH) if ratio > REACH else 0
    if offset < STEADY * variance:  # A jump is no tail. Nor is one outlier, hence the slow harmonic mean.
        frame[KURTOSIS] /= 1 + TAIL_RENEWAL * (frame[KURTOSIS] / kurtosis - 1)


@inner
def _move_units(tiles: Array, units: int, shifts: Floats, zoom: float) -> float:
    """Returns the units' extent: a geometric mean, which a few far units hardly move."""
    logs = 0.0
    for unit in range(units):
        total = 0.0
        for axis in range(len(shifts)):
            point = min(max((tiles[unit // LANES, axis, unit % LANES] - shifts[axis]) * zoom, -FARTHEST), FARTHEST)
            tiles[unit // LANES, axis, unit % LANES] = point
            total += point * point
        logs += math.log(total) if total > 1 else 0
    return min(math.exp(logs / units / 2), FARTHEST)


@kernel()
def follow(frame: Floats, rows: Floats, points: Array, tiles: Array, units: int) -> int:
    """Move the frame towards a window of rows, but not the units with it. Counts the rows that are no repeats."""
    dim = rows.shape[1]
    sums, squares, shifts = np.zeros(dim), np.zeros(dim), np.empty(dim)
    count, kurtosis = _sum_changes(rows, points, sums, squares)
    if count >= ENOUGH_VARIETY:
        _judge(frame, sums, squares, count, kurtosis)
    weight, radius, total = RENEWAL / len(rows), frame[RADIUS], 0.0
    for axis in range(dim):
        mean, old = weight * sums[axis], frame[FIELDS + axis]
        squares[axis] = max((1 - weight * count) * frame[FIELDS + dim + axis] + weight * squares[axis] - mean**2, 0)
        total += squares[axis]
        frame[FIELDS + axis] = min(max(old + mean * radius, -LARGEST), LARGEST)
        shifts[axis] = (frame[FIELDS + axis] - old) / radius
    for axis in range(dim):
        frame[FIELDS + dim + axis] = squares[axis] / total if total else 0
    frame[RADIUS] = min(max(radius * math.sqrt(total), SMALLEST_RADIUS), LARGEST)
    frame[EXTENT] = _move_units(tiles, units, shifts, radius / frame[RADIUS])
    return count
