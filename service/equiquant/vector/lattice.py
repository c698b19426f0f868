"""The lattice: where units sit on it, how it is first laid over the data, and how well it is ordered."""

import math

import numpy as np

from equiquant.jit import kernel
from equiquant.vector.nearest.exact import distance
from equiquant_api.arrays import Array, Floats

# Enough to turn the lattice towards directions that stand out, and too few to turn it by chance where none does.
POWER_STEPS = 3
MARGIN = 0.02
SLAB_POINTS = 16  # For each unit of a slab.


def indices(shape: tuple[int, ...]) -> Array:
    return np.indices(shape).reshape(len(shape), -1).T


def places(shape: tuple[int, ...]) -> Floats:
    """Each unit's place on two axes or three, scaled so that opposite corners are 1 apart."""
    index = indices(shape if len(shape) > 1 else (*shape, 1))
    return np.asarray(index / max(np.linalg.norm(index[-1]), 1.0))


def spacing(shape: tuple[int, ...]) -> float:
    """The distance between the `places` of two neighbours."""
    return 1 / max(math.hypot(*(side - 1 for side in shape)), 1.0)


def ordered_grid(points: Floats, shape: tuple[int, ...]) -> Floats:
    """An even grid over the points, with its longest side along their widest direction."""
    middle = points.mean(axis=0)
    centred = points - middle
    sides = np.argsort(np.negative(shape), kind="stable")[: points.shape[1]]
    directions = np.zeros((points.shape[1], len(sides)))
    directions[np.argsort(-centred.var(axis=0), kind="stable")[: len(sides)], range(len(sides))] = 1
    for _ in range(POWER_STEPS):  # einsum, as BLAS would round by its number of threads.
        along = np.einsum("nd,dk->nk", centred, directions)
        directions = np.linalg.qr(np.einsum("nd,nk->dk", centred, along)).Q
    low, high = np.quantile(np.einsum("nd,dk->nk", centred, directions), [MARGIN, 1 - MARGIN], axis=0)
    index, spare = indices(shape), [side for side in range(len(shape)) if side not in sides]
    levels = (index[:, sides] + 0.5) / np.take(shape, sides)
    if spare:  # The lattice has more axes than the data, so those left over subdivide the first.
        lengths = np.take(shape, spare)
        levels[:, 0] += ((np.ravel_multi_index(index[:, spare].T, lengths) + 0.5) / lengths.prod() - 0.5) / max(shape)
    grid = middle + np.einsum("uk,dk->ud", low + levels * (high - low), directions)
    return np.asarray(grid.clip(points.min(axis=0), points.max(axis=0)))


def quantile_grid(points: Floats, shape: tuple[int, ...]) -> Floats:
    """A lattice with as many points in each cell: slabs along the first axis, each cut along the next, and so on."""
    side, order = shape[0], np.argsort(points[:, 0], kind="stable")
    levels = (np.arange(side) + 0.5) / side
    first = np.quantile(points[:, 0], levels)
    if len(shape) == 1:
        return first[:, None]
    # Slabs overlap where they would else hold too few points, so that chance does not crumple the lattice.
    size = min(max(len(points) // side, SLAB_POINTS * int(np.prod(shape[1:]))), len(points))
    starts = (levels * len(points) - size / 2).clip(0, len(points) - size).astype(int)
    rest = [quantile_grid(points[order[start : start + size], 1:], shape[1:]) for start in starts]
    return np.column_stack([first.repeat(len(rest[0])), np.concatenate(rest)])


def slab_order(units: Floats, shape: tuple[int, ...]) -> Array:
    """The order that lays units out as `quantile_grid` does: in slabs along the first axis, and so on."""
    order = np.arange(len(units))
    for axis in range(len(shape)):
        slabs = order.reshape(-1, int(np.prod(shape[axis:])))
        order = np.take_along_axis(slabs, units[slabs, axis].argsort(axis=1, kind="stable"), axis=1).ravel()
    return order


def link_sizes(units: Array, shape: tuple[int, ...]) -> Array:
    """For each unit, how far its links reach along each input axis: the shorter of each pair, summed over the pairs."""
    grid = units.reshape(*shape, -1)
    total = np.zeros_like(grid)
    for axis in range(len(shape)):
        links, sums = np.abs(np.diff(grid, axis=axis)).swapaxes(0, axis), total.swapaxes(0, axis)
        sums[0] += links[0]
        sums[1:-1] += np.minimum(links[:-1], links[1:])
        sums[-1] += links[-1]
    return total.reshape(units.shape)


def u_matrix(units: Floats, shape: tuple[int, ...]) -> Floats:
    """Each unit's mean distance to the units next to it along the lattice's axes."""
    grid, total, links = units.reshape(*shape, -1), np.zeros(shape), np.zeros(shape)
    for axis in range(len(shape)):
        lengths = np.hypot.reduce(np.diff(grid, axis=axis), axis=-1, initial=0)
        for end in slice(1, None), slice(-1):
            total[(slice(None),) * axis + (end,)] += lengths
            links[(slice(None),) * axis + (end,)] += 1
    return np.asarray(total / np.maximum(links, 1))


def fit(units: Floats, shape: tuple[int, ...], rows: Floats) -> tuple[float, float]:
    """The distortion and the topographic error on these rows. Diagonal neighbours count as neighbours."""
    codes, lengths = np.zeros((2, len(rows)), np.int64), np.empty(len(rows))
    _two_nearest(rows, units, codes, lengths)
    first, second = indices(shape)[codes]
    return float(np.mean(lengths**2)), float(np.mean(np.abs(first - second).max(axis=1) > 1))


@kernel()
def _two_nearest(rows: Floats, units: Floats, codes: Array, lengths: Floats) -> None:
    for row in range(len(rows)):
        best = second = np.inf
        for unit in range(len(units)):
            length = distance(rows, row, units, unit)
            if length < best:
                codes[0, row], codes[1, row], best, second = unit, codes[0, row], length, best
            elif length < second:
                codes[1, row], second = unit, length
        lengths[row] = best
