"""Van Hulle's maximum entropy learning rule (1996), on a lattice with as many axes as the data has.

Each cell H that holds the sample v moves each of its n_H units by

    eta (2^d / n_H) sign(v - w)                                                                      (eq. 1 and 2)

A unit's *activity* for a sample is the sum of those 2^d / n_H. The units come to rest where each is as active as any
other, so their density is the data's. Where that still leaves the codes uneven, `balancing.py` evens them out.
"""

import math

import numpy as np

from equiquant import snapshot
from equiquant.jit import kernel
from equiquant.simd.inlining import inlined
from equiquant.simd.lanes import LANES
from equiquant.vector import lattice
from equiquant.vector.rules.arrays import MAX_COUNT, within
from equiquant.vector.rules.mer.balancing import TOLERANCE, balance, imbalance
from equiquant.vector.rules.mer.cells import (
    NO_UNIT,
    Topology,
    build_mesh,
    holds,
    mark_candidates,
    topology_of,
    update_mesh,
)
from equiquant.vector.rules.reservoir import Reservoir
from equiquant.vector.rules.rule import Fraction
from equiquant.vector.rules.scaling import CUBE_DIAGONAL, FARTHEST
from equiquant.vector.rules.stepwise.grids import quantile_grid
from equiquant.vector.rules.stepwise.rule import StepwiseRule
from equiquant.vector.rules.stepwise.tiles import TiledUnits, find_winner
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import Record
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import VectorOptions

START_ROWS = 4096  # The steps are small, so the start must have enough rows to be nearly right.
VERTEX_BYTES = 80  # For each vertex: its place, its part of the topology, and its unit's steps and activity.
# The default eta is this share of the links around a unit. One eta for all would either tangle the small cells or
# hardly move the large ones, and a unit's resting point does not depend on its own eta.
LINK_SHARE = 0.004
SHORTEST_LINK = 0.01  # As a share of the links of an even lattice, so that cells of no size can open.

# Where eq. 2 spoils the balance of the codes, its *pace* is lowered until it adds only this to the imbalance between
# two balancings. On thin data a link is hundreds of times as long as a code's cell is wide, hence the low floor.
TOLERATED_EXCESS = 0.04
SLOWEST_PACE = 2.0**-14
FASTEST_RECOVERY = 2.0  # The most by which the pace grows from one balancing to the next.
FEWEST_ROWS_PER_UNIT = 8  # Balancing on fewer would fit chance.
BALANCINGS_PER_DOUBLING = 4  # Of the rows, while the map is young. Later there is one for each reservoir of rows.
WORD_BYTES = 8  # Few cells are marked, so their marks are skipped a uint64 at a time.


class MerSettings(Record):
    learning_rate: Fraction | None = None
    """One eta for all units, as a share of each axis's range. The paper's rule then runs alone, without balancing.

    By default each unit's eta follows the size of its cells.
    """


