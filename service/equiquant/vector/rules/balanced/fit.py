"""Balanced k-means on a sample: units, and the penalties that make their cells equally likely.

Each round starts from penalties of 0, evens out the cells, and moves the units to their means. Penalties are not
carried from round to round, since beside a dense region they are right only for the very units that they were tuned
for. Once the units stand still, the penalties are tuned to the end.
"""

from typing import NamedTuple

import numpy as np

from equiquant.vector.rules.balanced.floors import find_floors
from equiquant.vector.rules.balanced.means import HeldOut, move_to_means
from equiquant.vector.rules.balanced.penalties import Bounds, Cells, equalise, first_choices
from equiquant.vector.rules.balanced.sample import Sample
from equiquant.vector.rules.balanced.shortlists import Shortlists, shortlist
from equiquant.vector.rules.balanced.splits import split_worst_cells
from equiquant.vector.rules.balanced.tree import cut_into_cells
from equiquant_api.arrays import Array, Floats

MOST_MOVES = 12  # Rounds in which the units move.
SPLITTING_MOVES = 3  # The first of those, in which cells may be split.
MOVING_SWEEPS = 2  # Over the units, in a round of each kind.
TUNING_SWEEPS = 4
LEAST_GAIN = 0.005  # The units stop once a round takes less than this share off the error.
# The most that a penalty may be in each round of tuning, in mean squared distances of its cell. So a small cluster
# takes rows from a far one only as a last resort.
TUNING_REACHES = (0.5, 1, 2, 2, 2, 4, 16) + (np.inf,) * 9
MOST_SHIFT = 0.05  # Of a cell's error, the mean share that a move to the present means may save while a fit holds.

# The rest are in terms of `Balancer.unevenness`.
EVEN = 0.01  # Tuning goes no further, since chance adds as much for new rows.
ALLOWANCE = 0.063  # With what chance adds. Within it, cells are made more even only where that adds little error.
SPLIT_COST = 0.5  # What halving one cell adds, times the number of units.
SPLIT_ALLOWANCE = 2.0  # In allowances. Splits may overdraw, since the rounds after them win much of it back.
MOST_LEFT_TO_PENALTIES = 0.1  # The units stop before their nearest cells get more uneven than this, and than before.
MOST_TO_MEND = 0.15  # Earlier cells that are more uneven than this are no start for a fit.


class Fit(NamedTuple):
    units: Array
    """As points."""
    penalties: Floats
    cells: Array
    """Each point's unit."""
    sizes: Array
    """The rows in each cell."""


class Placement(NamedTuple):
    """Units at the means of some cells, and where the points would go without penalties."""

    units: Array
    held_out: HeldOut
    lists: Shortlists
    unevenness: float


