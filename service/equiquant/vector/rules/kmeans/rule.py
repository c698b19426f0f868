"""Streaming k-means: each unit is the running mean of the rows that it has won, in double precision.

Rows are assigned to the units as they stood at the start of the window, so that a whole batch shares one search.
Between windows, units that can be spared move to where the error is. They do so at once for an *outlier*, a row that is
far from all that its unit holds, since a mean cannot be unmixed later.

Old rows fade by giving each new row a greater weight than the last, which spares a pass over all the masses.
"""

import math

import numpy as np

from equiquant import snapshot
from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, signed
from equiquant.vector.nearest import Search
from equiquant.vector.nearest.exact import LARGEST, nearest
from equiquant.vector.rules.arrays import read_only, within
from equiquant.vector.rules.kmeans.seeding import choose_seeds
from equiquant.vector.rules.kmeans.subclusters import FAINTEST, Subclusters, add_row, blend, split_and_merge
from equiquant.vector.rules.rule import MetricSettings, Rule, on_sphere
from equiquant_api.arrays import Array, Floats
from equiquant_api.options import Positive, VectorOptions

# The start decides much of the final error, so it gets several windows of rows, up to 16 MiB.
START_ROWS = 4096
START_VALUES = 2**21
LLOYD_STEPS = 8  # Over the first rows. The stream does the rest.
OUTLIER_FACTOR = 3.0  # A row is an outlier if adding it costs this many times as much as moving a unit.
OUTLIERS_PER_WINDOW = 8  # The most that are served at once, since each costs a new search.
COST_DECAY = 0.99  # A remembered merge cost shrinks by this after each window, so that it is looked at again in time.
HEAVIEST_ROW = 1e30  # Past this weight all masses are scaled down, and the latest row weighs 1 again.
HEAVIEST_MASS = 1e60  # More than any stream of such rows can add up to.
LONGEST_GAP = 450  # In half-lives. Anything older is forgotten, and two such gaps do not overflow a weight.


class KMeansSettings(MetricSettings):
    half_life: Positive | None = None
    """A row that is `a` rows old, counting both channels, weighs 2^(-a / half_life)."""


