"""Streaming k-means: each unit is the running mean of the rows that it has won, in double precision.

Rows are assigned to the means as they stood at the start of the window, so that a whole batch shares one search.
Between windows, units that can be spared move to where the error is. They do so at once for a row that is far from
all that its unit holds, since a mean cannot be unmixed later.
"""

import math

import numpy as np

from equiquant import snapshot
from equiquant.jit import kernel
from equiquant.simd.inlining import signed
from equiquant.vector.nearest import Search
from equiquant.vector.nearest.exact import LARGEST, nearest
from equiquant.vector.rules.arrays import read_only, within
from equiquant.vector.rules.kmeans_seeding import choose_seeds
from equiquant.vector.rules.kmeans_splits import FAINTEST, add, blend, rebalance
from equiquant.vector.rules.rule import Rule
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import Record
from equiquant_api.options import Positive, VectorOptions

START_ROWS, START_VALUES = 4096, 2**21
LLOYD_STEPS = 8
ALARM = 3.0  # Times the cost of moving a unit: what adding a row must cost to have units moved at once.
ALARMS = 8  # In one window, at most.
DOUBT = 0.99  # A remembered cost shrinks by this after each window, so that it is looked at again in time.
HEAVIEST = 1e30
LONGEST = 450  # In half-lives. Anything older is forgotten, and two such gaps do not overflow a weight.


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
        "alarm",  # float64 (2): its level, and how many more this window may raise
        "used",  # int64 (1): the units from this one on wait for a row that differs from all others
    )

    def __init__(self, options: VectorOptions) -> None:
        super().__init__(options)
        self.half_life = self.settings.half_life or math.inf
        self._decay = 0.5 ** (1 / self.half_life)
        self.anchors, self.costs = np.zeros((options.units, options.dim)), np.zeros(options.units)
        self.halves, self.masses = np.zeros((2 * options.units, options.dim)), np.zeros(2 * options.units)
        self.weight, self.alarm, self.used = np.ones(1), np.zeros(2), np.zeros(1, np.int64)
        self._anchors = read_only(self.anchors)
        self._search = Search(self._anchors)

    @classmethod
    def start_rows(cls, options: VectorOptions) -> int:
        return min(START_ROWS, START_VALUES // options.dim)

    @classmethod
    def state_bytes(cls, options: VectorOptions) -> int:
        return 8 * options.units * (3 * options.dim + 3)

    def start(self, rows: Floats) -> None:
        means = choose_seeds(rows, self.options.units, self.options.seed)
        for _ in range(LLOYD_STEPS):
            _average(rows, Search(read_only(means))(rows), means)
        # Only units that still win a row are kept, so that every unit in use has mass.
        winners, places = np.unique(Search(read_only(means))(rows), return_inverse=True)
        self.used[0], self.anchors[: len(winners)] = len(winners), means[winners]
        self._add(rows, places.astype(np.int32), LARGEST)
        self.reservoir.add(rows, self._decay)
        self.review(rows)

    def learn(self, rows: Floats, idle: int) -> None:
        if idle:
            self.weight[0] *= 2 ** min(idle / self.half_life, LONGEST)
            self.reservoir.fade(0.5 ** (idle / self.half_life))
        self.reservoir.add(rows, self._decay)
        if self.used[0] < len(self.anchors):
            codes = np.empty(len(rows), np.int32)
            count = _fill(rows, self.anchors, self._anchors, self.used, codes)
            rows = rows[self._add(rows, codes[:count], LARGEST) :]
        while len(rows):
            level, left = self.alarm.tolist()
            rows = rows[self._add(rows, self._search(rows), level * ALARM if left else LARGEST) :]
            if len(rows):
                self._rebalance(left - 1)

    def review(self, window: Floats) -> bool:
        self.costs *= DOUBT
        self._rebalance(ALARMS)
        return True

    def read(self) -> tuple[Floats, Floats]:
        """The means as they would be if the window ended here. Units that wait repeat the first, and win nothing."""
        means, masses, used = np.empty_like(self.anchors), self.masses.copy(), self.used[0]
        rebalance(self.halves.copy(), masses, self.costs.copy(), means[:used])
        means[used:] = means[0]
        return means, masses[::2] + masses[1::2]

    def _restore(self, arrays: snapshot.Arrays) -> None:
        super()._restore(arrays)
        used = self.used[0]
        snapshot.require(
            0 < used <= len(self.anchors)
            and within(self.masses[: 2 * used : 2], FAINTEST, 1e60)
            and within(self.masses, 0, 1e60)
            and not self.masses[2 * used :].any()
            and within(self.weight, 1, HEAVIEST)
            and within(self.costs, 0, LARGEST)
            and self.alarm[1] in range(ALARMS + 1),
            "a mass is out of range",
        )

    def _add(self, rows: Floats, codes: Array, alarm: float) -> int:
        return _add(rows, codes, self.halves, self.masses, self.costs, self.weight, self.half_life, alarm)

    def _rebalance(self, alarms: float) -> None:
        self.alarm[:] = rebalance(self.halves, self.masses, self.costs, self.anchors[: self.used[0]]), alarms
        self._search = Search(self._anchors)


@kernel()
def _average(rows: Floats, codes: Array, means: Floats) -> None:
    counts = np.zeros(len(means))
    for row, unit in enumerate(codes):
        blend(means, signed(unit), counts[unit], rows, row, 1.0)
        counts[unit] += 1


@kernel()
def _fill(rows: Floats, anchors: Floats, view: Floats, used: Array, codes: Array) -> int:
    """Code rows one by one while units wait, giving one to each new point. Returns how many rows that took."""
    for row in range(len(rows)):
        if used[0] == len(anchors):
            return row
        codes[row], length = nearest(rows, row, view, signed(0), used[0])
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
    half_life: float,
    alarm: float,
) -> int:
    """Add rows to their units until one raises the alarm. Returns how many were added."""
    growth = math.exp2(min(1 / half_life, LONGEST))
    for row, unit in enumerate(codes):
        latest = weight[0] * growth
        if latest > HEAVIEST:
            for half in range(len(masses)):
                masses[half] = max(masses[half] / latest, FAINTEST) if masses[half] else 0
                costs[half // 2] = 0
            weight[0], latest = 1 / growth, 1.0
        if not add(halves, masses, signed(unit), rows, row, latest, alarm):
            return row
        weight[0] = latest
    return len(codes)
