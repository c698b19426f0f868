"""Where a value lands once noise is added to it, and the plainest way to undo that."""

import numpy as np

from equiquant.clean.curves import to_curve
from equiquant.distribution import Distribution
from equiquant.jit import kernel
from equiquant_protos.arrays import Floats


def landing(cells: Floats, added: Distribution, edges: Floats) -> Floats:
    """The chance, in shape (bins, cells), that a value from each cell lands in each bin once `added` is added to it.

    `cells` are the edges of cells that are filled evenly, and may have no width. The end bins are open.
    """
    return _landing(cells, *to_curve(added), edges)


@kernel()
def _landing(cells: Floats, values: Floats, ranks: Floats, edges: Floats) -> Floats:
    # Each cell's mean of the added cdf is summed trapezoid by trapezoid. Differences of one running integral
    # would be quicker to write, but lose every digit where a narrow cell lies far from the origin.
    chances = np.zeros((len(edges) + 1, len(cells) - 1))
    for row in range(len(edges)):
        knot, at, rank, slope = 0, -np.inf, 0.0, 0.0
        for cell in range(len(cells) - 2, -1, -1):
            start, stop = edges[row] - cells[cell + 1], edges[row] - cells[cell]
            area, x = 0.0, start
            while knot < len(values) and values[knot] <= stop:
                if values[knot] > x:
                    area += (values[knot] - x) * (ranks[knot] - slope * (values[knot] - x) / 2)
                    x = values[knot]
                at, rank, slope = values[knot], ranks[knot], 0.0
                knot += 1
                if knot < len(values) and values[knot] > at:
                    slope = (ranks[knot] - rank) / (values[knot] - at)
            last = rank + slope * ((x + stop) / 2 - at) if knot else 0.0
            under = (area + (stop - x) * last) / (stop - start) if stop > start else last
            chances[row, cell] = max(0.0, chances[row, cell] + under)
            chances[row + 1, cell] = -under
    for cell in range(len(cells) - 1):
        chances[-1, cell] = max(0.0, chances[-1, cell] + 1)
    return chances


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
