"""The dynamic self-organising map of Rougier and Boniface (2011), which has no schedule and so follows drift.

With v the sample, s its nearest unit, l the lattice distance and M the data's diameter, unit i steps by

    e d_i exp(-l(i, s)^2 / (n^2 d_s^2)) (v - w_i),    d_i = min(|v - w_i| / M, 1)

A sample that is already well served moves almost nothing, so the units cover the support whatever its density.

Where the data has more dimensions than the lattice, the lattice must fold, and d_s never gets small. The neighbourhood
would stay wide, and shrink the map to a knot. So there n counts links of the lattice, and M is so short that d_i and
d_s are 1 for all but a sample that is very well served.
"""

from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.exponential import half_to_the
from equiquant.simd.inlining import signed
from equiquant.simd.lanes import lesser, load, root, store
from equiquant.vector import lattice
from equiquant.vector.nearest.argmin import argmin, no_minima, with_run
from equiquant.vector.rules.rule import Fraction, LatticeSettings, Width
from equiquant.vector.rules.scaling import CUBE_DIAGONAL
from equiquant.vector.rules.stepwise.neighbourhood import (
    LOG2_E,
    NEGLIGIBLE_EXPONENT,
    gap_to_tile,
    place_of,
    squared_lattice_distances,
)
from equiquant.vector.rules.stepwise.rule import StepwiseRule
from equiquant.vector.rules.stepwise.tiles import TiledUnits, find_winner, pull, squared_distances
from equiquant_api.arrays import Array
from equiquant_api.checks import Record
from equiquant_api.options import Positive, VectorOptions

PUBLISHED_ELASTICITY = 1.75
SQUARE_KURTOSIS = 1.4  # Of the distances from the centre of an evenly filled square.
LARGEST_INVERSE = 1e18  # Of M. Its square must fit single precision.
NARROWEST = 1e-30  # A squared width below this counts as 0: the sample lies on its unit, and nothing moves.

# For a lattice that folds. These gave the least error on real tables of 5 to 64 dimensions while keeping it ordered.
FOLDING_ELASTICITY = 0.6
FOLDING_GAIN_DIAMETER = 1 / 4  # M in d_i, in radii.
FOLDING_WIDTH_DIAMETER = 1 / 16  # M in d_s, in radii.
# The start is flat, so a wider neighbourhood first draws all units into the data. The excess halves every few rows.
OPENING_EXCESS = 2.0
OPENING_HALF_LIFE_PER_UNIT = 16


class DsomSettings(LatticeSettings):
    learning_rate: Fraction = 0.1
    """e."""
    elasticity: Width = PUBLISHED_ELASTICITY
    """n."""
    diameter: Positive | None = None
    """M, in the data's units. By default it follows the stream."""


class Coefficients(NamedTuple):
    """Those of the equation, for points."""

    learning_rate: float
    elasticity: float
    gain_inverse: float
    """1 / M in d_i."""
    width_inverse: float
    """1 / M in d_s."""


class Dsom(StepwiseRule[DsomSettings]):
    settings_type = DsomSettings

    def __init__(self, options: VectorOptions) -> None:
        super().__init__(options)
        self._folds = _must_fold(options)
        self._spacing = lattice.spacing(options.shape, options.topology)

    @classmethod
    def settle(cls, options: VectorOptions) -> Record:
        defaults = {"elasticity": FOLDING_ELASTICITY} if _must_fold(options) else {}
        return super().settle(options.model_copy(update={"rule_options": defaults | options.rule_options}))

    def step(self, points: Array) -> None:
        _step(points, self.units, self._coefficients())

    def _coefficients(self) -> Coefficients:
        settings = self.settings
        if settings.diameter:
            inverse = min(self.scaling.radius / settings.diameter, LARGEST_INVERSE)
        elif self._folds:
            return self._folding_coefficients()
        else:
            # The authors' M is the largest distance ever seen, which one outlier would spoil for good. The diagonal of
            # a cube comes close to it, once widened by as much as the stream's tails are heavier than a square's.
            inverse = 1 / (CUBE_DIAGONAL * max(self.scaling.kurtosis / SQUARE_KURTOSIS, 1))
        return Coefficients(settings.learning_rate, settings.elasticity, inverse, inverse)

    def _folding_coefficients(self) -> Coefficients:
        window_start = self.learned - self.learned % self._window_rows  # So that batches leave no trace.
        opening = 1 + OPENING_EXCESS * 0.5 ** (window_start / (OPENING_HALF_LIFE_PER_UNIT * self.options.units))
        # The extent is about 1, unless the stream has left the units. A wide neighbourhood then brings all along.
        link = opening * self.scaling.extent * self._spacing
        return Coefficients(
            self.settings.learning_rate,
            self.settings.elasticity * link,
            1 / FOLDING_GAIN_DIAMETER,
            1 / FOLDING_WIDTH_DIAMETER,
        )


def _must_fold(options: VectorOptions) -> bool:
    lattice_axes = sum(side > 1 for side in options.shape)
    return options.dim > lattice_axes


@kernel()
def _step(points: Array, units: TiledUnits, coefficients: Coefficients) -> None:
    """Each pass over the tiles both moves them for one point and finds the winner for the next."""
    tiles, places, squares, wins = units
    e = np.float32(coefficients.learning_rate)
    n = np.float32(coefficients.elasticity)
    gain_inverse = np.float32(coefficients.gain_inverse)
    width_inverse = np.float32(coefficients.width_inverse)

    winner, winner_square = find_winner(tiles, points, signed(0), squares)
    for row in range(len(points)):
        wins[winner] += 1
        place = place_of(places, winner)
        squared_width = n * n * min(winner_square * (width_inverse * width_inverse), np.float32(1))  # n^2 d_s^2
        moves = squared_width > NARROWEST
        rate = e if moves else np.float32(0)
        sharpness = np.float32(LOG2_E) / squared_width if moves else np.float32(0)

        minima = no_minima()
        for tile in range(len(tiles)):
            if gap_to_tile(places, tile, place) ** 2 * sharpness < NEGLIGIBLE_EXPONENT:
                gain = lesser(root(load(squares, tile)) * (rate * gain_inverse), rate)  # e d_i
                exponents = squared_lattice_distances(places, tile, place) * sharpness
                neighbourhood = half_to_the(exponents, NEGLIGIBLE_EXPONENT)
                next_squares = pull(tiles, tile, points, row, gain * neighbourhood)
            else:
                next_squares = squared_distances(tiles, tile, points, min(row + 1, len(points) - 1))
            store(squares, tile, next_squares)
            minima = with_run(minima, tile, next_squares)
        winner, winner_square = argmin(minima)
