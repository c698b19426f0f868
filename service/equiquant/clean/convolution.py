"""Where a value lands once noise is added to it, and the plainest way to undo that."""

import numpy as np

from equiquant.clean.curves import to_curve
from equiquant.distribution import Distribution
from equiquant.jit import kernel
from equiquant_api.arrays import Floats


def landing(cells: Floats, added: Distribution, edges: Floats) -> Floats:
    """The chance, in shape (bins, cells), that a value from each cell lands in each bin once `added` is added to it.

    `cells` are the edges of cells that are filled evenly, and may have no width. The end bins are open.
    """
    return _landing(cells, *to_curve(added), edges)


@kernel()
def _landing(cells: Floats, values: Floats, ranks: Floats, edges: Floats) -> Floats:
    # A cell's chance to land under an edge is a mean of the added cdf, summed here piece by piece. Differences of one
    # running integral would lose every digit where a narrow cell lies far from the origin.
    chances = np.zeros((len(edges) + 1, len(cells) - 1))
    for row in range(len(edges)):
        piece = 0
        for cell in range(len(cells) - 2, -1, -1):
            start, stop = edges[row] - cells[cell + 1], edges[row] - cells[cell]
            under, x = 0.0, start
            while piece < len(values) and values[piece] <= stop:
                if values[piece] > x:
                    under += (values[piece] - x) / (stop - start) * _mean_rank(values, ranks, piece, x, values[piece])
                    x = values[piece]
                piece += 1
            rest = (stop - x) / (stop - start) if x > start else 1.0
            under += rest * _mean_rank(values, ranks, piece, x, stop)
            chances[row, cell] = max(0.0, chances[row, cell] + under)
            chances[row + 1, cell] = -under
    for cell in range(len(cells) - 1):
        chances[-1, cell] = max(0.0, chances[-1, cell] + 1)
    return chances


@kernel(inline=True)
def _mean_rank(values: Floats, ranks: Floats, piece: int, low: float, high: float) -> float:
    """Of a curve, from low to high on the straight piece that ends at `values[piece]`."""
    if piece == 0 or piece == len(values):
        return 1.0 if piece else 0.0
    part = (low + (high - low) / 2 - values[piece - 1]) / (values[piece] - values[piece - 1])
    return float(ranks[piece - 1] + part * (ranks[piece] - ranks[piece - 1]))


@kernel(reorder=True)
def sharpen(masses: Floats, chances: Floats, shares: Floats, steps: int) -> Floats:
    """Steps of expectation-maximisation (Richardson-Lucy) towards cells' masses that land in these bins' shares."""
    masses = masses.copy()
    for _ in range(steps):
        factors = np.full(len(masses), 1e-9)  # A mass that reached 0 could never grow again.
        for row in range(len(shares)):
            expected = 1e-200
            for cell in range(len(masses)):
                expected += chances[row, cell] * masses[cell]
            for cell in range(len(masses)):
                factors[cell] += chances[row, cell] * (shares[row] / expected)
        for cell in range(len(masses)):
            masses[cell] = max(masses[cell] * factors[cell], 1e-30)
    return masses


def weigh(matrix: Floats, weights: Floats) -> Floats:
    """`matrix @ weights` without BLAS, whose idle threads would spin on the cores that ingest needs."""
    return np.asarray(np.einsum("ij,j...->i...", matrix, weights))
