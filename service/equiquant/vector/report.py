"""How well a codebook fits some rows, and how well its lattice is ordered."""

from dataclasses import replace

import numpy as np

from equiquant.jit import kernel_rows
from equiquant.vector import lattice
from equiquant.vector.cosine import comparable
from equiquant.vector.nearest import Search, search_with
from equiquant.vector.nearest.exact import LARGEST
from equiquant_api.arrays import Array, Floats
from equiquant_api.codebooks import VectorCodebook, entropy_bits
from equiquant_api.options import Topology
from equiquant_api.results import VectorReport
from equiquant_api.samples import finite_rows


def report_on(
    book: VectorCodebook, rows: Floats, topology: Topology, activations: Floats | None = None
) -> VectorReport:
    """Describe a codebook's fit to read-only rows that it can code. `activations` are its rule's, if that has any."""
    report, _ = _report_and_codes(book, comparable(kernel_rows(rows), book.metric), topology)
    return replace(report, activations=None if activations is None else activations.reshape(book.shape))


def report_on_samples(book: VectorCodebook, samples: Array, topology: Topology) -> VectorReport:
    """Describe a codebook's fit to checked samples, with the shares that those have in its cells."""
    rows = finite_rows(comparable(kernel_rows(samples), book.metric))
    report, codes = _report_and_codes(book, kernel_rows(rows.astype(np.float64, copy=False)), topology)
    shares = np.bincount(codes, minlength=len(book)) / len(codes)
    return replace(report, entropy=entropy_bits(shares), hit_shares=shares.reshape(book.shape))


def _report_and_codes(book: VectorCodebook, rows: Floats, topology: Topology) -> tuple[VectorReport, Array]:
    """For finite rows, as they are compared with the units."""
    nearest = Search(book.values)(rows)
    codes = nearest if book.penalties is None else search_with(book.values, book.penalties)(rows)
    with np.errstate(over="ignore"):
        distortion = lattice.distortion(book.values, rows, codes)
        u_matrix = _u_matrix(book, topology)
    report = VectorReport(
        distortion=min(distortion, LARGEST),
        topographic_error=lattice.topographic_error(book.values, book.shape, rows, nearest, topology),
        entropy=entropy_bits(book.probabilities),
        hit_shares=book.probabilities.reshape(book.shape),
        u_matrix=u_matrix.clip(max=LARGEST),
        activations=None,
        rows=len(rows),
    )
    return report, codes


def _u_matrix(book: VectorCodebook, topology: Topology) -> Floats:
    """The mean length of each unit's links."""
    links = lattice.links(book.shape, topology)
    lengths = np.hypot.reduce(book.values[links[:, 0]] - book.values[links[:, 1]], axis=1, initial=0)
    totals = np.bincount(links.ravel(), lengths.repeat(2), len(book))
    counts = np.bincount(links.ravel(), minlength=len(book))
    return np.asarray(totals / np.maximum(counts, 1)).reshape(book.shape)
