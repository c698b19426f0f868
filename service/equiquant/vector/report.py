"""How well a codebook fits some rows, and how well its lattice is ordered."""

import numpy as np

from equiquant.jit import kernel
from equiquant.vector import lattice
from equiquant.vector.nearest.exact import LARGEST, distance
from equiquant_api.arrays import Array, Floats
from equiquant_api.codebooks import VectorCodebook, entropy_bits
from equiquant_api.results import VectorReport


def report_on(book: VectorCodebook, rows: Floats, activations: Floats | None = None) -> VectorReport:
    """Describe a codebook's fit to finite, read-only rows. `activations` are those of its rule, if that has any."""
    nearest = np.zeros(len(rows), np.int64)
    second = np.zeros(len(rows), np.int64)
    distances = np.empty(len(rows))
    _find_two_nearest(rows, book.values, nearest, second, distances)

    index = lattice.indices(book.shape)
    steps_apart = np.abs(index[nearest] - index[second]).max(axis=1)  # A diagonal neighbour is one step away too.
    with np.errstate(over="ignore"):
        distortion = float(np.mean(distances**2))
        u_matrix = _u_matrix(book)
    return VectorReport(
        distortion=min(distortion, LARGEST),
        topographic_error=float(np.mean(steps_apart > 1)),
        entropy=entropy_bits(book.probabilities),
        hit_shares=book.probabilities.reshape(book.shape),
        u_matrix=u_matrix.clip(max=LARGEST),
        activations=None if activations is None else activations.reshape(book.shape),
    )


def _u_matrix(book: VectorCodebook) -> Floats:
    """The mean length of each unit's links."""
    grid = book.values.reshape(*book.shape, -1)
    totals = np.zeros(book.shape)
    counts = np.zeros(book.shape)
    for axis in range(len(book.shape)):
        lengths = np.hypot.reduce(np.diff(grid, axis=axis), axis=-1, initial=0).swapaxes(0, axis)
        for link_ends in slice(1, None), slice(None, -1):
            totals.swapaxes(0, axis)[link_ends] += lengths
            counts.swapaxes(0, axis)[link_ends] += 1
    return np.asarray(totals / np.maximum(counts, 1))


@kernel()
def _find_two_nearest(rows: Floats, units: Floats, nearest: Array, second: Array, distances: Floats) -> None:
    """Fill in each row's two nearest units, which start as zeros, and its distance to the nearest."""
    for row in range(len(rows)):
        least_length = np.inf
        second_length = np.inf
        for unit in range(len(units)):
            length = distance(rows, row, units, unit)
            if length < least_length:
                second[row] = nearest[row]
                second_length = least_length
                nearest[row] = unit
                least_length = length
            elif length < second_length:
                second[row] = unit
                second_length = length
        distances[row] = least_length
