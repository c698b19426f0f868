"""Ordered starts: where a lattice's units first go, so that it need not untangle itself."""

import math

import numpy as np

from equiquant.vector import lattice
from equiquant_api.arrays import Array, Floats

# Enough to turn the lattice towards directions that stand out, and too few to turn it by chance where none does.
POWER_STEPS = 3
MARGIN = 0.02  # The share of the points that a grid leaves out at each end, so that outliers do not stretch it.
SLAB_POINTS_PER_UNIT = 16  # With fewer, chance would crumple the lattice.


def even_grid(points: Floats, shape: tuple[int, ...]) -> Floats:
    """An even grid over the points, with its longest side along their widest direction."""
    mean = points.mean(axis=0)
    centred = points - mean
    longest_first = np.argsort(np.negative(shape), kind="stable")
    spanning_axes = longest_first[: points.shape[1]]
    directions = _widest_directions(centred, len(spanning_axes))
    low, high = np.quantile(np.einsum("nd,dk->nk", centred, directions), [MARGIN, 1 - MARGIN], axis=0)
    coordinates = low + _levels(shape, spanning_axes) * (high - low)
    grid = mean + np.einsum("uk,dk->ud", coordinates, directions)
    return np.asarray(grid.clip(points.min(axis=0), points.max(axis=0)))


def _widest_directions(centred: Floats, count: int) -> Floats:
    """Roughly the leading principal directions, as columns, by power iteration from the widest axes."""
    widest_axes = np.argsort(-centred.var(axis=0), kind="stable")[:count]
    directions = np.zeros((centred.shape[1], count))
    directions[widest_axes, range(count)] = 1
    for _ in range(POWER_STEPS):
        # These are einsums because BLAS would round differently with each number of threads.
        along = np.einsum("nd,dk->nk", centred, directions)
        directions = np.linalg.qr(np.einsum("nd,nk->dk", centred, along)).Q
    return directions


def _levels(shape: tuple[int, ...], spanning_axes: Array) -> Floats:
    """Each unit's place between 0 and 1 along these axes of the lattice. Any other axes subdivide the first."""
    index = lattice.indices(shape)
    levels: Floats = (index[:, spanning_axes] + 0.5) / np.take(shape, spanning_axes)
    spare_axes = [axis for axis in range(len(shape)) if axis not in spanning_axes]
    if spare_axes:
        spare_sides = np.take(shape, spare_axes)
        ranks = np.ravel_multi_index(index[:, spare_axes].T, spare_sides)
        levels[:, 0] += ((ranks + 0.5) / spare_sides.prod() - 0.5) / max(shape)
    return levels


def quantile_grid(points: Floats, shape: tuple[int, ...]) -> Floats:
    """A lattice with as many points in each cell: slabs along the first axis, each cut along the next, and so on."""
    slabs = shape[0]
    levels = (np.arange(slabs) + 0.5) / slabs
    slab_medians = np.quantile(points[:, 0], levels)
    if len(shape) == 1:
        return slab_medians[:, None]

    units_per_slab = math.prod(shape[1:])
    # Slabs overlap where they would otherwise hold too few points.
    size = min(max(len(points) // slabs, SLAB_POINTS_PER_UNIT * units_per_slab), len(points))
    starts = (levels * len(points) - size / 2).clip(0, len(points) - size).astype(int)
    order = np.argsort(points[:, 0], kind="stable")
    slab_grids = [quantile_grid(points[order[start : start + size], 1:], shape[1:]) for start in starts]
    return np.column_stack([slab_medians.repeat(units_per_slab), np.concatenate(slab_grids)])
