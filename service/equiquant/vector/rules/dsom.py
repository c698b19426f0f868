"""The dynamic self-organising map of Rougier and Boniface (2011), which has no schedule and so follows drift.

With v the sample, s its nearest unit, l the lattice distance and M the data's diameter, unit i steps by

    e d_i exp(-l(i, s)^2 / (n^2 d_s^2)) (v - w_i),    d_i = min(|v - w_i| / M, 1)

A sample that is already well served moves almost nothing, so the units cover the support whatever its density.
"""

import numpy as np

from equiquant.jit import kernel
from equiquant.vector.frame import DIAMETER, RADIUS
from equiquant.vector.lanes import lesser, load, root
from equiquant.vector.rule import Fraction, Moderate
from equiquant.vector.stepwise import Stepwise
from equiquant.vector.tiles import decay, find_winner, lattice_squares, pull
from equiquant_protos.arrays import Array, Floats
from equiquant_protos.checks import Record
from equiquant_protos.options import Positive


class DsomSettings(Record):
    learning_rate: Fraction = 0.1
    elasticity: Moderate = 1.75
    diameter: Positive | None = None
    """M, in the data's units. By default it follows the stream."""


class Dsom(Stepwise[DsomSettings]):
    settings_type = DsomSettings

    def step(self, points: Array, done: int) -> None:
        settings = self.settings
        inverse = min(self.frame.item(RADIUS) / settings.diameter, 1e18) if settings.diameter else 1 / DIAMETER
        rate, elasticity = settings.learning_rate, settings.elasticity
        _step(points, self.tiles, self.places, self.squares, self.hits, rate, elasticity, inverse)


@kernel()
def _step(
    points: Array, tiles: Array, places: Array, squares: Array, hits: Floats, e: float, n: float, inverse: float
) -> None:
    for row in range(len(points)):
        winner, square = find_winner(tiles, points, row, squares)
        hits[winner] += 1
        width = np.float32(n * n * min(square * (inverse * inverse), 1))
        if width > 1e-30:
            for tile in range(len(tiles)):
                d = lesser(root(load(squares, tile)) * inverse, 1)
                pull(tiles, tile, points, row, d * e * decay(lattice_squares(places, tile, winner) * (1 / width)))
