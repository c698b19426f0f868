"""How low each penalty may go.

Beside a dense region, a small change in a far unit or its penalty can hand it that whole region. Shortlists give no
warning, since points there list only their own neighbours. A unit's *floor* is the penalty at which it would take
about one cell's worth of rows from the others.

Of as many random rows as there are units, the first to be taken marks about that much. The floor is the median over
several such groups.
"""

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.lanes import LANES, greater, load, repeat, runs, store
from equiquant.vector.rules.balanced.means import HeldOut
from equiquant.vector.rules.balanced.sample import Sample
from equiquant.vector.rules.balanced.shortlists import BLOCK, measure_block
from equiquant.vector.rules.stepwise.tiles import to_tiles
from equiquant_api.arrays import Array, Floats

GROUPS = 7


def find_floors(
    sample: Sample, cells: Array, units: Array, penalties: Floats, held_out: HeldOut, rng: np.random.Generator
) -> Floats:
    """Each unit's floor, where the points are in these cells."""
    probes = sample.point_of_row[rng.integers(len(sample.point_of_row), size=(GROUPS, len(units)))]
    typical = np.median(penalties)
    offers = _best_offers(sample.points, probes, cells, to_tiles(units), penalties - typical, held_out)
    return np.asarray(np.sort(offers[:, : len(units)], axis=0)[GROUPS // 2] + typical)


@kernel()
def _best_offers(
    points: Array, probes: Array, cells: Array, tiles: Array, penalties: Floats, held_out: HeldOut
) -> Array:
    """By (group, unit): the highest penalty at which the unit would take one of the group's points from another."""
    tile_count = len(tiles)
    squares = runs(BLOCK * tile_count).reshape(BLOCK, tile_count * LANES)
    offers = runs(len(probes) * tile_count).reshape(len(probes), tile_count * LANES)
    for group in range(len(probes)):
        for tile in range(tile_count):
            store(offers, group * tile_count + tile, repeat(-np.inf))
        for first in range(0, probes.shape[1], BLOCK):
            block = probes[group, first : first + BLOCK]
            measure_block(points, block, tiles, held_out, squares)
            for slot, point in enumerate(block):
                cost = squares[slot, cells[point]] + penalties[cells[point]]
                squares[slot, cells[point]] = np.inf
                for tile in range(tile_count):
                    offer = cost - load(squares, slot * tile_count + tile)
                    run = group * tile_count + tile
                    store(offers, run, greater(offer, load(offers, run)))
    return offers