class Mer(StepwiseRule[MerSettings]):
    settings_type = MerSettings

    def __init__(self, options: VectorOptions) -> None:
        super().__init__(options)
        self.etas = np.zeros((options.units, options.dim), np.float32)  # In radii, and fixed for a window.
        self._activity = np.zeros(options.units)  # Fading sums.
        self._pace = 1.0
        self._topology = topology_of(options.shape)
        self._mesh: Array | None = None  # Built when a step needs it.

    @classmethod
    def settle(cls, options: VectorOptions) -> Record:
        if len(options.shape) != options.dim or min(options.shape) < 2:
            raise InvalidArgument(
                f"mer needs a lattice with one axis of 2 or more units for each of 1 to 3 dimensions, got "
                f"{options.dim} dimensions and the shape {options.shape}; change the shape, or choose another rule"
            )
        return super().settle(options)

    @classmethod
    def start_rows(cls, options: VectorOptions) -> int:
        return START_ROWS

    @classmethod
    def state_bytes(cls, options: VectorOptions) -> int:
        return super().state_bytes(options) + VERTEX_BYTES * math.prod(side + 2 for side in options.shape)

    def first_units(self, points: Floats) -> Floats:
        return quantile_grid(points, self.options.shape)

    def place(self, points: Array) -> None:
        super().place(points)
        self._refit()

    def start(self, rows: Floats) -> None:
        super().start(rows)
        if self._can_balance():
            self._balance()
            self._refit()

    def step(self, points: Array) -> None:
        if self._mesh is None:
            self._mesh = build_mesh(self.units.tiles, self._topology.anchors)
        _step(points, self.units, self._mesh, self._topology, self.etas, self._activity)

    def review(self, window: Floats) -> bool:
        goes_on = super().review(window)
        if self._can_balance() and self.learned % self._balancing_period() < len(window):
            self._balance()
        self._refit()
        return goes_on

    def activations(self) -> Floats:
        return self._activity / (self._activity.sum() or 1)

    def _fade(self, factor: float) -> None:
        super()._fade(factor)
        self._activity *= factor

    def _refit(self) -> None:
        """Suit the mesh and the etas to units that have been placed or rescaled."""
        self._mesh = None
        ranges = CUBE_DIAGONAL * np.sqrt(self.scaling.variance_shares)
        if self.settings.learning_rate:
            self.etas[:] = self.settings.learning_rate * ranges
            return
        shortest = SHORTEST_LINK * ranges / max(self.options.shape)
        longest = CUBE_DIAGONAL * self.scaling.extent
        links = lattice.link_sizes(self.unit_points(), self.options.shape)
        self.etas[:] = self._pace * LINK_SHARE * links.clip(shortest, longest)

    def _can_balance(self) -> bool:
        enough_rows = len(self.reservoir.rows) >= FEWEST_ROWS_PER_UNIT * self.options.units
        return enough_rows and not self.settings.learning_rate

    def _balancing_period(self) -> int:
        """The rows from one balancing to the next."""
        last_doubling = 1 << (self.learned.bit_length() - 1) if self.learned else 0
        return min(max(last_doubling // BALANCINGS_PER_DOUBLING, 1), Reservoir.capacity(self.options))

    def _balance(self) -> None:
        """Even out the codes if they need it, and set the pace by how much they did."""
        wins = self.units.wins
        excess = imbalance(wins) - 1
        # The wins cost nothing to look at, but are an average over time. Once they have shown a need, look closely.
        if excess > TOLERANCE or self._pace < 1:
            rows = self.reservoir.rows
            points = np.empty(rows.shape, np.float32)
            self.scaling.to_points(rows, points)
            balanced = balance(self.unit_points().astype(np.float64), points, self.options.shape)
            excess = balanced.imbalance_before - 1
            wins[:] = balanced.counts * (wins.sum() / len(rows))
            self.place(balanced.units)
        change = TOLERATED_EXCESS / max(excess, TOLERATED_EXCESS / FASTEST_RECOVERY)
        self._pace = min(max(self._pace * change, SLOWEST_PACE), 1.0)

    def _arrays(self) -> dict[str, Array]:
        return super()._arrays() | {
            "active": self._activity,  # float64 (units)
            "etas": self.etas,  # float32 (units, dim)
            "pace": np.array([self._pace], np.float64),  # Since format 2.
        }

    def _restore(self, arrays: snapshot.Arrays) -> None:
        super()._restore(arrays)
        self._activity = arrays.take("active", np.float64, self.options.units)
        self.etas = arrays.take("etas", np.float32, *self.etas.shape)
        if arrays.version > 1:
            self._pace = arrays.take("pace", np.float64, 1).item()
        snapshot.require(
            within(self._activity, 0, MAX_COUNT) and within(self.etas, 0, FARTHEST) and SLOWEST_PACE <= self._pace <= 1,
            "a step is out of range",
        )


@inlined
def _activate(topology: Topology, cell: int, activity: Floats, active_units: Array, count: int) -> int:
    """Add a cell's eq. 1 to its units' activity. New ones join the `count` listed; returns the new count."""
    cell_units = 0
    for corner in topology.corners:
        cell_units += topology.units[cell + corner] != NO_UNIT
    for corner in topology.corners:
        unit = topology.units[cell + corner]
        if unit == NO_UNIT:
            continue
        if not activity[unit]:
            active_units[count] = unit
            count += 1
        activity[unit] += len(topology.corners) / cell_units
    return count


@kernel()
def _step(
    points: Array, units: TiledUnits, mesh: Array, topology: Topology, etas: Array, total_activity: Floats
) -> None:
    tiles, _, squares, wins = units
    dim, vertices = mesh.shape
    sides = np.empty(vertices, np.uint8)
    mark_words = np.zeros(vertices // WORD_BYTES + 1, np.uint64)
    marks = mark_words.view(np.uint8)
    activity = np.zeros(len(wins))  # For one point.
    active_units = np.empty(len(wins), np.uint32)
    for row in range(len(points)):
        winner, _ = find_winner(tiles, points, row, squares)
        wins[winner] += 1

        mark_candidates(mesh, topology, points, row, sides, marks)
        count = 0
        for word in range(len(mark_words)):
            if not mark_words[word]:
                continue
            for cell in range(WORD_BYTES * word, WORD_BYTES * (word + 1)):
                if marks[cell] and holds(mesh, cell, topology.corners, points, row):
                    count = _activate(topology, cell, activity, active_units, count)
        if count == 0:  # Cells of no volume hold nothing and would never open, so the nearest unit steps.
            active_units[0] = winner
            activity[winner] = len(topology.corners)
            count = 1

        for unit in active_units[:count]:
            tile = unit // LANES
            lane = unit % LANES
            for axis in range(dim):
                sign = np.sign(points[row, axis] - tiles[tile, axis, lane])
                tiles[tile, axis, lane] += etas[unit, axis] * activity[unit] * sign
            update_mesh(mesh, topology, tiles, unit)
            total_activity[unit] += activity[unit]
            activity[unit] = 0
