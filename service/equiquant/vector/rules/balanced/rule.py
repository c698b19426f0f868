"""The rule `balanced`: cells that are equally likely, with as little error as that allows.

Each unit has a penalty, and a row goes to the unit with the least squared distance plus penalty. The cells are then a
power diagram, which is the cheapest way to give fixed units equal shares.

Learning only keeps a random sample of the rows, so their order does not matter. The codebook is fitted to that sample.
So that codes keep their meaning, the rule stores a codebook at set counts of rows. A read serves that one while it
holds, and otherwise a fit that goes on from it.
"""

import math

import numpy as np

from equiquant import snapshot
from equiquant.vector.nearest import search_with
from equiquant.vector.nearest.exact import LARGEST
from equiquant.vector.rules.arrays import MAX_COUNT, read_only, within
from equiquant.vector.rules.balanced.fit import Balancer, Fit
from equiquant.vector.rules.balanced.sample import Sample
from equiquant.vector.rules.rule import MetricSettings, Rule, on_sphere
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import Record
from equiquant_api.codebooks import VectorCodebook
from equiquant_api.errors import LimitExceeded
from equiquant_api.options import Positive, VectorOptions

# With m rows a unit, chance adds about 1 / m to the imbalance, and as much to the error.
MOST_ROWS_PER_UNIT = 128
ENOUGH_ROWS_PER_UNIT = 48
FEWEST_ROWS_PER_UNIT = 8
SMALL_MAP_ROWS = 4096  # A few units get more rows each, since those cost little.
USUAL_VALUES = 2**23  # 64 MiB. The sample is larger only to have enough rows for each unit.
MOST_VALUES = 13 * 2**20  # 104 MiB. Two channels of this, with all else, are within the limit on a map's state.

GROWTH = 4  # A codebook is stored each time the stream has grown by this factor, and once a half-life.
OUTGROWN = 2  # A sample this many times as large gives a better fit, even where the stored one holds.
CHANCE_MARGIN = 1.5  # So that chance alone seldom causes a new fit.
MOST_TOLERANCE = 0.06  # Of unevenness, in a stored codebook that is served.
# Penalties are squares, so outside these radii double precision cannot hold them. The cells are then the nearest ones.
SMALLEST_RADIUS = 1e-140
LARGEST_RADIUS = 1e140


class BalancedSettings(MetricSettings):
    half_life: Positive | None = None
    """A row that is `a` rows old, counting both channels, weighs 2^(-a / half_life)."""


