"""How far samples have moved from a reference codebook, measured over its cells.

With p the reference's share of a cell and q the present one,

    PSI = sum over the cells of (q - p) ln(q / p)        the population stability index
    KS  = the largest |sum of (q - p)| up to any cell    the Kolmogorov-Smirnov distance, at the reference's cuts

A vector codebook's cells have no one order. They are sorted along each dimension in turn, and KS is the largest.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from equiquant_api.arrays import Codes, Floats
from equiquant_api.codebooks import Codebook, ScalarCodebook, VectorCodebook
from equiquant_api.distribution import Distribution
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import Options
from equiquant_api.results import Drift

Reference = str | Codebook | Sequence[Codebook | None]
"""A pin's label, or codebooks as `codebooks` gives them."""

# An empty cell would make PSI infinite, so no share is taken to be under this part of an equal one: 1e-4 of 32 cells.
LEAST_SHARE = 0.0032
# Among counted rows, no cell is taken to have fewer than this.
LEAST_COUNT = 0.5
# A cell that expects more rows than this adds 1 / rows to the PSI by chance. For fewer, the terms are summed.
MANY_ROWS = 30
# Shares that differ by less than this are taken as equal, so that a map which has not moved has no drift.
ROUNDING = 1e-12


def check_reference(options: Options, reference: Reference) -> tuple[Codebook | None, ...]:
    """The reference's codebooks, if they fit a map with these options."""
    if isinstance(reference, str):
        raise InvalidArgument("only a map on a server has pins; pass the codebooks that you kept from codebooks()")
    books: tuple[Any, ...] = tuple(reference) if isinstance(reference, Sequence) else (reference,)
    kind, wanted = (ScalarCodebook, options.width) if options.kind == "scalar" else (VectorCodebook, 1)
    if not all(book is None or isinstance(book, kind) for book in books) or not any(books):
        raise InvalidArgument(f"the reference must be a pin's label, or the codebooks of a {options.kind} map")
    if len(books) != wanted:
        raise InvalidArgument(f"the reference has {len(books):,} codebooks, and this map has {wanted:,}")
    for book in filter(None, books):
        if not (
            book.is_sound()
            and book.probabilities.min() >= 0
            and math.isclose(book.probabilities.sum(), 1, rel_tol=1e-6)
        ):
            raise InvalidArgument("a codebook of the reference is inconsistent; fetch it again")
        if options.kind == "vector" and book.values.shape[1] != options.dim:
            raise InvalidArgument(
                f"the reference's dimension is {book.values.shape[1]}, and this map's is {options.dim}"
            )
    return books


def cells_of_constant(reference: ScalarCodebook) -> ScalarCodebook:
    """A constant column has one cell, which nothing can leave. These are three: below its value, on it and above it."""
    (value,) = reference.values
    return ScalarCodebook(np.full(3, value), np.array([0.0, 1.0, 0.0]), np.array([value, np.nextafter(value, np.inf)]))


def drift_of_distribution(column: int, reference: Codebook | None, distribution: Distribution | None) -> Drift:
    """The drift of a scalar column, as the textbook defines it."""
    if not isinstance(reference, ScalarCodebook) or distribution is None:
        return Drift(column=column)
    if len(reference) == 1:
        reference = cells_of_constant(reference)
    # A sample on a threshold belongs to the cell above it.
    below = distribution.cdf(np.nextafter(reference.thresholds, -np.inf))
    ranks = np.concatenate([[0.0], below, [1.0]])
    shares = ranks[1:] - ranks[:-1]
    np.copyto(shares, reference.probabilities, where=np.abs(shares - reference.probabilities) < ROUNDING)
    psi = _psi_terms(reference.probabilities, shares, LEAST_SHARE / len(shares)).sum()
    return Drift(column=column, psi=psi, ks=_ks(reference, shares))


def drift_of_codes(column: int, reference: Codebook, codes: Codes) -> Drift:
    """The drift of a sample of rows, given their codes in the reference.

    Few rows in many cells have a high PSI by chance alone, about cells / rows, so that much is taken off.
    """
    codes = codes[codes >= 0]
    if not len(codes):
        return Drift(column=column)
    shares = np.bincount(codes, minlength=len(reference)) / len(codes)
    psi = _psi_terms(reference.probabilities, shares, LEAST_COUNT / len(codes)).sum()
    excess = max(psi - _chance_psi(reference.probabilities, len(codes)), 0.0)
    return Drift(column=column, psi=excess, ks=_ks(reference, shares))


def _psi_terms(expected: Floats, shares: Floats, least: float) -> Floats:
    expected = np.maximum(expected, least)
    shares = np.maximum(shares, least)
    return np.asarray((shares - expected) * np.log(shares / expected))


def _chance_psi(expected: Floats, rows: int) -> float:
    """The mean PSI of this many rows that have the expected shares, with each cell's count taken to be Poisson."""
    sparse = expected[expected * rows <= MANY_ROWS, None]
    counts = np.arange(2 * MANY_ROWS)
    steps = np.where(counts > 0, sparse * rows / np.maximum(counts, 1), 1)
    chances = np.exp(-sparse * rows) * steps.cumprod(axis=1)
    summed = (chances * _psi_terms(sparse, counts / rows, LEAST_COUNT / rows)).sum()
    return float(summed) + max(len(expected) - len(sparse) - 1, 0) / rows


def _ks(reference: Codebook, shares: Floats) -> float:
    excess = shares - reference.probabilities
    axes = reference.values.reshape(len(reference), -1).T
    return max(float(np.abs(excess[axis.argsort(kind="stable")].cumsum()).max()) for axis in axes)
