"""How well a codebook fits some rows, and how well its lattice is ordered."""

import numpy as np

from equiquant.jit import kernel_rows
from equiquant.vector import lattice
from equiquant.vector.nearest import distances_to_units, search_with
from equiquant.vector.nearest.exact import LARGEST
from equiquant_api.arrays import Floats
from equiquant_api.codebooks import VectorCodebook, entropy_bits
from equiquant_api.options import Topology
from equiquant_api.results import VectorReport


def report_on(
    book: VectorCodebook, rows: Floats, topology: Topology, activations: Floats | None = None
) -> VectorReport:
    """Describe a codebook's fit to read-only rows that it can code. `activations` are its rule's, if that has any."""
    rows = kernel_rows(book.comparable(rows))
    with np.errstate(over="ignore"):
        fit = lattice.fit(book.values, book.shape, rows, topology)
        if book.penalties is not None:  # A row's unit is then not always the nearest.
            codes = search_with(book.values, book.penalties)(rows)
            distances = distances_to_units(rows, book.values, codes)
            fit = fit._replace(distortion=float(np.mean(distances**2)))
        u_matrix = _u_matrix(book, topology)
    return VectorReport(
        distortion=min(fit.distortion, LARGEST),
        topographic_error=fit.topographic_error,
        entropy=entropy_bits(book.probabilities),
        hit_shares=book.probabilities.reshape(book.shape),
        u_matrix=u_matrix.clip(max=LARGEST),
        activations=None if activations is None else activations.reshape(book.shape),
    )


def _u_matrix(book: VectorCodebook, topology: Topology) -> Floats:
    """The mean length of each unit's links."""
    links = lattice.links(book.shape, topology)
    lengths = np.hypot.reduce(book.values[links[:, 0]] - book.values[links[:, 1]], axis=1, initial=0)
    totals = np.bincount(links.ravel(), lengths.repeat(2), len(book))
    counts = np.bincount(links.ravel(), minlength=len(book))
    return np.asarray(totals / np.maximum(counts, 1)).reshape(book.shape)
