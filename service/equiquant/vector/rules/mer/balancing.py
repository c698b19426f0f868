"""Moves units until each is the nearest to equally many points.

MER makes the cells of its lattice equally likely, but a row's code is its nearest unit. The two agree where the data
fills a box. Where it is thin, curved or in clusters, a lattice cell is long and askew, and its rows are nearer to other
units than to its corners.
"""

from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.lanes import runs
from equiquant.vector import lattice
from equiquant.vector.rules.stepwise.tiles import find_winner, next_nearest, to_tiles
from equiquant_api.arrays import Array, Floats

TOLERANCE = 0.06  # Units are left alone up to an imbalance this far above 1. Past it, they are moved until it is 1.
MAX_STEPS = 24  # Each costs a search of all points. What is left to do waits for the next balancing.
STALLS = 6  # After so many steps in a row without a gain, the balance is the best there is.
CENTRING = 0.1  # The share of the way to its cell's mean that a unit goes in a step, which keeps it among its points.
CROWDED = 1.5  # In fair shares: a cell that may be split.


class Cells(NamedTuple):
    """How points fall among units."""

    nearest: Array
    """By point: its nearest unit."""
    second: Array
    """By point: its second nearest unit."""
    counts: Array
    """By unit: the points to which it is the nearest."""


class Balanced(NamedTuple):
    """What a balancing came to."""

    units: Floats
    counts: Array
    """By unit: the points to which it is the nearest."""
    imbalance_before: float


def imbalance(counts: Array) -> float:
    """The number of units times the chance that two different points share one. Equal shares give 1."""
    total = counts.sum()
    return float(len(counts) * np.sum(counts * (counts - 1.0)) / (total * (total - 1.0)))


def balance(units: Floats, points: Array, shape: tuple[int, ...]) -> Balanced:
    """The units, in lattice order, after the steps that even out their shares of the float32 points."""
    cells = _cells(units, points)
    best = Balanced(units, cells.counts, imbalance(cells.counts))
    if best.imbalance_before <= 1 + TOLERANCE:
        return best
    stalls = 0
    relocated = False
    for _ in range(MAX_STEPS):
        if imbalance(best.counts) <= 1 or stalls == STALLS:
            break
        units = _shift_borders(units, points, cells)
        relocated |= _split_crowded_cells(units, points, cells)
        cells = _cells(units, points)
        if imbalance(cells.counts) < imbalance(best.counts):
            order = lattice.slab_order(units, shape) if relocated else np.arange(len(units))
            best = best._replace(units=units[order], counts=cells.counts[order])
            stalls = 0
        else:
            stalls += 1
    return best


def _cells(units: Floats, points: Array) -> Cells:
    tiles = to_tiles(units)
    nearest = np.empty(len(points), np.int64)
    second = np.empty(len(points), np.int64)
    _find_two_nearest(tiles, points, runs(len(tiles)), nearest, second)
    return Cells(nearest, second, np.bincount(nearest, minlength=len(units)))


@kernel()
def _find_two_nearest(tiles: Array, points: Array, squares: Array, nearest: Array, second: Array) -> None:
    for row in range(len(points)):
        nearest[row], _ = find_winner(tiles, points, row, squares)
        second[row] = next_nearest(squares, nearest[row])


def _shift_borders(units: Floats, points: Array, cells: Cells) -> Floats:
    """Move the border between each two neighbours into the busier one's cell, by moving both units that way.

    This descends the gradient of the imbalance. A point stands for the border between its two nearest units.
    """
    own = cells.counts[cells.nearest]
    other = cells.counts[cells.second]
    links = units[cells.nearest] - units[cells.second]
    pushes = links * ((own - other) / (own + other))[:, None]
    both = np.concatenate([cells.nearest, cells.second])
    shifts = _means_by_unit(np.concatenate([pushes, pushes]), both, len(units))

    # A point pulls no harder than one a link away, or a heavy tail would drag its unit from its place.
    offsets = points - units[cells.nearest]
    link_squares = np.einsum("nd,nd->n", links, links)
    offset_squares = np.einsum("nd,nd->n", offsets, offsets)
    far = offset_squares > link_squares
    offsets[far] *= np.sqrt(link_squares[far] / offset_squares[far])[:, None]
    return np.asarray(units + shifts + CENTRING * _means_by_unit(offsets, cells.nearest, len(units)))


def _means_by_unit(vectors: Floats, owners: Array, units: int) -> Floats:
    sums = np.column_stack([np.bincount(owners, column, units) for column in vectors.T])
    return np.asarray(sums / np.bincount(owners, minlength=units).clip(1)[:, None])


def _split_crowded_cells(units: Floats, points: Array, cells: Cells) -> bool:
    """Move the idlest units into the busiest cells, in place, and say whether any moved.

    Shifting borders cannot do this for a unit that has none with the data, or that lies in another cluster.
    """
    by_count = np.argsort(cells.counts, kind="stable")
    crowded = by_count[cells.counts[by_count] > CROWDED * len(points) / len(units)]
    moved = 0
    for busy in crowded[::-1]:
        idle = by_count[moved]
        if 4 * cells.counts[idle] >= cells.counts[busy]:  # No split of this cell, or a later one, would pass below.
            break
        members = points[cells.nearest == busy].astype(np.float64)
        along = members[:, members.var(axis=0).argmax()]
        upper = along > along.mean()
        # The move must gain more than the idle unit's neighbours lose. Repeats of one row cannot be split at all.
        if 2 * cells.counts[idle] < min(upper.sum(), len(upper) - upper.sum()):
            units[idle] = members[upper].mean(axis=0)
            units[busy] = members[~upper].mean(axis=0)
            moved += 1
    return moved > 0
