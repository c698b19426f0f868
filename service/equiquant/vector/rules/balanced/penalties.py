"""Penalties that make cells equal, found one unit at a time.

A point's *cost* at a unit is its squared distance plus the unit's penalty, and it belongs to the unit where that is
least. A full cell's penalty rises just until its extra points have left, and a short cell's falls just until enough
have come. That is exact coordinate ascent on the dual of the transport problem. It has no step size, and so serves
dense and sparse regions alike.
"""

import math
from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, signed, unsigned
from equiquant.vector.rules.balanced.means import group_by_unit
from equiquant.vector.rules.balanced.shortlists import RANKS, Shortlists
from equiquant_api.arrays import Array, Floats

STOP = -1  # In place of an entry: the change may not go past this margin.
MOST_MOVES = 256  # Of points, for one change of a penalty.
TOLERANCE = 0.25  # A cell is left alone within this many standard errors of its fair share.


class Cells(NamedTuple):
    """Where the points are."""

    units: Array
    """By point."""
    squares: Array
    """By point, the squared distance to its unit."""
    sizes: Array
    """By unit, the rows in its cell."""


class Bounds(NamedTuple):
    """Of each unit's penalty."""

    floors: Floats
    ceilings: Floats


class Moves(NamedTuple):
    """The moves of points that a growing change of one penalty would cause, in order."""

    margins: Floats
    """The change at which each happens."""
    entries: Array
    """Where the point goes, as an *entry*: an index into the flattened shortlists."""


@kernel()
def first_choices(lists: Shortlists, counts: Array, units: int) -> Cells:
    cells = Cells(lists.units[:, 0].copy(), lists.squares[:, 0].copy(), np.zeros(units, np.int64))
    for point, unit in enumerate(cells.units):
        cells.sizes[unit] += counts[point]
    return cells


@inlined
def _insert(moves: Moves, found: int, wanted: int, margin: float, entry: int) -> int:
    """Keep a move if it is among the `wanted` first. Returns how many are kept."""
    if found == wanted and margin >= moves.margins[unsigned(found - 1)]:
        return found
    place = min(found, wanted - 1)
    while place and margin < moves.margins[unsigned(place - 1)]:
        moves.margins[unsigned(place)] = moves.margins[unsigned(place - 1)]
        moves.entries[unsigned(place)] = moves.entries[unsigned(place - 1)]
        place -= 1
    moves.margins[unsigned(place)] = margin
    moves.entries[unsigned(place)] = entry
    return min(found + 1, wanted)


@inlined
def _find_departures(
    lists: Shortlists, cells: Cells, penalties: Floats, unit: int, entries: Array, moves: Moves, wanted: int
) -> int:
    """The first points to leave a unit as its penalty rises. `entries` are those that name it."""
    found = 0
    for entry in entries:
        point = unsigned(entry) // unsigned(RANKS)
        if cells.units[point] != unit:
            continue
        least_cost = np.inf
        next_rank = 0
        for rank in range(RANKS):
            other = lists.units[point, rank]
            cost = lists.squares[point, rank] + penalties[unsigned(other)] if other != unit else np.inf
            next_rank = rank if cost < least_cost else next_rank
            least_cost = min(cost, least_cost)
        margin = least_cost - (cells.squares[point] + penalties[unit])
        found = _insert(moves, found, wanted, margin, signed(point) * RANKS + next_rank)
    return found


@inlined
def _find_arrivals(
    lists: Shortlists, cells: Cells, penalties: Floats, unit: int, entries: Array, moves: Moves, wanted: int
) -> int:
    """The first points to come to a unit as its penalty falls."""
    found = 0
    for entry in entries:
        point = unsigned(entry) // unsigned(RANKS)
        owner = cells.units[point]
        cost = lists.squares[point, unsigned(entry) % unsigned(RANKS)] + penalties[unit]
        margin = cost - (cells.squares[point] + penalties[unsigned(owner)])
        if owner != unit:
            found = _insert(moves, found, wanted, margin, signed(entry))
    return found


@inlined
def _count_useful(moves: Moves, found: int, counts: Array, gap: float) -> int:
    """How many of the moves bring a cell closest to its fair share. The last one found only marks where to stop."""
    useful = 0
    least_gap = gap
    for index in range(found - 1):
        if moves.entries[index] == STOP:
            break
        gap -= counts[moves.entries[index] // RANKS]
        can_stop = moves.margins[index] < moves.margins[index + 1] < np.inf
        if can_stop and abs(gap) < least_gap:
            useful = index + 1
            least_gap = abs(gap)
    return useful


@kernel()
def equalise(
    lists: Shortlists, counts: Array, cells: Cells, penalties: Floats, bounds: Bounds, fair_share: float, sweeps: int
) -> None:
    """Change the penalties, and the cells with them, in up to this many sweeps."""
    entries, starts = group_by_unit(lists.units.ravel(), len(penalties))
    moves = Moves(np.empty(MOST_MOVES + 1), np.empty(MOST_MOVES + 1, np.int64))
    for _ in range(sweeps):
        settled = True
        for unit in range(len(penalties)):
            excess = cells.sizes[unit] - fair_share
            if abs(excess) <= TOLERANCE * math.sqrt(fair_share):
                continue
            wanted = min(math.ceil(abs(excess)), MOST_MOVES) + 1
            own_entries = entries[starts[unit] : starts[unit + 1]]
            if excess > 0:
                found = _find_departures(lists, cells, penalties, unit, own_entries, moves, wanted)
                room = bounds.ceilings[unit] - penalties[unit]
            else:
                found = _find_arrivals(lists, cells, penalties, unit, own_entries, moves, wanted)
                room = penalties[unit] - bounds.floors[unit]
            found = _insert(moves, found, wanted, max(room, 0), signed(STOP))
            useful = _count_useful(moves, found, counts, abs(excess))
            if not useful:
                continue
            # Stop halfway to the next move, so that no point lies on a border.
            penalties[unit] += math.copysign((moves.margins[useful - 1] + moves.margins[useful]) / 2, excess)
            for entry in moves.entries[:useful]:
                point, rank = divmod(entry, RANKS)
                cells.sizes[cells.units[point]] -= counts[point]
                cells.units[point] = lists.units[point, rank]
                cells.squares[point] = lists.squares[point, rank]
                cells.sizes[cells.units[point]] += counts[point]
            settled = False
        if settled:
            return
