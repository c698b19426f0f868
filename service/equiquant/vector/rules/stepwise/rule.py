"""The base of the rules that step at every row: a scaling, an ordered start, counts of wins, a way back when lost."""

from abc import abstractmethod

import numpy as np

from equiquant import snapshot
from equiquant.simd.lanes import MOST_LANES, runs
from equiquant.vector import lattice
from equiquant.vector.rules.arrays import MAX_COUNT, read_only, within
from equiquant.vector.rules.rule import Rule, Settings
from equiquant.vector.rules.scaling import ENOUGH_VARIETY, FARTHEST, Scaling, first_scaling, follow, without_repeats
from equiquant.vector.rules.stepwise.grids import even_grid
from equiquant.vector.rules.stepwise.tiles import TiledUnits, from_tiles, to_tiles
from equiquant_api.arrays import Array, Floats
from equiquant_api.options import VectorOptions

# Wins fade slowly enough for a unit's count to be right within about a tenth, and over no less than two windows.
HALF_LIFE_PER_UNIT = 32
SHORTEST_HALF_LIFE = 2048
JITTER = 0.01  # Of a link. It parts units that the grid puts on one spot.
# The rule starts anew when this share of a window is beyond reach, or when the misfit passes this sum. The second takes
# 64 windows where the stream's spread is an eighth of its distance from the units, and five where it is a mere speck.
LOST_SHARE = 0.9
LOST_MISFIT = 64.0


class StepwiseRule(Rule[Settings]):
    """A rule that needs only to say how its units step towards points."""

    scaling: Scaling
    """Set when the rule starts, or is restored."""

    def __init__(self, options: VectorOptions) -> None:
        super().__init__(options)
        self.half_life = max(HALF_LIFE_PER_UNIT * options.units, SHORTEST_HALF_LIFE)
        tiles = to_tiles(np.zeros((options.units, options.dim), np.float32))
        places = to_tiles(lattice.places(options.shape, options.topology))
        self.units = TiledUnits(tiles, places, squares=runs(len(tiles)), wins=np.zeros(options.units))
        self.learned = 0  # Rows since the start.
        self._start_variety = 0  # Rows of the start that were no repeats.
        self._points = np.empty((self.start_rows(options), options.dim), np.float32)
        self._window_rows = self.window_rows(options)
        # Where a whole window was learned at once, its review finds its points ready, and this count of them.
        self._window_beyond_reach: int | None = None

    @classmethod
    def state_bytes(cls, options: VectorOptions) -> int:
        unit_bytes = 4 * (options.dim + 3 + 1) + 8  # Its point, place and squared distance, and its wins.
        axis_bytes = 4 * cls.start_rows(options) + 2 * 8  # The points, and the scaling.
        return (options.units + MOST_LANES) * unit_bytes + options.dim * axis_bytes

    @abstractmethod
    def step(self, points: Array) -> None:
        """Learn the points that follow `learned` earlier ones, and count each winner in `units.wins`."""

    def first_units(self, points: Floats) -> Floats:
        """Where the units start."""
        return even_grid(points, self.options.shape)

    def unit_points(self) -> Array:
        """The units as points, by (unit, axis)."""
        return from_tiles(self.units.tiles, self.options.units)

    def place(self, points: Array) -> None:
        """Put the units on these points."""
        self.units = self.units._replace(tiles=to_tiles(points))

    def start(self, rows: Floats) -> None:
        varied = read_only(without_repeats(rows))
        self._start_variety = len(varied)
        self.scaling = first_scaling(varied)
        self.scaling.to_points(varied, self._points)
        points = self._points[: len(varied)].astype(np.float64)
        grid = self.first_units(points)
        random_points = np.random.default_rng(self.options.seed).choice(points, len(grid))
        self.place(grid + JITTER / max(self.options.shape) * (random_points - grid))
        self.learn(rows, idle=0)

    def learn(self, rows: Floats, idle: int) -> None:
        points = self._points[: len(rows)]
        beyond_reach = self.scaling.to_points(rows, points)
        self._window_beyond_reach = beyond_reach if len(rows) == self._window_rows else None
        self.step(points)
        self.reservoir.add(rows)
        self.learned += len(rows)

    def review(self, window: Floats) -> bool:
        beyond_reach = self._window_beyond_reach
        self._window_beyond_reach = None
        if beyond_reach is None:
            beyond_reach = self.scaling.to_points(window, self._points)
        self.scaling, variety = follow(self.scaling, window, self._points, self.units.tiles, self.options.units)
        self._fade(0.5 ** (len(window) / self.half_life))

        lost = beyond_reach > LOST_SHARE * len(window) or self.scaling.misfit > LOST_MISFIT
        # A start from a stream that hardly varied is replaced as soon as a window has more to show.
        poor_start = self._start_variety < ENOUGH_VARIETY and self._start_variety <= variety
        return not (lost or poor_start)

    def units_and_wins(self) -> tuple[Floats, Floats]:
        return self.scaling.to_rows(self.unit_points()), self.units.wins

    def _fade(self, factor: float) -> None:
        """Multiply the weight of all rows so far."""
        np.multiply(self.units.wins, factor, out=self.units.wins)
        self.reservoir.fade(factor)

    def _arrays(self) -> dict[str, Array]:
        return {
            "frame": self.scaling.to_array(),  # float64 (4 + 2 dim)
            "hits": self.units.wins,  # float64 (units)
            "counts": np.array([self.learned, self._start_variety], np.int64),
            "weights": self.unit_points(),  # float32 (units, dim)
        }

    def _restore(self, arrays: snapshot.Arrays) -> None:
        units = self.options.units
        dim = self.options.dim
        self.scaling = Scaling.from_array(arrays.take("frame", np.float64, Scaling.array_length(dim)))
        points = arrays.take("weights", np.float32, units, dim)
        snapshot.require(
            within(points, -2 * FARTHEST, 2 * FARTHEST) and self.scaling.is_sound(),
            "the units or their scaling are out of range",
        )
        wins = arrays.take("hits", np.float64, units)
        counts = arrays.take("counts", np.int64, 2)
        snapshot.require(
            within(wins, 0, MAX_COUNT) and wins.any() and within(counts, 0, MAX_COUNT), "a count is out of range"
        )
        self.units = self.units._replace(tiles=to_tiles(points), wins=wins)
        self.learned, self._start_variety = counts.tolist()
