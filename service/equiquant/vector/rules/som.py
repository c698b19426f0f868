"""Kohonen's self-organising map. With s the unit nearest to the sample v, and l the lattice distance, unit i steps by

    e(t) h(l(i, s) / r(t)) (v - w_i)

where the rate e and the radius r shrink over `horizon` rows. The neighbourhood h(x) is exp(-x^2) for a Gaussian. For a
bubble it is 1, and for a triangle 1 - x, both up to x = 1.
"""

from typing import Literal

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.exponential import half_to_the
from equiquant.simd.lanes import any_less, greater, if_less, root
from equiquant.vector.rules.rule import LatticeSettings, Width
from equiquant.vector.rules.stepwise.neighbourhood import (
    LOG2_E,
    NEGLIGIBLE_EXPONENT,
    place_of,
    squared_lattice_distances,
)
from equiquant.vector.rules.stepwise.rule import StepwiseRule
from equiquant.vector.rules.stepwise.schedule import Schedule, ScheduleSettings, radius_after, rate_after
from equiquant.vector.rules.stepwise.tiles import TiledUnits, find_winner, pull
from equiquant_api.arrays import Array
from equiquant_api.options import VectorOptions

# The kernel takes a neighbourhood by number, since strings are slow to pass and to compare.
GAUSSIAN, BUBBLE, TRIANGLE = range(3)
NEIGHBOURHOODS = {"gaussian": GAUSSIAN, "bubble": BUBBLE, "triangle": TRIANGLE}


class SomSettings(ScheduleSettings, LatticeSettings):
    radius: Width = 0.5
    """In lattice diagonals. The published 10 gathers a random start into one knot, which an ordered start can skip."""
    neighbourhood: Literal["gaussian", "bubble", "triangle"] = "gaussian"


class Som(StepwiseRule[SomSettings]):
    settings_type = SomSettings

    def __init__(self, options: VectorOptions) -> None:
        super().__init__(options)
        self._schedule = self.settings.schedule()

    def step(self, points: Array) -> None:
        _step(points, self.units, self._schedule, self.learned, NEIGHBOURHOODS[self.settings.neighbourhood])


@kernel()
def _step(points: Array, units: TiledUnits, schedule: Schedule, learned: int, neighbourhood: int) -> None:
    tiles, places, squares, wins = units
    for row in range(len(points)):
        rate = rate_after(schedule, learned + row)
        inverse_square = np.float32(1 / radius_after(schedule, learned + row) ** 2)
        winner, _ = find_winner(tiles, points, row, squares)
        wins[winner] += 1
        place = place_of(places, winner)
        for tile in range(len(tiles)):
            x_squared = squared_lattice_distances(places, tile, place) * inverse_square
            if neighbourhood == GAUSSIAN:
                if any_less(x_squared, NEGLIGIBLE_EXPONENT / LOG2_E):
                    pull(tiles, tile, points, row, half_to_the(x_squared * LOG2_E, NEGLIGIBLE_EXPONENT) * rate)
            elif any_less(x_squared, 1):
                h = if_less(x_squared, 1, 1, 0) if neighbourhood == BUBBLE else greater(1 - root(x_squared), 0)
                pull(tiles, tile, points, row, h * rate)
