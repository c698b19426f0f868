"""What the rules that step at every sample share: a frame, an ordered start, hit counts and a way back when lost."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from equiquant import snapshot
from equiquant.simd.lanes import LANES, runs
from equiquant.vector import lattice
from equiquant.vector.rules import scaling
from equiquant.vector.rules.arrays import read_only, within
from equiquant.vector.rules.rule import Rule, Settings
from equiquant.vector.rules.scaling import ENOUGH_VARIETY, MISFIT
from equiquant.vector.tiles import from_tiles, to_tiles
from equiquant_api.arrays import Array, Floats
from equiquant_api.options import VectorOptions

HITS_PER_HALF_LIFE, SHORTEST_HALF_LIFE = 32, 2048
JITTER = 0.01  # Parts units that the grid puts on one spot.
# The units start anew when this share of a window is beyond their reach, or their misfit passes this sum. That takes
# 64 windows where the stream's spread is an eighth of its distance from the units, and five where it is a mere speck.
MOSTLY, PATIENCE = 0.9, 64.0


class Stepwise(Rule[Settings]):
    state: ClassVar[tuple[str, ...]] = (
        "frame",  # float64 (4 + 2 dim): see frame.py
        "hits",  # float64 (units): fading counts of wins
        "counts",  # int64 (2): rows learned since the start; rows of the start that were no repeats
    )  # A snapshot also holds "weights", float32 (units, dim): the units as points of the frame.

    def __init__(self, options: VectorOptions) -> None:
        super().__init__(options)
        self.half_life = max(HITS_PER_HALF_LIFE * options.units, SHORTEST_HALF_LIFE)
        self.frame = np.zeros(scaling.FIELDS + 2 * options.dim)
        self.hits = np.zeros(options.units)
        self.counts = np.zeros(2, np.int64)
        self.tiles = to_tiles(np.zeros((options.units, options.dim), np.float32))
        self.places = to_tiles(lattice.places(options.shape))
        self.squares = runs(len(self.tiles))
        self._points = np.empty((self.start_rows(options), options.dim), np.float32)

    @classmethod
    def state_bytes(cls, options: VectorOptions) -> int:
        return 4 * (options.units + LANES) * (options.dim + 6) + 4 * (cls.start_rows(options) + 4) * options.dim

    @abstractmethod
    def step(self, points: Array, done: int) -> None:
        """Learn points, after `done` earlier ones, and add each winner to `hits`."""

    def first_units(self, points: Floats) -> Floats:
        return lattice.ordered_grid(points, self.options.shape)

    def place(self, points: Array) -> None:
        """Put the units on these points of the frame."""
        self.tiles = to_tiles(points)

    def start(self, rows: Floats) -> None:
        varied = scaling.changes(rows)
        self.frame[:] = scaling.first_frame(varied)
        self.counts[1] = len(varied)
        scaling.to_points(self.frame, read_only(varied), self._points)
        points = self._points[: len(varied)].astype(np.float64)
        units = self.first_units(points)
        chosen = np.random.default_rng(self.options.seed).choice(points, len(units))
        self.place(units + JITTER / max(self.options.shape) * (chosen - units))
        self.learn(rows, 0)

    def learn(self, rows: Floats, idle: int) -> None:
        points, done = self._points[: len(rows)], self.counts.item(0)
        scaling.to_points(self.frame, rows, points)
        self.step(points, done)
        self.reservoir.add(rows)
        self.counts[0] = done + len(rows)

    def review(self, window: Floats) -> bool:
        strays = scaling.to_points(self.frame, window, self._points)
        variety = scaling.follow(self.frame, window, self._points, self.tiles, len(self.hits))
        fade = 0.5 ** (len(window) / self.half_life)
        self.hits *= fade
        self.reservoir.fade(fade)
        better_start = self.counts[1] < min(variety + 1, ENOUGH_VARIETY)
        return not (better_start or strays > MOSTLY * len(window) or self.frame[MISFIT] > PATIENCE)

    def read(self) -> tuple[Floats, Floats]:
        return scaling.to_rows(self.frame, from_tiles(self.tiles, len(self.hits))), self.hits

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | {"weights": from_tiles(self.tiles, len(self.hits))}

    def _restore(self, arrays: snapshot.Arrays) -> None:
        super()._restore(arrays)
        weights = arrays.take("weights", np.float32, self.options.units, self.options.dim)
        self.tiles = to_tiles(weights)
        near = within(weights, -2 * scaling.FARTHEST, 2 * scaling.FARTHEST)
        snapshot.require(near and scaling.is_sound(self.frame), "the units or their frame are out of range")
        counted = within(self.hits, 0, 2**62) and self.hits.any() and within(self.counts, 0, 2**62)
        snapshot.require(counted, "a count is out of range")
