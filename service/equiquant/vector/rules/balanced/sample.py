"""The kept rows in the form that a fit works on: distinct points in single precision, each with its count."""

import math
from typing import NamedTuple, Self

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, signed
from equiquant.vector.nearest.exact import LARGEST
from equiquant.vector.rules.scaling import FARTHEST, SMALLEST_RADIUS
from equiquant_api.arrays import Array, Floats

PROBES = 128  # The rows from which the centre and radius are taken. They need only be of the right magnitude.
HASH_FACTOR = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio, as in Fibonacci hashing.


class Sample(NamedTuple):
    """A *point* is a row less the centre, over the radius."""

    points: Array
    """float32 (n, dim), all different."""
    counts: Array
    """How many rows each point stands for."""
    point_of_row: Array
    """Points are numbered in the order in which their rows first come."""
    centre: Floats
    radius: float
    on_sphere: bool
    """Whether the points have length 1, as the units then must."""

    @classmethod
    def of(cls, rows: Floats, on_sphere: bool) -> Self:
        """From read-only rows in random order."""
        centre, radius = (np.zeros(rows.shape[1]), 1.0) if on_sphere else _centre_and_radius(rows)
        return cls(*_merge_repeats(_to_points(rows, centre, radius)), centre, radius, on_sphere)

    def to_points(self, rows: Floats) -> Array:
        return _to_points(rows, self.centre, self.radius)

    def to_rows(self, points: Array) -> Floats:
        with np.errstate(over="ignore"):
            rows = self.centre + points.astype(np.float64) * self.radius
        return np.asarray(rows.clip(-LARGEST, LARGEST))

    def row_of_point(self) -> Array:
        """The first row that each point stands for."""
        is_new = np.diff(np.maximum.accumulate(self.point_of_row), prepend=-1) > 0
        return np.flatnonzero(is_new)

    def fair_share(self, units: int) -> float:
        """The rows that a cell should hold, once each point that stands for more than that has a cell to itself."""
        heaviest = np.sort(self.counts)[::-1][:units]
        rows_left = self.counts.sum() - (heaviest.cumsum() - heaviest)
        return float(np.min(rows_left / (units - np.arange(len(heaviest)))))


def _centre_and_radius(rows: Floats) -> tuple[Floats, float]:
    """A median row, and the median distance from it along the widest axis. No far row sways either."""
    centre = np.sort(rows[:PROBES], axis=0)[min(len(rows), PROBES) // 2]
    for probes in rows[:PROBES], rows:  # All rows count only where the first are all the same.
        with np.errstate(over="ignore"):
            sizes = np.abs(probes - centre).max(axis=1)
        if sizes.any():
            sizes = np.sort(sizes[sizes > 0])
            return centre, float(sizes[(len(sizes) - 1) // 2].clip(SMALLEST_RADIUS, LARGEST))
    return centre, 1.0


@kernel()
def _to_points(rows: Floats, centre: Floats, radius: float) -> Array:
    points = np.empty(rows.shape, np.float32)
    inverse_radius = 1 / radius
    for row in range(len(rows)):
        for axis in range(rows.shape[1]):
            offset = (rows[row, axis] - centre[axis]) * inverse_radius
            points[row, axis] = min(max(offset, -FARTHEST), FARTHEST) + 0.0  # The sum turns -0 into 0.
    return points


@inlined
def _hash(bits: Array, row: int) -> np.uint64:
    """Its high bits are the well mixed ones."""
    total = np.uint64(0)
    for axis in range(bits.shape[1]):
        total = (total + np.uint64(bits[row, axis])) * np.uint64(HASH_FACTOR)
    return total


@inlined
def _are_equal(bits: Array, row: int, other: int) -> bool:
    for axis in range(bits.shape[1]):  # noqa: SIM110 - numba compiles no generators here.
        if bits[row, axis] != bits[other, axis]:
            return False
    return True


@kernel()
def _merge_repeats(points: Array) -> tuple[Array, Array, Array]:
    """Move the distinct points to the front, by a hash table. Returns them, their counts, and each row's point."""
    bits = points.view(np.uint32)
    table_bits = int(math.log2(len(points))) + 3  # At most a quarter full.
    table = np.full(2**table_bits, -1, np.int32)
    counts = np.zeros(len(points), np.int64)
    point_of_row = np.empty(len(points), np.int64)
    distinct = 0
    for row in range(len(points)):
        slot = np.int64(_hash(bits, row) >> np.uint64(64 - table_bits))
        while table[slot] >= 0 and not _are_equal(bits, row, signed(table[slot])):
            slot = (slot + 1) % len(table)
        if table[slot] < 0:
            table[slot] = distinct
            if distinct < row:
                for axis in range(bits.shape[1]):
                    bits[distinct, axis] = bits[row, axis]
            distinct += 1
        counts[table[slot]] += 1
        point_of_row[row] = table[slot]
    return points[:distinct], counts[:distinct], point_of_row
