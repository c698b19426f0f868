"""First cells of equal weight: cut the points at the median along their widest direction, and each part again."""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant.vector.rules.balanced.sample import Sample
from equiquant_api.arrays import Array, Floats

PROBES = 256  # The points of a part from which its widest direction is estimated.
POWER_STEPS = 4


def cut_into_cells(sample: Sample, units: int, seed: int) -> Array:
    """Each point's cell. There must be at least as many points as units, and no cell is then empty."""
    weights = np.minimum(sample.counts, sample.fair_share(units))  # However heavy, a point fills only one cell.
    first_guess = np.random.default_rng(seed).standard_normal(sample.points.shape[1:])
    return _cut(sample.points, weights, units, first_guess)


@kernel(reorder=True)
def _widest_direction(points: Array, members: Array, first_guess: Floats) -> Floats:
    """Roughly the leading principal direction of these points, by power iteration."""
    dim = points.shape[1]
    probes = members[:: len(members) // PROBES + 1]
    mean = np.zeros(dim)
    for point in probes:
        for axis in range(dim):
            mean[axis] += points[point, axis] / len(probes)
    direction = first_guess
    for _ in range(POWER_STEPS):
        turned = np.zeros(dim)
        for point in probes:
            along = 0.0
            for axis in range(dim):
                along += (points[point, axis] - mean[axis]) * direction[axis]
            for axis in range(dim):
                turned[axis] += (points[point, axis] - mean[axis]) * along
        square = 0.0
        for axis in range(dim):
            square += turned[axis] ** 2
        if square == 0:
            break
        for axis in range(dim):
            turned[axis] /= math.sqrt(square)
        direction = turned
    return direction


@kernel(reorder=True)
def _sort_along(points: Array, members: Array, direction: Floats) -> None:
    places = np.zeros(len(members))
    for index, point in enumerate(members):
        place = 0.0
        for axis in range(points.shape[1]):
            place += points[point, axis] * direction[axis]
        places[index] = place
    unsorted = members.copy()
    for rank, index in enumerate(np.argsort(places)):
        members[rank] = unsorted[index]


@kernel()
def _halve(weights: Floats, members: Array, units: int) -> tuple[int, int]:
    """How many of these sorted points, and how many of their units, go to the lower part."""
    total = 0.0
    for point in members:
        total += weights[point]
    lower_units = units // 2
    lower_points = 1
    lower_weight = weights[members[0]]
    while lower_points < len(members) - 1:
        weight = weights[members[lower_points]]
        if lower_weight + weight / 2 > total * lower_units / units:
            break
        lower_weight += weight
        lower_points += 1
    # Neither part may have more units than points.
    return lower_points, min(max(lower_units, units - (len(members) - lower_points)), lower_points)


@kernel()
def _cut(points: Array, weights: Floats, units: int, first_guess: Floats) -> Array:
    order = np.arange(len(points))
    cells = np.empty(len(points), np.int32)
    parts = [(0, len(points), 0, units)]  # A range of `order`, and the range of units that it is to fill.
    while parts:
        start, stop, first_unit, stop_unit = parts.pop()
        members = order[start:stop]
        if stop_unit - first_unit == 1:
            for point in members:
                cells[point] = first_unit
            continue
        _sort_along(points, members, _widest_direction(points, members, first_guess))
        lower_points, lower_units = _halve(weights, members, stop_unit - first_unit)
        parts.append((start, start + lower_points, first_unit, first_unit + lower_units))
        parts.append((start + lower_points, stop, first_unit + lower_units, stop_unit))
    return cells
