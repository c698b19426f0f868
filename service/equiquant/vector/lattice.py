"""The lattice: the grid of one to three axes on which a map's units sit, in row-major order.

A *link* joins two units that are next to each other. On a rectangular lattice those lie along one of its axes. A
hexagonal one has two axes, and its odd rows are shifted by half a link, so that each unit has six links of one length.
"""

import math
from typing import NamedTuple

import numpy as np

from equiquant.vector.nearest import Search, distances_to_units, second_nearest
from equiquant_api.arrays import Array, Floats
from equiquant_api.options import Topology

ROW_HEIGHT = math.sqrt(3) / 2  # Of a hexagonal lattice, in links.


def indices(shape: tuple[int, ...]) -> Array:
    """Each unit's index along each axis, by (unit, axis)."""
    return np.indices(shape).reshape(len(shape), -1).T


def coordinates(shape: tuple[int, ...], topology: Topology) -> Floats:
    """Where each unit sits, by (unit, axis), in links."""
    index = indices(shape)
    if topology == "rectangular":
        return index.astype(np.float64)
    rows, columns = index.T
    return np.column_stack([rows * ROW_HEIGHT, columns + rows % 2 / 2])


def places(shape: tuple[int, ...], topology: Topology = "rectangular") -> Floats:
    """The coordinates, scaled so that opposite corners are 1 apart. A chain gets a second axis, of zeros."""
    return coordinates(shape if len(shape) > 1 else (*shape, 1), topology) / _diagonal(shape, topology)


def spacing(shape: tuple[int, ...], topology: Topology = "rectangular") -> float:
    """The distance between the `places` of two linked units."""
    return 1 / _diagonal(shape, topology)


def _diagonal(shape: tuple[int, ...], topology: Topology) -> float:
    return max(float(np.linalg.norm(coordinates(shape, topology).max(axis=0))), 1.0)


def links(shape: tuple[int, ...], topology: Topology) -> Array:
    """The two units of each link, by (link, end)."""
    grid = np.arange(math.prod(shape)).reshape(shape)
    ends = [(along[:-1], along[1:]) for along in (grid.swapaxes(0, axis) for axis in range(len(shape)))]
    if topology == "hexagonal":
        ends.append((grid[:-1:2, 1:], grid[1::2, :-1]))  # From an even row, down and back.
        ends.append((grid[1:-1:2, :-1], grid[2::2, 1:]))  # From an odd row, down and on.
    return np.concatenate([np.column_stack([first.ravel(), second.ravel()]) for first, second in ends])


def link_sizes(units: Array, shape: tuple[int, ...]) -> Array:
    """How far each unit's links reach along each axis of the data, by (unit, axis).

    Of a unit's two links along a lattice axis the shorter counts, and the lattice's axes are summed.
    """
    grid = units.reshape(*shape, -1)
    sizes = np.zeros_like(grid)
    for axis in range(len(shape)):
        links = np.abs(np.diff(grid, axis=axis)).swapaxes(0, axis)
        sizes_along = sizes.swapaxes(0, axis)
        sizes_along[0] += links[0]
        sizes_along[1:-1] += np.minimum(links[:-1], links[1:])
        sizes_along[-1] += links[-1]
    return sizes.reshape(units.shape)


def slab_order(units: Floats, shape: tuple[int, ...]) -> Array:
    """The order that sorts units into slabs along the first axis, each slab along the next axis, and so on."""
    order = np.arange(len(units))
    for axis in range(len(shape)):
        slabs = order.reshape(-1, math.prod(shape[axis:]))
        ranks = units[slabs, axis].argsort(axis=1, kind="stable")
        order = np.take_along_axis(slabs, ranks, axis=1).ravel()
    return order


class Fit(NamedTuple):
    distortion: float
    """The mean squared distance from a row to its nearest unit."""
    topographic_error: float
    """The share of the rows whose two nearest units are not neighbours. In a rectangle, diagonal ones count."""


def fit(units: Floats, shape: tuple[int, ...], rows: Floats, topology: Topology = "rectangular") -> Fit:
    """How well a lattice of units fits finite, read-only rows."""
    nearest = Search(units)(rows)
    return Fit(distortion(units, rows, nearest), topographic_error(units, shape, rows, nearest, topology))


def distortion(units: Floats, rows: Floats, codes: Array) -> float:
    """The mean squared distance from a row to the unit of its code."""
    return float(np.mean(distances_to_units(rows, units, codes) ** 2))


def topographic_error(units: Floats, shape: tuple[int, ...], rows: Floats, nearest: Array, topology: Topology) -> float:
    """As in `Fit`, given each row's nearest unit."""
    second = second_nearest(rows, units, nearest)
    apart = np.zeros(len(rows), bool)
    for along_axis in coordinates(shape, topology).T:
        apart |= np.abs(along_axis[nearest] - along_axis[second]) > 1  # Never for neighbours, in either topology.
    return float(apart.mean())
