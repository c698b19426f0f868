"""The cells of MER: boxes of the lattice, bent into the data's space, and the overload cells around them.

The *mesh* is the lattice with one more vertex at both ends of every line, far out along the last link. It is stored by
(axis, vertex) in row-major order, and a cell goes by the number of its first vertex. A cell's corners are numbered so
that bit k of a corner's number is a step along axis k.
"""

import math
from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, unsigned
from equiquant.simd.lanes import LANES
from equiquant.vector import lattice
from equiquant_api.arrays import Array

FAR = 1e4  # How many times its own length a last link is extended. The overload cells then hold nearly all of space.
NO_UNIT = -1
# Where a vertex lies from a point along axis k is kept in one byte: bit k for above it, and bit k + 3 for not above it.
ABOVE = 0b000_001
BELOW = 0b001_000
SQUARE_OUTLINE = (0b00, 0b01, 0b11, 0b10)  # A square's corners, in order around it.
CUBE_GIRDLE = (0b001, 0b011, 0b010, 0b110, 0b100, 0b101)  # A cube's corners, in order around its diagonal.
LAST_CUBE_CORNER = 0b111


class Topology(NamedTuple):
    """How the vertices of a mesh relate to the cells and the units. It depends on the lattice's shape alone."""

    corners: Array
    """By corner: what to add to a cell's number to get that corner's vertex."""
    starts_cell: Array
    """By vertex: not 0 if it is the first vertex of a cell."""
    units: Array
    """By vertex: the unit that it is, or NO_UNIT."""
    anchors: Array
    """By vertex: the nearest unit, and then for each axis the unit whose link to that is extended, or that again."""
    dependants: Array
    """The vertices that move with each unit, one unit after another."""
    dependant_starts: Array
    """By unit, and one more: where its vertices start in `dependants`."""


class Vector(NamedTuple):
    x: float
    y: float
    z: float


def topology_of(shape: tuple[int, ...]) -> Topology:
    dim = len(shape)
    mesh_shape = tuple(side + 2 for side in shape)
    places = lattice.indices(mesh_shape) - 1  # By vertex, as indices of the lattice.
    nearest_places = places.clip(0, np.subtract(shape, 1))
    inward = nearest_places - places
    link_places = [nearest_places + inward * axis for axis in np.eye(dim, dtype=int)]
    anchors = np.column_stack([np.ravel_multi_index(each.T, shape) for each in (nearest_places, *link_places)])

    # Each pair of a unit and a vertex that is anchored to it, once, sorted by unit.
    vertices = len(places)
    pairs = np.unique(anchors * vertices + np.arange(vertices)[:, None])
    anchor_units, dependants = np.divmod(pairs, vertices)

    corner_steps = lattice.indices((2,) * dim)[:, ::-1]
    return Topology(
        corners=np.array(np.ravel_multi_index(corner_steps.T, mesh_shape), np.uint32),
        starts_cell=np.array((places < shape).all(axis=1), np.uint8),
        units=np.where(inward.any(axis=1), NO_UNIT, anchors[:, 0]).astype(np.int32),
        anchors=anchors.astype(np.uint32),
        dependants=dependants.astype(np.uint32),
        dependant_starts=np.searchsorted(anchor_units, np.arange(math.prod(shape) + 1)).astype(np.uint32),
    )


