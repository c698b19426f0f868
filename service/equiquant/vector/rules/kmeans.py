"""Streaming k-means: each unit is the running mean of the rows that it has won, in double precision.

Rows are assigned to the means as they stood at the start of the window, so that a whole batch shares one search.
Between windows, units that can be spared move to where the error is.
"""

import math

import numpy as np

from equiquant import snapshot
from equiquant.jit import kernel
from equiquant.vector.exact import nearest
from equiquant.vector.halves import add, blend, rebalance
from equiquant.vector.quantizer import NO_DISTANCES
from equiquant.vector.rule import Rule, read_only, within
from equiquant.vector.search import Search
from equiquant.vector.seeding import choose_seeds
from equiquant_protos.arrays import Array, Floats
from equiquant_protos.checks import Record
from equiquant_protos.options import Positive, VectorOptions

START_ROWS, START_VALUES = 4096, 2**21
LLOYD_STEPS = 8
TRIES = 64  # Of moving a unit, after one window.
DOUBT = 0.99  # A remembered cost shrinks by this after each window, so that it is looked at again in time.
HEAVIEST, LIGHTEST = 1e30, 1e-100


class KMeansSettings(Record):
    half_life: Positive | None = None
    """A row that is `a` rows old, counting both channels, weighs 2^(-a / half_life)."""


class KMeans(Rule[KMeansSettings]):
    settings_type = KMeansSettings
    shared_clock = True
    state = (
        "anchors",  # float64 (units, dim): the means at the start of the window
        "halves",  # float64 (2 units, dim): see halves.py
        "masses",  # float64 (2 units)
        "costs",  # float64 (units)
        "weight",  # float64 (1): of the latest row; it grows where older rows would fade
        "used",  # int64 (1): the units from this one on wait for a row that differs from all others
    )

    def __init__(self, options: VectorOptions) -> None:
        super().__init__(options)
        self.half_life = self.settings.half_life or math.inf
        self.anchors, self.costs = np.zeros((options.units, options.dim)), np.zeros(options.units)
        self.halves, self.masses = np.zeros((2 * options.units, options.dim)), np.zeros(2 * options.units)
        self.weight, self.used = np.ones(1), np.zeros(1, np.int64)
        self._anchors = read_only(self.anchors)
        self._search = Search(self._anchors)

    @classmethod
    def start_rows(cls, options: VectorOptions) -> int:
        return min(START_ROWS, START_VALUES // options.dim)

    @classmethod
    def state_bytes(cls, options: VectorOptions) -> int:
        return 8 * options.units * (3 * options.dim + 3)

    def start(self, rows: Floats) -> None:
        means, codes = choose_seeds(rows, self.options.units, self.options.seed), np.empty(len(rows), np.int32)
        for _ in range(LLOYD_STEPS):
            Search(read_only(means))(rows, codes, NO_DISTANCES)
            _average(rows, codes, means)
        # Only units that still win a row are kept, so that every unit in use has mass.
        Search(read_only(means))(rows, codes, NO_DISTANCES)
        winners, places = np.unique(codes, return_inverse=True)
        self.used[0], self.anchors[: len(winners)] = len(winners), means[winners]
        self._add(rows, places.astype(np.int32), 0)
        self.review(rows)

    def learn(self, rows: Floats, idle: int) -> None:
        codes = np.empty(len(rows), np.int32)
        done = _fill(rows, self.anchors, self._anchors, self.used, codes) if self.used[0] < len(self.anchors) else 0
        if done < len(rows):
            self._search(rows[done:], codes[done:], NO_DISTANCES)
        self._add(rows, codes, idle)

    def review(self, window: Floats) -> bool:
        self.costs *= DOUBT
        rebalance(self.halves, self.masses, self.costs, self.anchors[: self.used[0]], TRIES)
        self._search = Search(self._anchors)
        return True

    def read(self) -> tuple[Floats, Floats]:
        """The means as they would be if the window ended here. Units that wait repeat the first, and win nothing."""
        means, masses, used = np.empty_like(self.anchors), self.masses.copy(), self.used[0]
        rebalance(self.halves.copy(), masses, self.costs.copy(), means[:used], TRIES)
        means[used:] = means[0]
        return means, masses[::2] + masses[1::2]

    def restore(self, arrays: snapshot.Arrays) -> None:
        super().restore(arrays)
        used = self.used[0]
        snapshot.require(
            0 < used <= len(self.anchors)
            and within(self.masses[: 2 * used : 2], LIGHTEST, 1e60)
            and within(self.masses, 0, 1e60)
            and not self.masses[2 * used :].any()
            and within(self.weight, 1, HEAVIEST)
            and within(self.costs, 0, np.inf),
            "a mass is out of range",
        )

    def _add(self, rows: Floats, codes: Array, idle: int) -> None:
        _add(rows, codes, self.halves, self.masses, self.costs, self.weight, idle, self.half_life)


@kernel()
def _average(rows: Floats, codes: Array, means: Floats) -> None:
    counts = np.zeros(len(means))
    for row, unit in enumerate(codes):
        blend(means, np.intp(unit), counts[unit], rows, row, 1.0)
        counts[unit] += 1


@kernel()
def _fill(rows: Floats, anchors: Floats, view: Floats, used: Array, codes: Array) -> int:
    """Code rows one by one while units wait, giving one to each new point. Returns how many rows that took."""
    for row in range(len(rows)):
        if used[0] == len(anchors):
            return row
        codes[row], length = nearest(rows, row, view, np.intp(0), used[0])
        if length:
            blend(anchors, used[0], 0.0, rows, row, 1.0)
            codes[row] = used[0]
            used[0] += 1
    return len(rows)


@kernel()
def _add(
    rows: Floats,
    codes: Array,
    halves: Floats,
    masses: Floats,
    costs: Floats,
    weight: Floats,
    idle: int,
    half_life: float,
) -> None:
    growth = math.exp2(1 / half_life)
    latest = weight[0] * math.exp2(idle / half_life) if idle else weight[0]
    for row, unit in enumerate(codes):
        latest *= growth
        if latest > HEAVIEST:
            for half in range(len(masses)):
                masses[half] = max(masses[half] / latest, LIGHTEST) if masses[half] else 0
                costs[half // 2] = 0
            latest = 1.0
        add(halves, masses, np.intp(unit), rows, row, latest)
    weight[0] = latest
