"""Where a value lands once noise is added to it, and the plainest way to undo that.

A value is drawn evenly from the cell [a, b], and a term with the cdf F is added. With G the integral of F, the sum is
under an edge e with chance

    U(e) = (G(e - a) - G(e - b)) / (b - a)                                                            (1)

The differences of U between edges are a row of the response matrix R. Cells with the masses m fill the bins with m R.
Richardson-Lucy's step, which is expectation-maximisation, moves m towards masses that give the bins the shares s:

    m <- m * R (s / m R)                                                                              (2)
"""

from typing import NamedTuple

import numpy as np

from equiquant.clean.curves import to_curve
from equiquant.clean.matrices import product
from equiquant.distribution import Distribution
from equiquant.jit import kernel
from equiquant.searchsorted import places_among
from equiquant.simd.inlining import spliced, unsigned
from equiquant_api.arrays import Floats

# Eq. 2 multiplies, so a mass that reached 0 could never grow again. Each factor and each mass has a floor.
LEAST_FACTOR = 1e-9
LEAST_MASS = 1e-30
# Keeps eq. 2 finite in a bin that no cell reaches.
LEAST_EXPECTED = 1e-200
# F and G are read at about this many values at once: enough to pay for the search's table, and few for the cache.
READINGS = 8192


class Pieces(NamedTuple):
    """The straight pieces of F. Piece p ends at knot p, and the two outermost are flat and endless."""

    starts: Floats
    """The least value on each; but the first piece is measured from its end."""
    widths: Floats
    ranks: Floats
    """F at each start."""
    rises: Floats
    integrals: Floats
    """G at each start."""


def response_matrix(cell_edges: Floats, added: Distribution, bin_edges: Floats) -> Floats:
    """The chance, in shape (cells, bins), that a value from each cell lands in each bin once `added` is added to it.

    A cell may have no width. The end bins are open, so there is one more bin than there are edges.
    """
    return _response_matrix(cell_edges, added.knots, added.ranks, bin_edges)


def expected_shares(term: Distribution, added: Distribution, bin_edges: Floats) -> Floats:
    """The share of each bin in the sum of two independent terms."""
    values, ranks = to_curve(term)
    return serial_dot(ranks[1:] - ranks[:-1], response_matrix(values, added, bin_edges))


def serial_dot(weights: Floats, matrix: Floats) -> Floats:
    """`weights @ matrix` without BLAS. Both are contiguous."""
    return np.asarray(product(weights[None], matrix)[0])


@kernel()
def _response_matrix(cell_edges: Floats, knots: Floats, ranks: Floats, bin_edges: Floats) -> Floats:
    pieces = _pieces(knots, ranks)
    edges = len(bin_edges)
    chances = np.empty((len(cell_edges) - 1, edges + 1))
    under = np.zeros(edges + 2)  # U, between the 0 and the 1 that close the end bins.
    under[-1] = 1
    cells_at_once = READINGS // (edges + 1) + 1
    for first in range(0, len(chances), cells_at_once):
        shifts = cell_edges[first : first + cells_at_once + 1]
        x, heights, integrals = _read_pieces(pieces, bin_edges, shifts)
        for cell in range(len(shifts) - 1):
            for edge in range(edges):
                high, low = unsigned(cell * edges + edge), unsigned((cell + 1) * edges + edge)  # e - a, and e - b.
                mean = (integrals[high] - integrals[low]) / (x[high] - x[low])
                # In a narrow cell the difference loses its digits, but there F's two ends hold its mean tightly.
                mean = mean if mean > heights[low] else heights[low]
                under[edge + 1] = mean if mean < heights[high] else heights[high]
            for edge in range(edges + 1):
                chances[unsigned(first + cell), edge] = max(under[edge + 1] - under[edge], 0.0)
    return chances


@spliced
def _pieces(knots: Floats, ranks: Floats) -> Pieces:
    count = len(knots) + 1
    starts = np.full(count, knots[0])
    widths, rises = np.full(count, np.inf), np.zeros(count)
    at_starts, integrals = np.zeros(count), np.zeros(count)
    middle = 1
    for p in range(1, count):
        starts[p] = knots[p - 1]
        at_starts[p] = ranks[2 * p - 1]
        if p < len(knots):
            widths[p] = knots[p] - knots[p - 1]
            rises[p] = ranks[2 * p] - ranks[2 * p - 1]
        if at_starts[p] <= 0.5:
            middle = p
    # G is summed outwards from the median, so that an outlier's vast piece costs the others no digits.
    middle = min(middle + 1, count - 1)
    for p in range(middle, count - 1):
        integrals[p + 1] = integrals[p] + widths[p] * (at_starts[p] + rises[p] / 2)
    for p in range(middle - 1, 0, -1):
        integrals[p] = integrals[p + 1] - widths[p] * (at_starts[p] + rises[p] / 2)
    integrals[0] = integrals[1]
    return Pieces(starts, widths, at_starts, rises, integrals)


@spliced
def _read_pieces(pieces: Pieces, edges: Floats, shifts: Floats) -> tuple[Floats, Floats, Floats]:
    """Every edge less the first shift, then less the next, and so on; and F and G there."""
    x = np.empty(len(shifts) * len(edges))
    for s, shift in enumerate(shifts):
        for edge in range(len(edges)):
            x[unsigned(s * len(edges) + edge)] = edges[edge] - shift

    places = places_among(pieces.starts[1:], x)
    ranks, integrals = np.empty(len(x)), np.empty(len(x))
    for i in range(len(x)):
        p = places[i]
        into = x[i] - pieces.starts[p]
        risen = pieces.rises[p] * (into / pieces.widths[p])
        ranks[i] = pieces.ranks[p] + risen
        integrals[i] = pieces.integrals[p] + into * (pieces.ranks[p] + risen / 2)
    return x, ranks, integrals


@kernel(reorder=True)
def richardson_lucy(masses: Floats, response: Floats, shares: Floats, steps: int) -> Floats:
    """The cells' masses after this many steps of eq. 2."""
    masses = masses.copy()
    ratios = np.empty(len(shares))
    for _ in range(steps):
        expected = np.full(len(shares), LEAST_EXPECTED)
        for cell, mass in enumerate(masses):
            for b in range(len(shares)):
                expected[b] += mass * response[cell, b]
        for b in range(len(shares)):
            ratios[b] = shares[b] / expected[b]
        for cell in range(len(masses)):
            factor = LEAST_FACTOR
            for b in range(len(shares)):
                factor += response[cell, b] * ratios[b]
            masses[cell] = max(masses[cell] * factor, LEAST_MASS)
    return masses