@inlined
def _place_vertex(mesh: Array, vertex: int, tiles: Array, anchors: Array) -> None:
    for axis in range(len(mesh)):
        unit = anchors[vertex, 0]
        coordinate = tiles[unit // LANES, axis, unit % LANES]
        outward = np.float32(0)
        for lattice_axis in range(len(mesh)):
            linked = anchors[vertex, 1 + lattice_axis]
            outward += coordinate - tiles[linked // LANES, axis, linked % LANES]
        mesh[axis, vertex] = coordinate + np.float32(FAR) * outward


@kernel()
def build_mesh(tiles: Array, anchors: Array) -> Array:
    """The mesh of these units."""
    mesh = np.empty((tiles.shape[1], len(anchors)), np.float32)
    for vertex in range(len(anchors)):
        _place_vertex(mesh, vertex, tiles, anchors)
    return mesh


@inlined
def update_mesh(mesh: Array, topology: Topology, tiles: Array, unit: int) -> None:
    """Bring the mesh up to date after one unit has moved."""
    for index in range(topology.dependant_starts[unit], topology.dependant_starts[unit + 1]):
        _place_vertex(mesh, topology.dependants[index], tiles, topology.anchors)


@inlined
def mark_candidates(mesh: Array, topology: Topology, points: Array, row: int, sides: Array, marks: Array) -> None:
    """Mark the cells whose bounding box holds the point: those with corners on both sides of it along every axis.

    `sides` is room for a byte a vertex. Each loop here is a plain pass over the vertices, so that it is vectorised.
    """
    vertices = mesh.shape[1]
    for vertex in range(vertices):
        sides[vertex] = 0
        marks[vertex] = 0
    for axis in range(len(mesh)):
        value = points[row, axis]
        above = np.uint8(ABOVE << axis)
        below = np.uint8(BELOW << axis)
        for vertex in range(vertices):
            sides[vertex] |= above if mesh[axis, vertex] > value else below
    for corner in topology.corners:
        for vertex in range(unsigned(vertices - topology.corners[-1])):
            marks[vertex] |= sides[vertex + corner]
    all_axes = (1 << len(mesh)) - 1
    all_sides = np.uint8((ABOVE | BELOW) * all_axes)
    for vertex in range(vertices):
        marks[vertex] = topology.starts_cell[vertex] if marks[vertex] == all_sides else 0


@inlined
def _from_point(mesh: Array, vertex: int, points: Array, row: int) -> Vector:
    """A vertex as seen from the point, in double precision. In a plane, z is 0."""
    x = np.float64(mesh[0, vertex]) - points[row, 0]
    y = np.float64(mesh[1, vertex]) - points[row, 1]
    z = np.float64(mesh[2, vertex]) - points[row, 2] if len(mesh) == 3 else 0.0
    return Vector(x, y, z)


@inlined
def _right_handed(a: Vector, b: Vector, c: Vector) -> bool:
    """Whether the determinant of three vectors is positive."""
    return a.x * (b.y * c.z - b.z * c.y) + a.y * (b.z * c.x - b.x * c.z) + a.z * (b.x * c.y - b.y * c.x) > 0


@inlined
def _quadrilateral_holds(mesh: Array, cell: int, corners: Array, points: Array, row: int) -> bool:
    """Whether a ray from the point along x crosses an odd number of the cell's edges."""
    inside = False
    a = _from_point(mesh, cell + corners[SQUARE_OUTLINE[-1]], points, row)
    for corner in SQUARE_OUTLINE:
        b = _from_point(mesh, cell + corners[corner], points, row)
        crosses_line = (a.y > 0) != (b.y > 0)
        crosses_ahead = (a.x * b.y > a.y * b.x) == (b.y > 0)
        inside ^= crosses_line & crosses_ahead
        a = b
    return inside


@inlined
def _lies_to_one_side(mesh: Array, cell: int, corners: Array, points: Array, row: int) -> bool:
    """Whether all corners lie beyond the plane through the point that faces the cell's middle.

    This is a quick way out for the overload cells at the lattice's edges, whose boxes hold almost every point.
    """
    first = _from_point(mesh, cell, points, row)
    last = _from_point(mesh, cell + corners[LAST_CUBE_CORNER], points, row)
    middle = Vector(first.x + last.x, first.y + last.y, first.z + last.z)
    beyond = True
    for corner in range(LAST_CUBE_CORNER + 1):
        vertex = _from_point(mesh, cell + corners[corner], points, row)
        beyond &= vertex.x * middle.x + vertex.y * middle.y + vertex.z * middle.z > 0
    return beyond


@inlined
def _hexahedron_holds(mesh: Array, cell: int, corners: Array, points: Array, row: int) -> bool:
    """Whether an odd number of the six tetrahedra around the cell's diagonal hold the point.

    The faces of a cell are not flat. With these tetrahedra, two neighbours cut the face that they share alike.
    """
    first = _from_point(mesh, cell, points, row)
    last = _from_point(mesh, cell + corners[LAST_CUBE_CORNER], points, row)
    inside = False
    a = _from_point(mesh, cell + corners[CUBE_GIRDLE[-1]], points, row)
    side_of_a = _right_handed(first, last, a)
    for corner in CUBE_GIRDLE:
        b = _from_point(mesh, cell + corners[corner], points, row)
        side_of_b = _right_handed(first, last, b)
        # The point must lie between the two faces that meet in the diagonal, and within the other two.
        inside ^= (
            side_of_a != side_of_b
            and _right_handed(first, a, b) == side_of_a
            and _right_handed(last, a, b) == side_of_b
        )
        a = b
        side_of_a = side_of_b
    return inside


@inlined
def holds(mesh: Array, cell: int, corners: Array, points: Array, row: int) -> bool:
    """Whether a marked cell holds the point, by the even-odd rule, which also serves concave and twisted cells."""
    if len(mesh) == 1:
        return True  # An interval is its own bounding box.
    if len(mesh) == 2:
        return _quadrilateral_holds(mesh, cell, corners, points, row)
    if _lies_to_one_side(mesh, cell, corners, points, row):
        return False
    return _hexahedron_holds(mesh, cell, corners, points, row)
