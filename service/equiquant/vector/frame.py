"""The stream's recent centre and radius, which let one set of settings serve data of any offset and scale.

A frame is a float64 array: the fields below, then each axis's centre, then each axis's share of the squared radius.
Rules see *points*: rows less the centre, over the radius, and drawn in to the frame's reach if they lie beyond it.
"""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant.vector.exact import LARGEST
from equiquant.vector.lanes import LANES
from equiquant_protos.arrays import Array, Floats

RADIUS = 0  # Root-mean-square distance from the centre.
EXTENT = 1  # Typical distance of the units from the centre, in radii; at least 1.
FIELDS = 2

REACH = 8.0  # In extents. A cluster that holds over 1 / REACH^2 of the rows widens the frame until it is inside.
DIAMETER = 3.5  # In radii: the diagonal of a uniformly filled cube.
RENEWAL = 0.5  # The weight of each new window.
SMALLEST_RADIUS, LARGEST_RADIUS = 1e-300, 1e307
FARTHEST = 1e12  # In radii. Its square still fits single precision.
TRUSTED = 0.98


def centre(frame: Floats) -> Floats:
    return frame[FIELDS : len(frame) // 2 + 1]


def variances(frame: Floats) -> Floats:
    return frame[len(frame) // 2 + 1 :]


def changes(rows: Floats) -> Floats:
    """The rows without immediate repeats. A stream that rests on one value says nothing of its spread."""
    return rows[np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)]]


def first_frame(rows: Floats) -> Floats:
    """A frame around these rows that the farthest few do not sway."""
    middle = np.sort(rows, axis=0)[len(rows) // 2]
    with np.errstate(over="ignore"):
        offsets = np.abs(rows - middle).clip(max=LARGEST_RADIUS)
    sizes = offsets.max(axis=1)
    cap = max(np.quantile(sizes[sizes > 0], TRUSTED, method="lower") if sizes.any() else 0, SMALLEST_RADIUS)
    spread = np.mean((offsets / np.maximum(sizes, cap)[:, None]) ** 2, axis=0)
    radius = min(max(float(cap) * math.sqrt(spread.sum()), SMALLEST_RADIUS), LARGEST_RADIUS)
    return np.concatenate([[radius, 1.0], middle, spread / (spread.sum() or 1)])


def to_rows(frame: Floats, points: Array) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(centre(frame) + points * frame[RADIUS]).clip(-LARGEST, LARGEST)


@kernel(reorder=True)
def to_points(frame: Floats, rows: Floats, points: Array) -> int:
    """Fill in the points of these rows, and count those that were beyond reach."""
    inverse, reach, strays = 1 / frame[RADIUS], REACH * frame[EXTENT], 0
    for row in range(len(rows)):
        total = 0.0
        for axis in range(rows.shape[1]):
            offset = (rows[row, axis] - frame[FIELDS + axis]) * inverse
            points[row, axis] = min(max(offset, -FARTHEST), FARTHEST)
            total += points[row, axis] ** 2
        if total > reach * reach:
            strays += 1
            for axis in range(rows.shape[1]):
                points[row, axis] *= reach / math.sqrt(total)
    return strays


@kernel()
def follow(frame: Floats, rows: Floats, points: Array, tiles: Array, units: int) -> int:
    """Move the frame towards a window of rows, but not the units with it. Counts the rows that are no repeats."""
    dim = rows.shape[1]
    sums, squares, count = np.zeros(dim), np.zeros(dim), 0
    for row in range(1, len(rows)):
        for other in range(dim):
            if rows[row, other] != rows[row - 1, other]:
                count += 1
                for axis in range(dim):
                    sums[axis] += points[row, axis]
                    squares[axis] += points[row, axis] ** 2
                break

    weight, radius, total = RENEWAL / len(rows), frame[RADIUS], 0.0
    shifts = np.empty(dim)
    for axis in range(dim):
        mean, old = weight * sums[axis], frame[FIELDS + axis]
        squares[axis] = max((1 - weight * count) * frame[FIELDS + dim + axis] + weight * squares[axis] - mean**2, 0)
        total += squares[axis]
        frame[FIELDS + axis] = min(max(old + mean * radius, -LARGEST), LARGEST)
        shifts[axis] = (frame[FIELDS + axis] - old) / radius
    for axis in range(dim):
        frame[FIELDS + dim + axis] = squares[axis] / total if total else 0
    frame[RADIUS] = min(max(radius * math.sqrt(total), SMALLEST_RADIUS), LARGEST_RADIUS)

    zoom, logs = radius / frame[RADIUS], 0.0
    for unit in range(units):
        total = 0.0
        for axis in range(dim):
            point = min(max((tiles[unit // LANES, axis, unit % LANES] - shifts[axis]) * zoom, -FARTHEST), FARTHEST)
            tiles[unit // LANES, axis, unit % LANES] = point
            total += point * point
        logs += math.log(total) if total > 1 else 0
    frame[EXTENT] = min(math.exp(logs / units / 2), FARTHEST)  # A geometric mean, which a few far units hardly move.
    return count
