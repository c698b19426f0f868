"""What clean mass adds to the whitened bins, tabled so that any slice of it costs a few vector instructions.

Let r(x) be what a unit of clean mass at x adds, and I its integral. A slice with the mass m, whose edge nearer the
median is a and whose other edge is b, adds

    m mean,   where mean = (I(b) - I(a)) / (b - a)                                                    (1)

Its derivatives by the edges are

    m (mean - r(a)) / (b - a)   and   m (r(b) - mean) / (b - a)                                       (2)

A slice's log-slope moves b and every edge beyond it, at the rate b - a. The median moves all edges.

The bins are taken a run at a time, in single precision. That errs by under a thousandth of their standard error.
"""

from typing import NamedTuple

import numpy as np

from equiquant.distribution import last_at_most
from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, signed, unsigned
from equiquant.simd.lanes import LANES, Lanes, load, multiply_add, repeat, runs, store
from equiquant_api.arrays import Array, Floats

# A weight under this is dropped from the whitening, since some processors are very slow with denormal numbers.
NEGLIGIBLE = 1e-12


class Response(NamedTuple):
    """r and I. Each table has a run for every cell for the first `LANES` bins, then the same for the next ones."""

    mesh: Floats
    """The edges of cells, within each of which r is taken to be constant. The end cells reach to infinity."""
    bins: int
    in_cells: Array
    """r."""
    integrals: Array
    """I at each cell's lower edge, from an origin near 0."""
    residues: Array
    """What rounding has taken from each of the integrals. With these, their differences keep their digits."""


@kernel()
def response_of(mesh: Floats, response_matrix: Floats, whitener: Floats) -> Response:
    """Whiten each row of a response matrix, by multiplying it with the lower triangular matrix `whitener`."""
    cells, bins = response_matrix.shape
    width = runs_for(bins)
    columns = runs(signed(width * width * LANES))  # The whitener's, laid out as the tables are.
    for column in range(width * LANES):
        for b in range(width * LANES):
            weight = whitener[b, column] if column <= b < bins else 0.0
            place = (b // LANES * width * LANES + column) * LANES + b % LANES
            columns[place] = weight if abs(weight) > NEGLIGIBLE else 0.0

    response = Response(mesh, bins, runs(width * cells), runs(width * cells), runs(width * cells))
    chances = np.zeros(width * LANES, np.float32)
    for cell in range(cells):
        for b in range(bins):
            chances[b] = response_matrix[cell, b]
        for run in range(width):
            whitened = combination(chances[: (run + 1) * LANES], columns, run * width * LANES)
            store(response.in_cells, run * cells + cell, whitened)
    for run in range(width):
        _integrate(response, run)
    return response


@inlined
def runs_for(bins: int) -> int:
    """The number of runs that hold this many bins."""
    return (bins + LANES - 1) // LANES


@inlined
def combination(weights: Array, table: Array, first: int) -> Lanes:
    """The weighted sum of consecutive runs. The weights come in fours, which are summed apart so that none waits."""
    a = b = c = d = repeat(0.0)
    for four in range(len(weights) // 4):
        i = 4 * four
        a = multiply_add(weights[i], load(table, first + i), a)
        b = multiply_add(weights[i + 1], load(table, first + i + 1), b)
        c = multiply_add(weights[i + 2], load(table, first + i + 2), c)
        d = multiply_add(weights[i + 3], load(table, first + i + 3), d)
    return (a + b) + (c + d)


@inlined
def _integrate(response: Response, run: int) -> None:
    """Sum I outwards from the median, so that an outlier's vast cell costs the others no digits."""
    mesh = response.mesh
    cells = len(mesh) - 1
    middle = last_at_most(mesh[:-1], 0.0)
    for end, outwards in ((0, -1), (cells - 1, 1)):
        total = residue = repeat(0.0)
        for edge in range(middle, end + outwards, outwards):
            store(response.integrals, run * cells + edge, total)
            store(response.residues, run * cells + edge, residue)
            if edge != end:
                crossed = load(response.in_cells, run * cells + min(edge, edge + outwards))
                area = (mesh[edge + outwards] - mesh[edge]) * crossed
                # Knuth's two-sum, which finds the error of an addition exactly.
                rounded = total + area
                added = rounded - total
                residue = residue + ((total - (rounded - added)) + (area - added))
                total = rounded


@kernel()
def cells_of(edges: Floats, mesh: Floats) -> Array:
    """The cell in which each edge lies. All are bisected in step, so that no search waits for its own comparisons."""
    cells = np.zeros(len(edges), np.intp)
    span = len(mesh) - 1
    while span > 1:
        half = span // 2
        for i in range(len(edges)):
            cells[i] += half * (mesh[unsigned(cells[i] + half)] <= edges[i])
        span -= half
    return cells


@inlined
def sum_slices(
    edges: Floats, cells: Array, masses: Floats, response: Response, run: int, by_log_slope: Array
) -> tuple[Lanes, Lanes]:
    """A run of the bins that slices fill, and their derivatives by the median. Stores those by each log-slope."""
    mesh, _, in_cells, integrals, residues = response
    first = run * (len(mesh) - 1)
    bins = by_median = repeat(0.0)
    for end, inwards in ((0, 1), (len(masses), -1)):
        by_edges_passed = repeat(0.0)
        for outer in range(end, len(masses) // 2, inwards):
            inner = outer + inwards
            own = min(inner, outer)
            mass = masses[unsigned(own)]
            a, b = edges[unsigned(inner)], edges[unsigned(outer)]
            cell_of_a, cell_of_b = cells[unsigned(inner)], cells[unsigned(outer)]
            r_a, r_b = load(in_cells, first + cell_of_a), load(in_cells, first + cell_of_b)
            if cell_of_a == cell_of_b:  # r is constant over the slice, which may have no width. So eq. 2 is 0.
                mean = r_b
                store(by_log_slope, own, (b - a) * by_edges_passed)
            else:
                # I is read at the mesh's first and last edge within the slice, so that no terms cancel.
                near, far = (cell_of_a, cell_of_b + 1) if inwards > 0 else (cell_of_a + 1, cell_of_b)
                between = load(integrals, first + far) - load(integrals, first + near)
                between = between + (load(residues, first + far) - load(residues, first + near))
                area = between + (mesh[unsigned(near)] - a) * r_a + (b - mesh[unsigned(far)]) * r_b
                per_width = 1 / (b - a)
                mean = per_width * area
                store(by_log_slope, own, (b - a) * by_edges_passed + mass * (r_b - mean))
                by_edges_passed = by_edges_passed + mass * per_width * (r_b - r_a)  # Both parts of eq. 2.
            bins = multiply_add(mass, mean, bins)
        by_median = by_median + by_edges_passed
    return bins, by_median
