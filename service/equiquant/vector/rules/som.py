"""Kohonen's self-organising map. With s the unit nearest to the sample v, and l the lattice distance, unit i steps by

    e(t) h(l(i, s) / r(t)) (v - w_i)

where the rate e and the radius r shrink over `horizon` rows.
"""

from typing import Literal, get_args

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.lanes import any_less, greater, if_less, root
from equiquant.vector.rules.rule import Moderate
from equiquant.vector.rules.schedule import Annealed, annealed
from equiquant.vector.rules.stepwise import Stepwise
from equiquant.vector.tiles import LOG2_E, NEGLIGIBLE, find_winner, halvings, lattice_squares, place_of, pull
from equiquant_api.arrays import Array, Floats

Neighbourhood = Literal["gaussian", "bubble", "triangle"]
NEIGHBOURHOODS = get_args(Neighbourhood)
GAUSSIAN, BUBBLE = range(2)


class SomSettings(Annealed):
    radius: Moderate = 0.5
    """In lattice diagonals. The published 10 gathers a random start into one knot, which an ordered start can skip."""
    final_radius: Moderate = 0.01
    neighbourhood: Neighbourhood = "gaussian"


class Som(Stepwise[SomSettings]):
    settings_type = SomSettings

    def step(self, points: Array, done: int) -> None:
        s = self.settings
        schedule = s.learning_rate, s.final_learning_rate, s.radius, s.final_radius
        shape = NEIGHBOURHOODS.index(s.neighbourhood)
        _step(points, self.tiles, self.places, self.squares, self.hits, schedule, done, s.horizon, shape)


@kernel()
def _step(
    points: Array,
    tiles: Array,
    places: Array,
    squares: Array,
    hits: Floats,
    schedule: tuple[float, float, float, float],
    done: int,
    horizon: int,
    shape: int,
) -> None:
    for row in range(len(points)):
        e = annealed(schedule[0], schedule[1], done + row, horizon)
        inverse = np.float32(1 / annealed(schedule[2], schedule[3], done + row, horizon) ** 2)
        winner, _ = find_winner(tiles, points, row, squares)
        hits[winner] += 1
        place = place_of(places, winner)
        for tile in range(len(tiles)):
            x = lattice_squares(places, tile, place) * inverse
            if shape == GAUSSIAN:
                if any_less(x, NEGLIGIBLE / LOG2_E):
                    pull(tiles, tile, points, row, halvings(x * LOG2_E) * e)
            elif any_less(x, 1):
                pull(tiles, tile, points, row, if_less(x, 1, e, 0) if shape == BUBBLE else greater(1 - root(x), 0) * e)