class KMeans(Rule[KMeansSettings]):
    settings_type = KMeansSettings
    shared_clock = True

    def __init__(self, options: VectorOptions) -> None:
        super().__init__(options)
        self.half_life = self.settings.half_life or math.inf
        self._decay = 0.5 ** (1 / self.half_life)
        self._clusters = Subclusters(
            means=np.zeros((2 * options.units, options.dim)),
            masses=np.zeros(2 * options.units),
            merge_costs=np.zeros(options.units),
        )
        self._units = np.zeros((options.units, options.dim))  # As they stood at the start of the window.
        self._read_only_units = read_only(self._units)
        self._search = Search(self._read_only_units)
        self._used = 0  # The units from this one on are spare. Each waits for a row that differs from all units.
        self._weight = 1.0  # Of the latest row.
        self._move_cost = 0.0  # About what it would cost to move one more unit.
        self._outliers_left = 0  # How many more this window may serve at once.

    @classmethod
    def start_rows(cls, options: VectorOptions) -> int:
        return min(START_ROWS, START_VALUES // options.dim)

    @classmethod
    def state_bytes(cls, options: VectorOptions) -> int:
        return 8 * options.units * (3 * options.dim + 3)  # Each has three means, two masses and a cost.

    def start(self, rows: Floats) -> None:
        means = choose_seeds(rows, self.options.units, self.options.seed)
        for _ in range(LLOYD_STEPS):
            _move_to_means(rows, Search(read_only(means))(rows), means)
        # Only units that still win a row are kept, so that every unit in use has mass.
        winners, codes = np.unique(Search(read_only(means))(rows), return_inverse=True)
        self._used = len(winners)
        self._units[: self._used] = means[winners]
        self._add(rows, codes.astype(np.int32))
        self.reservoir.add(rows, self._decay)
        self.review(rows)

    def learn(self, rows: Floats, idle: int) -> None:
        if idle:
            self._weight *= 2 ** min(idle / self.half_life, LONGEST_GAP)
            self.reservoir.fade(0.5 ** (idle / self.half_life))
        self.reservoir.add(rows, self._decay)
        if self._used < len(self._units):
            codes, used = _use_spare_units(rows, self._units, self._read_only_units, self._used)
            rows = self._add(rows, codes)
            self._used = used
        while len(rows):
            cost_limit = self._move_cost * OUTLIER_FACTOR if self._outliers_left else LARGEST
            rows = self._add(rows, self._search(rows), cost_limit)
            if len(rows):  # The first of these is an outlier.
                self._move_units()
                self._outliers_left -= 1

    def review(self, window: Floats) -> bool:
        self._clusters.merge_costs[:] *= COST_DECAY
        self._move_units()
        self._outliers_left = OUTLIERS_PER_WINDOW
        return True

    def units_and_wins(self) -> tuple[Floats, Floats]:
        """As they would be if the window ended here. Spare units repeat the first, and so win nothing."""
        clusters = Subclusters(*(array.copy() for array in self._clusters))
        units = np.empty_like(self._units)
        split_and_merge(clusters, units[: self._used])
        units[self._used :] = units[0]
        return units, clusters.masses[::2] + clusters.masses[1::2]

    def _add(self, rows: Floats, codes: Array, cost_limit: float = LARGEST) -> Floats:
        """Add the rows that have codes, up to the first that costs more than the limit. Returns the other rows."""
        added, self._weight = _add_rows(self._clusters, rows, codes, self._weight, self.half_life, cost_limit)
        return rows[added:]

    def _move_units(self) -> None:
        self._move_cost = split_and_merge(self._clusters, self._units[: self._used])
        if self.options.metric == "cosine" and self._used == len(self._units):
            self._units[:] = on_sphere(self._units)  # The nearest of these is at the least angle.
        self._search = Search(self._read_only_units)

    def _arrays(self) -> dict[str, Array]:
        return {
            "anchors": self._units,  # float64 (units, dim)
            "halves": self._clusters.means,  # float64 (2 units, dim)
            "masses": self._clusters.masses,  # float64 (2 units)
            "costs": self._clusters.merge_costs,  # float64 (units)
            "weight": np.array([self._weight], np.float64),
            "alarm": np.array([self._move_cost, self._outliers_left], np.float64),
            "used": np.array([self._used], np.int64),
        }

    def _restore(self, arrays: snapshot.Arrays) -> None:
        units, dim = self._units.shape
        self._units[:] = arrays.take("anchors", np.float64, units, dim)
        masses = arrays.take("masses", np.float64, 2 * units)
        merge_costs = arrays.take("costs", np.float64, units)
        self._clusters = Subclusters(arrays.take("halves", np.float64, 2 * units, dim), masses, merge_costs)
        self._weight = arrays.take("weight", np.float64, 1).item()
        self._used = arrays.take("used", np.int64, 1).item()
        self._move_cost, outliers_left = arrays.take("alarm", np.float64, 2).tolist()
        self._outliers_left = int(outliers_left)
        snapshot.require(
            0 < self._used <= units
            and within(masses, 0, HEAVIEST_MASS)
            and within(masses[: 2 * self._used : 2], FAINTEST, HEAVIEST_MASS)
            and not masses[2 * self._used :].any()
            and 1 <= self._weight <= HEAVIEST_ROW
            and within(merge_costs, 0, LARGEST)
            and outliers_left in range(OUTLIERS_PER_WINDOW + 1),
            "a mass is out of range",
        )


@kernel()
def _move_to_means(rows: Floats, codes: Array, units: Floats) -> None:
    """Lloyd's step: move each unit to the mean of its rows, if it has any."""
    counts = np.zeros(len(units))
    for row, unit in enumerate(codes):
        blend(units, signed(unit), counts[unit], rows, row, 1.0)
        counts[unit] += 1


@kernel()
def _use_spare_units(rows: Floats, units: Floats, read_only_units: Floats, used: int) -> tuple[Array, int]:
    """Code rows one by one while units are spare, and give one to each row that differs from all units.

    Returns the codes of the rows that this took, and how many units are then in use.
    """
    codes = np.empty(len(rows), np.int32)
    for row in range(len(rows)):
        if used == len(units):
            return codes[:row], used
        codes[row], length = nearest(rows, row, read_only_units, signed(0), used)
        if length > 0:
            blend(units, used, 0.0, rows, row, 1.0)
            codes[row] = used
            used += 1
    return codes, used


@inlined
def _scale_down(clusters: Subclusters, divisor: float) -> None:
    """Divide all masses. The merge costs are then unknown."""
    for subcluster in range(len(clusters.masses)):
        if clusters.masses[subcluster]:
            clusters.masses[subcluster] = max(clusters.masses[subcluster] / divisor, FAINTEST)
        clusters.merge_costs[subcluster // 2] = 0


@kernel()
def _add_rows(
    clusters: Subclusters, rows: Floats, codes: Array, weight: float, half_life: float, cost_limit: float
) -> tuple[int, float]:
    """Add rows to their units until one costs more than the limit. Returns their count, and the last one's weight."""
    growth = math.exp2(min(1 / half_life, LONGEST_GAP))
    for row, unit in enumerate(codes):
        next_weight = weight * growth
        if next_weight > HEAVIEST_ROW:
            _scale_down(clusters, next_weight)
            weight = 1 / growth
            next_weight = 1.0
        if not add_row(clusters, signed(unit), rows, row, next_weight, cost_limit):
            return row, weight
        weight = next_weight
    return len(codes), weight
