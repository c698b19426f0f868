"""Van Hulle's maximum entropy learning rule (1996), on a lattice with as many axes as the input has.

Each cell H that holds the sample v moves each of its n_H units by

    eta (2^d / n_H) sign(v - w)                                                                      (eq. 1 and 2)

The units come to rest where each is as often active as any other, so their density is the data's.
"""

import numpy as np

from equiquant import snapshot
from equiquant.jit import kernel
from equiquant.simd.lanes import LANES
from equiquant.vector import lattice
from equiquant.vector.rules import scaling
from equiquant.vector.rules.arrays import within
from equiquant.vector.rules.mer_balancing import TOLERANCE, balance, imbalance
from equiquant.vector.rules.mer_cells import Topology, holds, mark_boxes, place_vertex, topology
from equiquant.vector.rules.reservoir import Reservoir
from equiquant.vector.rules.rule import Fraction
from equiquant.vector.rules.stepwise import Stepwise
from equiquant.vector.tiles import find_winner, from_tiles, to_tiles
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import Record
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import VectorOptions

START_ROWS = 4096
# The default eta is this share of the links around a unit. One eta for all would either tangle the small cells or
# hardly move the large ones, and a unit's resting point does not depend on its own eta.
LINK_SHARE = 0.004
SHORTEST_LINK = 0.01  # As a share of the links of an even lattice, so that cells of no size can open.
# Where eq. 2 spoils the balance of the codes, it is slowed until it does no more than this between two balancings.
TOLERATED_EXCESS = 0.04
SLOWEST_PACE = 2.0**-14
FASTEST_RECOVERY = 2.0  # The most by which the pace grows from one balancing to the next.
FEWEST_ROWS_PER_UNIT = 8  # Balancing on fewer would fit chance.


class MerSettings(Record):
    learning_rate: Fraction | None = None
    """One eta for all units, as a share of each axis's range. By default each unit's follows the size of its cells."""


