"""The search among a few wide units: each lane holds an axis, so that rows need no transposing."""

from typing import Any

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, signed, unsigned
from equiquant.simd.lanes import LANES, Lanes, load, multiply_add, repeat, runs, store, total
from equiquant.simd.prefetching import prefetch
from equiquant.vector.nearest.ranking import new_groups, no_ranking, ranked, write_codes
from equiquant.vector.nearest.scores import ScoreTable
from equiquant_api.arrays import Array, Floats

ROWS = 4  # Rows that are scored together, so that each load of a unit feeds four accumulators.
STRIP_RUNS = 1024 // LANES  # Of each row at a time. The *strip* of four rows then stays in the nearest cache.


def padded_terms(table: ScoreTable) -> Array:
    """The table's terms, with zeros that fill up each unit's last run."""
    dim = table.terms.shape[1]
    run_count = (dim + LANES - 1) // LANES
    padded = runs(table.units * run_count).reshape(table.units, run_count * LANES)
    padded[:, :dim] = table.terms[: table.units]
    padded[:, dim:] = 0
    return padded


@inlined
def _add_totals(sums: tuple[Lanes, ...], target: Array, start: int) -> None:
    for later, lanes in enumerate(sums):
        target[unsigned(start + later)] += total(lanes)


@inlined
def _fill_strip(strip: Array, rows: Array, row: int, start: int, origin: Array, inverse_scale: float) -> int:
    """Copy four rows from the axis `start` on, in the table's measure. Returns how many runs of each that fills."""
    axes = min(STRIP_RUNS * LANES, rows.shape[1] - start)
    run_count = (axes + LANES - 1) // LANES
    for slot in range(ROWS):
        source = unsigned(min(row + slot, len(rows) - 1))
        store(strip, (slot + 1) * run_count - 1, repeat(0))
        for axis in range(axes):
            offset = rows[source, unsigned(start + axis)] - origin[unsigned(start + axis)]
            strip[unsigned(slot * run_count * LANES + axis)] = offset * inverse_scale
    return run_count


@inlined
def _squares(strip: Array, run_count: int) -> tuple[Lanes, ...]:
    """For each row, lanes that add up to the strip's part of |x|^2."""
    a = b = c = d = repeat(0)
    for run in range(run_count):
        a = multiply_add(load(strip, run), load(strip, run), a)
        b = multiply_add(load(strip, run_count + run), load(strip, run_count + run), b)
        c = multiply_add(load(strip, 2 * run_count + run), load(strip, 2 * run_count + run), c)
        d = multiply_add(load(strip, 3 * run_count + run), load(strip, 3 * run_count + run), d)
    return a, b, c, d


@inlined
def _products(strip: Array, run_count: int, terms: Array, first_run: int) -> tuple[Lanes, ...]:
    """For each row, lanes that add up to the strip's part of -2 x.w."""
    a = b = c = d = repeat(0)
    for run in range(run_count):
        term = load(terms, first_run + run)
        a = multiply_add(term, load(strip, run), a)
        b = multiply_add(term, load(strip, run_count + run), b)
        c = multiply_add(term, load(strip, 2 * run_count + run), c)
        d = multiply_add(term, load(strip, 3 * run_count + run), d)
    return a, b, c, d


@kernel()
def search_across_axes(
    rows: Array, units: Floats, origin: Array, inverse_scale: float, fields: tuple[Any, ...], terms: Array, codes: Array
) -> None:
    """As `search_across_rows`. `terms` are the padded ones."""
    table = ScoreTable(*fields)
    dim = rows.shape[1]
    factor = rows.dtype.type(inverse_scale)
    strip = runs(signed(ROWS * STRIP_RUNS))
    row_squares = runs(signed(1))
    groups = new_groups(table, signed(1))
    for first in range(0, len(rows), LANES):
        store(row_squares, 0, repeat(0))
        for unit in range(table.units):
            store(groups.scores, unit, repeat(table.squares[unit]))

        for lane in range(0, min(LANES, len(rows) - first), ROWS):
            ahead = (first + lane + ROWS) * dim
            for start in range(0, dim, STRIP_RUNS * LANES):
                run_count = _fill_strip(strip, rows, first + lane, start, origin, factor)
                _add_totals(_squares(strip, run_count), row_squares, lane)
                share = ROWS * run_count * LANES // table.units  # Of the next four rows, to fetch for each unit.
                for unit in range(table.units):
                    prefetch(rows, ahead, share)
                    ahead += share
                    products = _products(strip, run_count, terms, (unit * terms.shape[1] + start) // LANES)
                    _add_totals(products, groups.scores, unit * LANES + lane)

        ranking = no_ranking()
        for unit in range(table.units):
            ranking = ranked(ranking, load(groups.scores, unit), repeat(unit))
        write_codes(ranking, load(row_squares, 0), groups, table, units, rows, first, codes)
