"""How well a codebook fits some rows, and how well its lattice is ordered."""

import numpy as np

from equiquant.vector import lattice
from equiquant.vector.nearest.exact import LARGEST
from equiquant_api.arrays import Floats
from equiquant_api.codebooks import VectorCodebook, entropy_bits
from equiquant_api.results import VectorReport


def report_on(book: VectorCodebook, rows: Floats, activations: Floats | None = None) -> VectorReport:
    """Describe a codebook's fit to finite, read-only rows. `activations` are those of its rule, if that has any."""
    with np.errstate(over="ignore"):
        fit = lattice.fit(book.values, book.shape, rows)
        u_matrix = _u_matrix(book)
    return VectorReport(
        distortion=min(fit.distortion, LARGEST),
        topographic_error=fit.topographic_error,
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
