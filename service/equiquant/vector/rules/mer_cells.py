"""The cells of MER: boxes of the lattice, bent into the input space, and the overload cells around them.

The *mesh* is the lattice with one more vertex at both ends of every line, far out along the border link. It is stored
by (axis, vertex) in row-major order, and a cell goes by the number of its first vertex.
"""

from typing import NamedTuple

import numpy as np

from equiquant.simd.inlining import inner, unsigned
from equiquant.simd.lanes import LANES
from equiquant.vector.lattice import indices
from equiquant_api.arrays import Array

FAR = 1e4  # How many times its own length a border link is extended.


class Topology(NamedTuple):
    corners: Array
    """What to add to a cell's number for each of its corners. Bit k of a corner's index is a step along axis k."""
    is_cell: Array
    """By vertex: 255 where a cell starts, else 0."""
    units: Array
    """By vertex: the unit that it is, or -1."""
    anchors: Array
    """By vertex: the nearest unit, then for each axis the unit whose link to it is extended, or itself again."""
    starts: Array
    dependants: Array
    """The vertices that move with unit i are dependants[starts[i] : starts[i + 1]]."""


def topology(shape: tuple[int, ...]) -> Topology:
    dim, sides = len(shape), np.add(shape, 2)
    place = indices(tuple(sides)) - 1
    anchor = place.clip(0, sides - 3)
    inner = [anchor + (anchor - place) * axis for axis in np.eye(dim, dtype=int)]
    anchors = np.stack([np.ravel_multi_index(at.T, shape) for at in (anchor, *inner)], axis=1)
    movers, dependants = np.divmod(np.unique(anchors * len(place) + np.arange(len(place))[:, None]), len(place))
    return Topology(
        corners=np.array(np.ravel_multi_index(indices((2,) * dim).T[::-1], sides), np.uint32),
        is_cell=np.where((place < shape).all(axis=1), 255, 0).astype(np.uint8),
        units=np.where((place == anchor).all(axis=1), anchors[:, 0], -1).astype(np.int32),
        anchors=anchors.astype(np.uint32),
        starts=np.searchsorted(movers, np.arange(np.prod(shape) + 1)).astype(np.uint32),
        dependants=dependants.astype(np.uint32),
    )


@inner
def place_vertex(mesh: Array, vertex: int, tiles: Array, anchors: Array) -> None:
    for axis in range(len(mesh)):
        anchor = anchors[vertex, 0]
        weight = tiles[anchor // LANES, axis, anchor % LANES]
        links = np.float32(0)
        for along in range(len(mesh)):
            inner = anchors[vertex, 1 + along]
            links += weight - tiles[inner // LANES, axis, inner % LANES]
        mesh[axis, vertex] = weight + np.float32(FAR) * links


@inner
def mark_boxes(mesh: Array, points: Array, row: int, lattice: Topology, sides: Array, marks: Array) -> None:
    """Mark the cells whose bounding box holds the point: those with corners on both sides of it along every axis."""
    count = mesh.shape[1]
    for vertex in range(count):
        sides[vertex], marks[vertex] = 0, 0
    for axis in range(len(mesh)):
        value, above, below = points[row, axis], np.uint8(1 << axis), np.uint8(8 << axis)
        for vertex in range(count):
            sides[vertex] |= above if mesh[axis, vertex] > value else below
    for corner in lattice.corners:
        for vertex in range(unsigned(count - lattice.corners[-1])):
            marks[vertex] |= sides[vertex + corner]
    everywhere = np.uint8(9 * ((1 << len(mesh)) - 1))
    for vertex in range(count):
        marks[vertex] = lattice.is_cell[vertex] if marks[vertex] == everywhere else 0


@inner
def _offset(mesh: Array, vertex: int, points: Array, row: int) -> tuple[float, float, float]:
    x, y = np.float64(mesh[0, vertex]) - points[row, 0], np.float64(mesh[1, vertex]) - points[row, 1]
    return x, y, np.float64(mesh[2, vertex]) - points[row, 2] if len(mesh) == 3 else 0.0


@inner
def _turns(a: tuple[float, ...], b: tuple[float, ...], c: tuple[float, ...]) -> bool:
    """Whether the determinant is positive."""
    return (
        a[0] * (b[1] * c[2] - b[2] * c[1]) + a[1] * (b[2] * c[0] - b[0] * c[2]) + a[2] * (b[0] * c[1] - b[1] * c[0]) > 0
    )


@inner
def _lies_ahead(mesh: Array, cell: int, corners: Array, points: Array, row: int) -> bool:
    """A quick way out for the overload cells at the lattice's edges, whose boxes hold almost every point."""
    a, b = _offset(mesh, cell, points, row), _offset(mesh, cell + corners[7], points, row)
    x, y, z, ahead = a[0] + b[0], a[1] + b[1], a[2] + b[2], True
    for corner in range(8):
        c = _offset(mesh, cell + corners[corner], points, row)
        ahead &= c[0] * x + c[1] * y + c[2] * z > 0
    return ahead


@inner
def holds(mesh: Array, cell: int, corners: Array, points: Array, row: int) -> bool:
    """Whether a marked cell holds the point, by the even-odd rule, which also serves concave and twisted cells."""
    inside = len(mesh) == 1
    if len(mesh) == 2:
        a = _offset(mesh, cell + corners[2], points, row)
        for corner in (0, 1, 3, 2):
            b = _offset(mesh, cell + corners[corner], points, row)
            inside ^= ((a[1] > 0) != (b[1] > 0)) & ((a[0] * b[1] > a[1] * b[0]) == (b[1] > 0))
            a = b
    elif len(mesh) == 3 and not _lies_ahead(mesh, cell, corners, points, row):
        # Faces are not flat, so take six tetrahedra around the diagonal. Neighbours then cut shared faces alike.
        first, last = _offset(mesh, cell + corners[0], points, row), _offset(mesh, cell + corners[7], points, row)
        a = _offset(mesh, cell + corners[5], points, row)
        before = _turns(first, last, a)
        for corner in (1, 3, 2, 6, 4, 5):
            b = _offset(mesh, cell + corners[corner], points, row)
            after = _turns(first, last, b)
            inside ^= before != after and _turns(first, a, b) == before and _turns(last, a, b) == after
            a, before = b, after
    return inside
