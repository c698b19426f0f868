"""The neural gas of Martinetz and Schulten, which has no use for the lattice. The k-th nearest unit, from 0, steps by

    e(t) exp(-k / L(t)) (v - w)

where the rate e and the range L shrink over `horizon` rows.
"""

import math

from equiquant.jit import kernel
from equiquant.simd.lanes import any_less, load, repeat, runs, store
from equiquant.vector.rules.rule import Moderate
from equiquant.vector.rules.schedule import Annealed, annealed
from equiquant.vector.rules.stepwise import Stepwise
from equiquant.vector.tiles import find_winner, next_nearest, pull
from equiquant_api.arrays import Array, Floats

LAST_RANK = 10.0  # In ranges. A later unit would step less than 5e-5 as far as the winner.


class NeuralGasSettings(Annealed):
    radius: Moderate = 10.0
    """L, in ranks."""
    final_radius: Moderate = 0.01


class NeuralGas(Stepwise[NeuralGasSettings]):
    settings_type = NeuralGasSettings

    def step(self, points: Array, done: int) -> None:
        s = self.settings
        schedule = s.learning_rate, s.final_learning_rate, s.radius, s.final_radius
        _step(points, self.tiles, self.squares, self.hits, schedule, done, s.horizon)


@kernel()
def _step(
    points: Array,
    tiles: Array,
    squares: Array,
    hits: Floats,
    schedule: tuple[float, float, float, float],
    done: int,
    horizon: int,
) -> None:
    gains = runs(len(tiles))
    for row in range(len(points)):
        gain = annealed(schedule[0], schedule[1], done + row, horizon)
        radius = annealed(schedule[2], schedule[3], done + row, horizon)
        unit, _ = find_winner(tiles, points, row, squares)
        hits[unit] += 1
        for tile in range(len(tiles)):
            store(gains, tile, repeat(0))
        gains[unit] = gain
        ranks = min(int(LAST_RANK * radius) + 1, len(hits))
        ratio = math.exp(-1 / radius) if ranks > 1 else 0
        for _ in range(1, ranks):
            unit, gain = next_nearest(squares, unit), gain * ratio
            gains[unit] = gain
        for tile in range(len(tiles)):
            if any_less(0, load(gains, tile)):
                pull(tiles, tile, points, row, load(gains, tile))
