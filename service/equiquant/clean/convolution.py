"""Where a value lands once noise is added to it, and the plainest way to undo that.

A value is drawn evenly from the cell [a, b], and a term with the cdf F is added. The sum is under an edge e with chance

    U(e) = 1 / (b - a) * integral of F from e - b to e - a                                            (1)

The differences of U between edges are a column of the response matrix R. Cells with the masses m fill the bins with R
m. Richardson-Lucy's step, which is expectation-maximisation, moves m towards masses that give the bins the shares s:

    m <- m * R' (s / R m)                                                                             (2)
"""

import numpy as np

from equiquant.clean.curves import to_curve
from equiquant.distribution import Distribution
from equiquant.jit import kernel
from equiquant_api.arrays import Floats

# Eq. 2 multiplies, so a mass that reached 0 could never grow again. Each factor and each mass has a floor.
LEAST_FACTOR = 1e-9
LEAST_MASS = 1e-30
# Keeps eq. 2 finite in a bin that no cell reaches.
LEAST_EXPECTED = 1e-200


def response_matrix(cell_edges: Floats, added: Distribution, bin_edges: Floats) -> Floats:
    """The chance, in shape (bins, cells), that a value from each cell lands in each bin once `added` is added to it.

    A cell may have no width. The end bins are open, so there is one more bin than there are edges.
    """
    values, ranks = to_curve(added)
    return _response_matrix(cell_edges, values, ranks, bin_edges)


def expected_shares(term: Distribution, added: Distribution, bin_edges: Floats) -> Floats:
    """The share of each bin in the sum of two independent terms."""
    values, ranks = to_curve(term)
    return serial_dot(response_matrix(values, added, bin_edges), np.diff(ranks))


def serial_dot(matrix: Floats, weights: Floats) -> Floats:
    """`matrix @ weights` without BLAS, whose idle threads would spin on the cores that ingest needs."""
    return np.asarray(np.einsum("ij,j...->i...", matrix, weights))


@kernel()
def _response_matrix(cell_edges: Floats, values: Floats, ranks: Floats, bin_edges: Floats) -> Floats:
    # Eq. 1 is summed over F's straight pieces. Differences of one running integral would lose every digit where a
    # narrow cell lies far from the origin.
    cells = len(cell_edges) - 1
    chances = np.zeros((len(bin_edges) + 1, cells))
    for edge in range(len(bin_edges)):
        piece = 0
        for cell in range(cells - 1, -1, -1):  # Backwards, so that the integrals follow one another along F.
            start = bin_edges[edge] - cell_edges[cell + 1]
            stop = bin_edges[edge] - cell_edges[cell]
            under = 0.0
            reached = start
            while piece < len(values) and values[piece] <= stop:
                if values[piece] > reached:
                    part = (values[piece] - reached) / (stop - start)
                    under += part * _mean_rank(values, ranks, piece, reached, values[piece])
                    reached = values[piece]
                piece += 1
            last_part = (stop - reached) / (stop - start) if reached > start else 1.0
            under += last_part * _mean_rank(values, ranks, piece, reached, stop)

            chances[edge, cell] = max(0.0, chances[edge, cell] + under)
            chances[edge + 1, cell] = -under
    for cell in range(cells):
        chances[-1, cell] = max(0.0, chances[-1, cell] + 1)
    return chances


@kernel(inline=True)
def _mean_rank(values: Floats, ranks: Floats, piece: int, low: float, high: float) -> float:
    """The mean of a curve from `low` to `high`, which both lie on the straight piece that ends at `values[piece]`."""
    if piece == 0:
        return 0.0
    if piece == len(values):
        return 1.0
    middle = low + (high - low) / 2
    part = (middle - values[piece - 1]) / (values[piece] - values[piece - 1])
    return float(ranks[piece - 1] + part * (ranks[piece] - ranks[piece - 1]))


@kernel(reorder=True)
def richardson_lucy(masses: Floats, response: Floats, shares: Floats, steps: int) -> Floats:
    """The cells' masses after this many steps of eq. 2."""
    masses = masses.copy()
    for _ in range(steps):
        factors = np.full(len(masses), LEAST_FACTOR)
        for row in range(len(shares)):
            expected = LEAST_EXPECTED
            for cell in range(len(masses)):
                expected += response[row, cell] * masses[cell]
            for cell in range(len(masses)):
                factors[cell] += response[row, cell] * (shares[row] / expected)
        for cell in range(len(masses)):
            masses[cell] = max(masses[cell] * factors[cell], LEAST_MASS)
    return masses
