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
from equiquant.simd.inlining import inlined, unsigned
from equiquant.simd.overhead import spliced
from equiquant_api.arrays import Floats

# Eq. 2 multiplies, so a mass that reached 0 could never grow again. Each factor and each mass has a floor.
LEAST_FACTOR = 1e-9
LEAST_MASS = 1e-30
# Keeps eq. 2 finite in a bin that no cell reaches.
LEAST_EXPECTED = 1e-200


class Pieces(NamedTuple):
    """The straight pieces of F. Piece p ends at knot p, and the two outermost are flat and endless."""

    floors: Floats
    """The least value on each."""
    starts: Floats
    """The same, but finite: the first piece is measured from its end."""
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
    places = np.full(edges, len(knots))  # The piece that each bin edge has come down to.
    # F and G at each bin edge less a cell's lower edge, and less its upper edge.
    high_ranks, high_integrals = np.empty(edges), np.empty(edges)
    low_ranks, low_integrals = np.empty(edges), np.empty(edges)
    under = np.zeros(edges + 2)  # U, between the 0 and the 1 that close the end bins.
    under[-1] = 1

    _read_pieces(pieces, bin_edges, cell_edges[0], places, low_ranks, low_integrals)
    for cell in range(len(chances)):
        for edge in range(edges):
            high_ranks[edge] = low_ranks[edge]
            high_integrals[edge] = low_integrals[edge]
        a, b = cell_edges[cell], cell_edges[cell + 1]
        _read_pieces(pieces, bin_edges, b, places, low_ranks, low_integrals)
        for edge in range(edges):
            width = (bin_edges[edge] - a) - (bin_edges[edge] - b)  # Rounded as the arguments of G were.
            mean = (high_integrals[edge] - low_integrals[edge]) / width
            # In a narrow cell the difference loses its digits, but there F's two ends hold its mean tightly.
            mean = mean if mean > low_ranks[edge] else low_ranks[edge]
            under[edge + 1] = mean if mean < high_ranks[edge] else high_ranks[edge]
        for edge in range(edges + 1):
            chances[cell, edge] = max(under[edge + 1] - under[edge], 0.0)
    return chances


@spliced
def _pieces(knots: Floats, ranks: Floats) -> Pieces:
    count = len(knots) + 1
    floors, starts = np.full(count, -np.inf), np.full(count, knots[0])
    widths, rises = np.full(count, np.inf), np.zeros(count)
    at_starts, integrals = np.zeros(count), np.zeros(count)
    middle = 1
    for p in range(1, count):
        floors[p] = starts[p] = knots[p - 1]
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
    return Pieces(floors, starts, widths, at_starts, rises, integrals)


@inlined
def _read_pieces(
    pieces: Pieces, edges: Floats, shift: float, places: np.ndarray, ranks: Floats, integrals: Floats
) -> None:
    """Fill in F and G at each edge less `shift`, which never falls from one call to the next."""
    for edge in range(len(edges)):
        x = edges[edge] - shift
        place = places[edge]
        # It seldom has far to go. The first steps are sums, since a branch would be mispredicted half the time.
        place -= x < pieces.floors[unsigned(place)]
        place -= x < pieces.floors[unsigned(place)]
        while x < pieces.floors[unsigned(place)]:
            place -= 1
        places[edge] = place

        p = unsigned(place)
        into = x - pieces.starts[p]
        risen = pieces.rises[p] * (into / pieces.widths[p])
        ranks[edge] = pieces.ranks[p] + risen
        integrals[edge] = pieces.integrals[p] + into * (pieces.ranks[p] + risen / 2)


@kernel(reorder=True)
def richardson_lucy(masses: Floats, response: Floats, shares: Floats, steps: int) -> Floats:
    """The cells' masses after this many steps of eq. 2."""
    masses = masses.copy()
    ratios = np.empty(len(shares))
    for step in range(steps + 1):  # A pass over R takes one step, and finds m R for the next.
        expected = np.full(len(shares), LEAST_EXPECTED)
        for cell in range(len(masses)):
            if step > 0:
                factor = LEAST_FACTOR
                for b in range(len(shares)):
                    factor += response[cell, b] * ratios[b]
                masses[cell] = max(masses[cell] * factor, LEAST_MASS)
            mass = masses[cell]
            for b in range(len(shares)):
                expected[b] += mass * response[cell, b]
        for b in range(len(shares)):
            ratios[b] = shares[b] / expected[b]
    return masses