class Mer(Stepwise[MerSettings]):
    settings_type = MerSettings
    state = (
        *Stepwise.state,
        "active",  # float64 (units): fading sums of eq. 1
        "etas",  # float32 (units, dim): in radii, fixed for a window
    )

    def __init__(self, options: VectorOptions) -> None:
        super().__init__(options)
        self.active, self.etas = np.zeros(options.units), np.zeros((options.units, options.dim), np.float32)
        self.pace = np.ones(1)
        self._topology = topology(options.shape)
        self._mesh: Array | None = None

    @classmethod
    def settle(cls, options: VectorOptions) -> Record:
        if len(options.shape) != options.dim or min(options.shape) < 2:
            raise InvalidArgument(
                f"mer needs a lattice with one axis of 2 or more units for each of 1 to 3 dimensions, got "
                f"dim={options.dim} and shape={options.shape}; change the shape, or choose another rule"
            )
        return super().settle(options)

    @classmethod
    def start_rows(cls, options: VectorOptions) -> int:
        return START_ROWS

    @classmethod
    def state_bytes(cls, options: VectorOptions) -> int:
        return super().state_bytes(options) + 80 * int(np.prod(np.add(options.shape, 2)))

    def first_units(self, points: Floats) -> Floats:
        return lattice.quantile_grid(points, self.options.shape)

    def place(self, points: Array) -> None:
        super().place(points)
        self._set_etas()

    def step(self, points: Array, done: int) -> None:
        if self._mesh is None:
            self._mesh = _build_mesh(self.tiles, self._topology.anchors)
        _step(points, self.tiles, self.squares, self.hits, self.active, self._mesh, self._topology, self.etas)

    def review(self, window: Floats) -> bool:
        following = super().review(window)
        self.active *= 0.5 ** (len(window) / self.half_life)
        done = self.counts.item(0)
        period = min(Reservoir.capacity(self.options), 2 ** done.bit_length() // 8)
        if done % period < len(window):
            self._balance()
        self._set_etas()
        return following

    def start(self, rows: Floats) -> None:
        super().start(rows)
        self._balance()

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | {"pace": self.pace}

    def _balance(self) -> None:
        rows = self.reservoir.rows
        if self.settings.learning_rate or len(rows) < FEWEST_ROWS_PER_UNIT * self.options.units:
            return
        excess = imbalance(self.hits) - 1
        if excess > TOLERANCE or self.pace[0] < 1:
            points = np.empty(rows.shape, np.float32)
            scaling.to_points(self.frame, rows, points)
            units = from_tiles(self.tiles, len(self.hits)).astype(np.float64)
            balanced = balance(units, points, self.options.shape)
            excess = balanced.imbalance_before - 1
            self.hits[:] = balanced.counts * (self.hits.sum() / len(rows))
            self.tiles = to_tiles(balanced.units)
        change = TOLERATED_EXCESS / max(excess, TOLERATED_EXCESS / FASTEST_RECOVERY)
        self.pace[:] = np.clip(self.pace * change, SLOWEST_PACE, 1)
        self._set_etas()

    def activations(self) -> Floats:
        return self.active / (self.active.sum() or 1)

    def _restore(self, arrays: snapshot.Arrays) -> None:
        super()._restore(arrays)
        if arrays.version > 1:
            self.pace[:] = arrays.take("pace", np.float64, 1)
            snapshot.require(within(self.pace, SLOWEST_PACE, 1), "a step is out of range")
        snapshot.require(
            within(self.active, 0, 2**62) and within(self.etas, 0, scaling.FARTHEST), "a step is out of range"
        )

    def _set_etas(self) -> None:
        self._mesh = None
        ranges = scaling.CUBE_DIAGONAL * np.sqrt(scaling.variances(self.frame))
        if self.settings.learning_rate:
            self.etas[:] = self.settings.learning_rate * ranges
        else:
            shape, longest = self.options.shape, scaling.CUBE_DIAGONAL * self.frame[scaling.EXTENT]
            links = lattice.link_sizes(from_tiles(self.tiles, len(self.hits)), shape)
            self.etas[:] = self.pace.item() * LINK_SHARE * links.clip(SHORTEST_LINK * ranges / max(shape), longest)


@kernel()
def _build_mesh(tiles: Array, anchors: Array) -> Array:
    mesh = np.empty((tiles.shape[1], len(anchors)), np.float32)
    for vertex in range(len(anchors)):
        place_vertex(mesh, vertex, tiles, anchors)
    return mesh


@kernel()
def _step(
    points: Array,
    tiles: Array,
    squares: Array,
    hits: Floats,
    active: Floats,
    mesh: Array,
    cells: Topology,
    etas: Array,
) -> None:
    words = np.zeros(mesh.shape[1] // 8 + 1, np.uint64)
    sides, marks = np.empty(mesh.shape[1], np.uint8), words.view(np.uint8)
    memberships, movers = np.zeros(len(hits)), np.empty(len(hits), np.uint32)
    for row in range(len(points)):
        winner, _ = find_winner(tiles, points, row, squares)
        hits[winner] += 1
        mark_boxes(mesh, points, row, cells, sides, marks)
        count = 0
        for word in range(len(words)):
            for cell in range(8 * word, 8 * word + 8 if words[word] else 0):
                if marks[cell] and holds(mesh, cell, cells.corners, points, row):
                    n = 0
                    for corner in cells.corners:
                        n += cells.units[cell + corner] >= 0
                    for corner in cells.corners:
                        unit = cells.units[cell + corner]
                        if unit >= 0:
                            if not memberships[unit]:
                                movers[count] = unit
                                count += 1
                            memberships[unit] += len(cells.corners) / n
        if not count:  # Cells of no volume hold nothing, and would never open.
            movers[0], memberships[winner], count = winner, len(cells.corners), 1
        for unit in movers[:count]:
            for axis in range(len(mesh)):
                sign = np.sign(points[row, axis] - tiles[unit // LANES, axis, unit % LANES])
                tiles[unit // LANES, axis, unit % LANES] += etas[unit, axis] * memberships[unit] * sign
            active[unit] += memberships[unit]
            memberships[unit] = 0
            for index in range(cells.starts[unit], cells.starts[unit + 1]):
                place_vertex(mesh, cells.dependants[index], tiles, cells.anchors)