class Balanced(Rule[BalancedSettings]):
    settings_type = BalancedSettings
    shared_clock = True

    def __init__(self, options: VectorOptions) -> None:
        super().__init__(options)
        self.half_life = self.settings.half_life or math.inf
        self._decay = 0.5 ** (1 / self.half_life)
        self._stored: VectorCodebook | None = None
        self._fitted_rows = 0  # How many the sample held when the stored codebook was fitted.
        self._learned = 0
        # The second codebook is then stored just as the sample fills.
        self._next_store = math.ceil(min(self.kept_rows(options) / GROWTH, self.half_life))

    @classmethod
    def settle(cls, options: VectorOptions) -> Record:
        most_units = MOST_VALUES // options.dim // FEWEST_ROWS_PER_UNIT
        if options.units > most_units:
            raise LimitExceeded(f"in {options.dim} dimensions, the rule balanced takes at most {most_units:,} units")
        return super().settle(options)

    @classmethod
    def kept_rows(cls, options: VectorOptions) -> int:
        wanted = max(MOST_ROWS_PER_UNIT * options.units, SMALL_MAP_ROWS)
        affordable = max(USUAL_VALUES // options.dim, ENOUGH_ROWS_PER_UNIT * options.units)
        return min(wanted, affordable, MOST_VALUES // options.dim)

    @classmethod
    def state_bytes(cls, options: VectorOptions) -> int:
        return 8 * options.units * (options.dim + 2)  # The stored codebook.

    def start(self, rows: Floats) -> None:
        self.learn(rows, idle=0)

    def learn(self, rows: Floats, idle: int) -> None:
        if idle:
            self.reservoir.fade(0.5 ** (idle / self.half_life))
        self.reservoir.add(rows, self._decay)
        self._learned += len(rows)

    def review(self, window: Floats) -> bool:
        if self._learned >= self._next_store:
            book = self.codebook()
            if book is not self._stored:
                self._stored = book
                self._fitted_rows = len(self.reservoir.rows)
            while self._next_store <= self._learned:
                self._next_store *= GROWTH
            self._next_store = math.ceil(min(self._next_store, self._learned + self.half_life, MAX_COUNT))
        return True

    def units_and_wins(self) -> tuple[Floats, Floats]:
        book = self.codebook()
        return book.values, book.probabilities

    def codebook(self) -> VectorCodebook:
        rows = self.reservoir.rows
        sample = Sample.of(rows, on_sphere=self.settings.metric == "cosine")
        if len(sample.points) <= self.options.units:
            return self._unit_for_each_point(sample, rows)
        balancer = Balancer(sample, self.options.units, self.options.seed)
        if self._stored is None:
            return self._from_fit(balancer.fit(), sample, rows)
        earlier = _applied(self._stored, sample, rows)
        # The rows that it was fitted to, and the present ones, each add 1 / m to its unevenness by chance.
        chance = 2 * self.options.units / self.kept_rows(self.options)
        as_fitted = balancer.unevenness(self._stored.probabilities * len(rows))
        outgrown = len(rows) > OUTGROWN * self._fitted_rows
        if not outgrown and balancer.holds(earlier, min(as_fitted + CHANCE_MARGIN * chance, MOST_TOLERANCE)):
            return self._stored
        return self._from_fit(balancer.refit(earlier), sample, rows)

    def _unit_for_each_point(self, sample: Sample, rows: Floats) -> VectorCodebook:
        """Spare units repeat the first, and so win nothing."""
        spare = (0, self.options.units - len(sample.points))
        values = rows[np.pad(sample.row_of_point(), spare)]  # The first point is that of row 0.
        return self._codebook(values, np.pad(sample.counts, spare), np.zeros(len(values)))

    def _from_fit(self, fit: Fit, sample: Sample, rows: Floats) -> VectorCodebook:
        values = sample.to_rows(fit.units)
        if sample.on_sphere:
            values = on_sphere(values)
        # A cell of one repeated row decodes to that very row, and not to its rounding in single precision.
        alone = np.flatnonzero(np.bincount(fit.cells)[fit.cells] == 1)
        exact = alone[(sample.points[alone] == fit.units[fit.cells[alone]]).all(axis=1)]
        values[fit.cells[exact]] = rows[sample.row_of_point()[exact]]
        square = sample.radius**2 if SMALLEST_RADIUS < sample.radius < LARGEST_RADIUS else 0.0
        with np.errstate(over="ignore"):
            penalties = ((fit.penalties - fit.penalties.min()) * square).clip(max=LARGEST)
        sizes = fit.sizes  # As new rows would fill the cells. But where the sample is the whole stream, it is counted.
        if len(rows) == self._learned or not square:
            sizes = np.bincount(search_with(read_only(values), penalties)(rows), minlength=len(values))
        return self._codebook(values, sizes, penalties)

    def _codebook(self, values: Floats, sizes: Array, penalties: Floats) -> VectorCodebook:
        return VectorCodebook(values, sizes / sizes.sum(), self.options.shape, penalties, self.settings.metric)

    def _arrays(self) -> dict[str, Array]:
        arrays: dict[str, Array] = {"counts": np.array([self._learned, self._next_store, self._fitted_rows], np.int64)}
        if self._stored and self._stored.penalties is not None:
            arrays["units"] = self._stored.values  # float64 (units, dim)
            arrays["shares"] = self._stored.probabilities  # float64 (units)
            arrays["penalties"] = self._stored.penalties  # float64 (units)
        return arrays

    def restore(self, arrays: snapshot.Arrays) -> None:
        super().restore(arrays)
        snapshot.require(len(self.reservoir.rows) > 0, "the sample is empty")

    def _restore(self, arrays: snapshot.Arrays) -> None:
        counts = arrays.take("counts", np.int64, 3)
        snapshot.require(within(counts, 0, MAX_COUNT) and counts[1] > 0, "a count is out of range")
        self._learned, self._next_store, self._fitted_rows = counts.tolist()
        if "units" not in arrays:
            return
        units = self.options.units
        values = arrays.take("units", np.float64, units, self.options.dim)
        shares = arrays.take("shares", np.float64, units)
        penalties = arrays.take("penalties", np.float64, units)
        snapshot.require(
            within(shares, 0, 1) and math.isclose(shares.sum(), 1) and within(penalties, 0, LARGEST),
            "a share or a penalty is out of range",
        )
        self._stored = VectorCodebook(values, shares, self.options.shape, penalties, self.settings.metric)


def _applied(book: VectorCodebook, sample: Sample, rows: Floats) -> Fit:
    """A codebook as a fit to the sample of these rows."""
    cells = np.empty(len(sample.points), np.int32)
    cells[sample.point_of_row] = search_with(book.values, book.penalties)(rows)
    sizes = np.bincount(cells, sample.counts, len(book))
    return Fit(sample.to_points(read_only(book.values)), np.zeros(len(book)), cells, sizes)
