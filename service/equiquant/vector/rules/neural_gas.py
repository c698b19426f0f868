"""The neural gas of Martinetz and Schulten, which has no use for the lattice. The k-th nearest unit, from 0, steps by

    e(t) exp(-k / L(t)) (v - w)

where the rate e and the radius L shrink over `horizon` rows.
"""

import math

from equiquant.jit import kernel
from equiquant.simd.lanes import any_less, load, repeat, runs, store
from equiquant.vector.rules.rule import Width
from equiquant.vector.rules.stepwise.rule import StepwiseRule
from equiquant.vector.rules.stepwise.schedule import Schedule, ScheduleSettings, radius_after, rate_after
from equiquant.vector.rules.stepwise.tiles import TiledUnits, find_winner, next_nearest, pull
from equiquant_api.arrays import Array
from equiquant_api.options import VectorOptions

LAST_RANK = 10.0  # In multiples of L. A later unit would step less than exp(-10) = 5e-5 as far as the winner.


class NeuralGasSettings(ScheduleSettings):
    radius: Width = 10.0
    """L, in ranks."""


class NeuralGas(StepwiseRule[NeuralGasSettings]):
    settings_type = NeuralGasSettings

    def __init__(self, options: VectorOptions) -> None:
        super().__init__(options)
        self._schedule = self.settings.schedule()

    def step(self, points: Array) -> None:
        _step(points, self.units, self._schedule, self.learned)


@kernel()
def _step(points: Array, units: TiledUnits, schedule: Schedule, learned: int) -> None:
    tiles, _, squares, wins = units
    gains = runs(len(tiles))
    for row in range(len(points)):
        gain = rate_after(schedule, learned + row)
        radius = radius_after(schedule, learned + row)
        unit, _ = find_winner(tiles, points, row, squares)
        wins[unit] += 1

        for tile in range(len(tiles)):
            store(gains, tile, repeat(0))
        gains[unit] = gain
        ranks = min(int(LAST_RANK * radius) + 1, len(wins))
        decay_per_rank = math.exp(-1 / radius) if ranks > 1 else 0  # At rest only the winner moves: spare the exp.
        for _ in range(1, ranks):
            unit = next_nearest(squares, unit)
            gain *= decay_per_rank
            gains[unit] = gain

        for tile in range(len(tiles)):
            if any_less(0, load(gains, tile)):
                pull(tiles, tile, points, row, load(gains, tile))
