"""The dynamic self-organising map of Rougier and Boniface (2011), which has no schedule and so follows drift.

With v the sample, s its nearest unit, l the lattice distance and M the data's diameter, unit i steps by

    e d_i exp(-l(i, s)^2 / (n^2 d_s^2)) (v - w_i),    d_i = min(|v - w_i| / M, 1)

A sample that is already well served moves almost nothing, so the units cover the support whatever its density.
"""

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.lanes import lesser, load, root, store
from equiquant.vector import lattice
from equiquant.vector.rules.rule import Fraction, Moderate
from equiquant.vector.rules.scaling import CUBE_DIAGONAL, EXTENT, KURTOSIS, RADIUS
from equiquant.vector.rules.stepwise import Stepwise
from equiquant.vector.tiles import (
    LOG2_E,
    NEGLIGIBLE,
    enter,
    find_winner,
    halvings,
    lattice_gap,
    lattice_squares,
    measure,
    no_winner,
    place_of,
    pull,
    winner_of,
)
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import Record
from equiquant_api.options import Positive, VectorOptions

# The authors' M is the largest distance ever seen, which one outlier would spoil for good. The diagonal of a cube with
# the stream's radius comes close to it, once widened by as much as the stream's tails are heavier than a square's.
SQUARE_KURTOSIS = 1.4
# Where the data has more dimensions than the lattice, d_s stays large, and the published n shrinks the map to a knot.
PUBLISHED_ELASTICITY, FOLDING_ELASTICITY = 1.75, 0.6


class DsomSettings(Record):
    learning_rate: Fraction = 0.1
    elasticity: Moderate = PUBLISHED_ELASTICITY
    diameter: Positive | None = None
    """M, in the data's units. By default it follows the stream."""


class Dsom(Stepwise[DsomSettings]):
    settings_type = DsomSettings

    @classmethod
    def settle(cls, options: VectorOptions) -> Record:
        folds = _folds(options)
        return DsomSettings.checked(**({"elasticity": FOLDING_ELASTICITY} if folds else {}) | options.rule_options)

    def step(self, points: Array, done: int) -> None:
        s, field = self.settings, self.frame.item
        elasticity = s.elasticity
        if s.diameter:
            inverse = loosening = min(field(RADIUS) / s.diameter, 1e18)  # Its square must fit single precision.
        elif _folds(self.options):
            inverse, loosening = 4.0, 16.0
            settled = done - done % self.window_rows(self.options)
            opening = 1 + 2 * 0.5 ** (settled / (16 * self.options.units))
            elasticity *= opening * field(EXTENT) * lattice.spacing(self.options.shape)
        else:
            inverse = loosening = 1 / (CUBE_DIAGONAL * max(field(KURTOSIS) / SQUARE_KURTOSIS, 1))
        constants = s.learning_rate, elasticity, inverse, loosening
        _step(points, self.tiles, self.places, self.squares, self.hits, constants)


def _folds(options: VectorOptions) -> bool:
    return options.dim > sum(side > 1 for side in options.shape)


@kernel()
def _step(
    points: Array, tiles: Array, places: Array, squares: Array, hits: Floats, constants: tuple[float, ...]
) -> None:
    e, n, inverse = np.float32(constants[0]), np.float32(constants[1]), np.float32(constants[2])
    loosening = np.float32(constants[3])
    winner, square = find_winner(tiles, points, 0, squares)
    for row in range(len(points)):
        hits[winner] += 1
        place = place_of(places, winner)
        width = n * n * min(square * (loosening * loosening), np.float32(1))
        rate, sharpness = (e, np.float32(LOG2_E) / width) if width > 1e-30 else (np.float32(0), np.float32(0))
        race = no_winner()
        for tile in range(len(tiles)):
            if lattice_gap(places, tile, place) ** 2 * sharpness < NEGLIGIBLE:
                e_d = lesser(root(load(squares, tile)) * (rate * inverse), rate)
                total = pull(tiles, tile, points, row, e_d * halvings(lattice_squares(places, tile, place) * sharpness))
            else:
                total = measure(tiles, tile, points, min(row + 1, len(points) - 1))
            store(squares, tile, total)
            race = enter(race, tile, total)
        winner, square = winner_of(race)