class Balancer:
    """Fits a number of units to a sample that has more points than that."""

    def __init__(self, sample: Sample, units: int, seed: int) -> None:
        self._sample = sample
        self._units = units
        self._seed = seed
        self._fair_share = sample.fair_share(units)
        heavy = sample.counts[sample.counts > self._fair_share].astype(np.float64)
        self._least_squares = np.sum(heavy**2) + (units - len(heavy)) * self._fair_share**2
        chance = 2 * units / len(sample.point_of_row)  # With m rows a unit, up to 2 / m in many dimensions.
        self._allowance = max(ALLOWANCE - chance, 2 * EVEN)

    def unevenness(self, sizes: Array) -> float:
        """The variance of the cells' sizes over the squared fair share, less what heavy points make unavoidable."""
        return float((np.sum(sizes.astype(np.float64) ** 2) - self._least_squares) / self._units / self._fair_share**2)

    def holds(self, earlier: Fit, tolerance: float) -> bool:
        """Whether an earlier fit's cells are still even, within the tolerance, and its units still near their means."""
        if self.unevenness(earlier.sizes) > tolerance or not earlier.sizes.all():
            return False
        means = earlier.units.copy()
        squares = move_to_means(self._sample, earlier.cells, means).squares
        spreads = np.bincount(earlier.cells, squares * self._sample.counts, self._units) / earlier.sizes
        shifts = np.sum((means - earlier.units).astype(np.float64) ** 2, axis=1)
        moved = shifts > 0
        return bool(np.sum(shifts[moved] / (shifts + spreads)[moved]) <= MOST_SHIFT * self._units)

    def fit(self) -> Fit:
        """A fit from nothing."""
        cells = cut_into_cells(self._sample, self._units, self._seed)
        return self._tune(self._move(cells, self._sample.points[: self._units]))

    def refit(self, earlier: Fit) -> Fit:
        """A fit that goes on from an earlier one; or where that serves badly, a new one with like codes."""
        mended = None
        if self.unevenness(earlier.sizes) <= MOST_TO_MEND:
            mended = self._tune(self._move(earlier.cells, earlier.units))
            if self.unevenness(mended.sizes) <= self._allowance + EVEN:
                return mended
        fresh = self.fit()
        if mended and self.unevenness(mended.sizes) <= self.unevenness(fresh.sizes) + EVEN:
            return mended
        return _renumbered(fresh, earlier.cells)

    def _place(self, cells: Array, units: Array) -> Placement:
        units = units.copy()
        held_out = move_to_means(self._sample, cells, units)
        lists = shortlist(self._sample.points, units, np.zeros(self._units), held_out)
        return Placement(units, held_out, lists, self.unevenness(self._first_choices(lists).sizes))

    def _move(self, cells: Array, units: Array) -> Placement:
        """Lloyd's iteration from these cells. A unit whose cell is empty stays where it is."""
        placement = self._place(cells, units)
        unbounded = Bounds(np.full(self._units, -np.inf), np.full(self._units, np.inf))
        last_error = np.inf
        for move in range(MOST_MOVES):
            even = self._first_choices(placement.lists)
            self._equalise(placement.lists, even, np.zeros(self._units), unbounded, MOVING_SWEEPS)
            if move < SPLITTING_MOVES:
                spare = max(SPLIT_ALLOWANCE * self._allowance - self.unevenness(even.sizes), 0)
                splits = int(spare * self._units / SPLIT_COST)
                split_worst_cells(self._sample, even.units, placement.lists, self._units, splits)
            moved = self._place(even.units, placement.units)
            if moved.unevenness > max(placement.unevenness, MOST_LEFT_TO_PENALTIES):
                break
            placement = moved
            error = np.sum(moved.held_out.squares * self._sample.counts)
            if error > (1 - LEAST_GAIN) * last_error:
                break
            last_error = error
        return placement

    def _tune(self, placement: Placement) -> Fit:
        """Penalties for these units. Each round is judged by a new search, since its shortlists can mislead."""
        units, held_out, lists, _ = placement
        rng = np.random.default_rng(self._seed)
        penalties = np.zeros(self._units)
        cells = self._first_choices(lists)
        best = Fit(units, penalties.copy(), cells.units.copy(), cells.sizes.copy())
        best_error = self._error(cells)
        spreads = self._spreads(cells)
        for reach in TUNING_REACHES:
            least = self.unevenness(best.sizes)
            if least <= EVEN:
                break
            floors = find_floors(self._sample, cells.units, units, penalties, held_out, rng)
            bounds = Bounds(np.maximum(floors, -reach * spreads), reach * spreads)
            self._equalise(lists, cells, penalties, bounds, TUNING_SWEEPS)
            if reach < np.inf and least > self._allowance and self.unevenness(cells.sizes) > least - EVEN:
                continue  # Too little has changed to be worth a search.
            lists = shortlist(self._sample.points, units, penalties, held_out)
            cells = self._first_choices(lists)
            progress = least - self.unevenness(cells.sizes)
            error = self._error(cells)
            # Within the allowance, a hundredth off the unevenness is worth a hundredth more error.
            if least <= self._allowance and error > (1 + progress - LEAST_GAIN) * best_error:
                break
            if progress > 0:
                best = Fit(units, penalties.copy(), cells.units.copy(), cells.sizes.copy())
                best_error = error
        return best

    def _error(self, cells: Cells) -> float:
        return float(np.sum(cells.squares * self._sample.counts))

    def _spreads(self, cells: Cells) -> Floats:
        """The mean squared distance in each cell; infinite where that is unknown or 0."""
        totals = np.bincount(cells.units, cells.squares * self._sample.counts, self._units)
        return np.where(totals > 0, totals / np.maximum(cells.sizes, 1), np.inf)

    def _first_choices(self, lists: Shortlists) -> Cells:
        return first_choices(lists, self._sample.counts, self._units)

    def _equalise(self, lists: Shortlists, cells: Cells, penalties: Floats, bounds: Bounds, sweeps: int) -> None:
        equalise(lists, self._sample.counts, cells, penalties, bounds, self._fair_share, sweeps)


def _renumbered(fit: Fit, earlier_cells: Array) -> Fit:
    """Give each unit the code of the earlier cell that it overlaps most, as far as those codes go round."""
    units = len(fit.units)
    pairs, overlaps = np.unique(fit.cells.astype(np.int64) * units + earlier_cells, return_counts=True)
    codes = np.full(units, -1, np.int32)
    taken = np.zeros(units, bool)
    for pair in pairs[np.argsort(-overlaps, kind="stable")].tolist():
        unit, code = divmod(pair, units)
        if codes[unit] < 0 and not taken[code]:
            codes[unit] = code
            taken[code] = True
    codes[codes < 0] = np.flatnonzero(~taken)
    order = np.argsort(codes)
    return Fit(fit.units[order], fit.penalties[order], codes[fit.cells], fit.sizes[order])
