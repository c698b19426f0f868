"""From scores to codes, for a block of rows with one in each lane. Units are scored in groups of consecutive ones."""

from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, signed, unsigned
from equiquant.simd.lanes import LANES, Lanes, any_less, greater, if_less, lesser, repeat, runs, store
from equiquant.vector.nearest.exact import copy_finite, nearest_among
from equiquant.vector.nearest.scores import ScoreTable, close_call_limit
from equiquant_api.arrays import Array, Floats

CLOSE_CALL = -1  # In place of a code that the scores cannot decide.


class Ranking(NamedTuple):
    """For each row, the two least scores so far, and the unit with the least."""

    best: Lanes
    second: Lanes
    unit: Lanes


class Groups(NamedTuple):
    """A block's scores, with room to settle its close calls."""

    scores: Array
    """A run for each group: the least score of its units."""
    size: int
    """The units in a group."""
    run: Array
    """Room for one, through which single lanes are read."""
    contenders: Array
    exact_row: Floats


@kernel()
def new_groups(table: ScoreTable, size: int) -> Groups:
    padded_units, dim = table.terms.shape
    scores = runs(padded_units // size)
    return Groups(scores, size, runs(signed(1)), np.empty(table.units, np.intp), np.empty((1, dim)))


@inlined
def no_ranking() -> Ranking:
    return Ranking(repeat(np.inf), repeat(np.inf), repeat(0))


@inlined
def ranked(ranking: Ranking, score: Lanes, unit: Lanes) -> Ranking:
    """The ranking with one more unit in it."""
    return Ranking(
        lesser(score, ranking.best),
        lesser(greater(score, ranking.best), ranking.second),
        if_less(score, ranking.best, unit, ranking.unit),
    )


@inlined
def _list_contenders(groups: Groups, lane: int, limit: float) -> int:
    """List the units of the groups whose least score is within the limit, and count them."""
    found = 0
    units = len(groups.contenders)
    for group in range((units + groups.size - 1) // groups.size):
        if groups.scores[unsigned(group * LANES + lane)] > limit:
            continue
        for unit in range(group * groups.size, min((group + 1) * groups.size, units)):
            groups.contenders[found] = unit
            found += 1
    return found


@inlined
def write_codes(
    ranking: Ranking,
    row_squares: Lanes,
    groups: Groups,
    table: ScoreTable,
    units: Floats,
    rows: Array,
    first: int,
    codes: Array,
) -> None:
    """Fill in the codes of the block that starts at rows[first]."""
    count = min(LANES, len(rows) - first)
    roundings = rows.shape[1] + 5  # One for each term of the sum, and a few on the way to x and w.
    limits = close_call_limit(ranking.best, row_squares, table.longest_unit, roundings, repeat(0))
    winners = if_less(limits, ranking.second, ranking.unit, CLOSE_CALL)
    store(groups.run, 0, winners)
    for lane in range(count):
        codes[unsigned(first + lane)] = np.int32(groups.run[lane])
    if not any_less(winners, 0):
        return

    store(groups.run, 0, limits)
    for lane in range(count):
        # A row that is not finite is a close call, and keeps that -1 as its code.
        if codes[first + lane] == CLOSE_CALL and copy_finite(rows, first + lane, groups.exact_row, signed(0)):
            found = _list_contenders(groups, lane, groups.run[lane])
            codes[first + lane] = nearest_among(groups.exact_row, units, groups.contenders, found)
