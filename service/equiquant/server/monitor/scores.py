"""Scores rows against a codebook, and sums scores up as gauges."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from equiquant.vector import VectorQuantizer, lattice
from equiquant_api.arrays import Array, Floats
from equiquant_api.codebooks import Codebook, VectorCodebook, entropy_bits
from equiquant_api.rows import RowFormat

# How one value fared; on a vector map, one row.
SCORE = np.dtype(
    [
        ("code", np.int32),  # -1 where there is no score.
        ("squared_error", np.float64),
        ("best_entropy", np.float32),  # The bits that the codebook's codes would have if it fitted.
        ("rank_below", np.float32),  # Scalar maps: the share that the codebook expects below the value's cell,
        ("cell_share", np.float32),  # and in it.
        ("topographic_error", np.float32),  # Vector maps: the mean of the row's batch.
        ("weight", np.float64),  # The row's.
        ("in_sample", np.bool_),  # The codebook had learned the row, because there was none before it.
    ]
)

# With fewer rows a cell, chance alone moves the entropy by over 2%. The cap lets a very large codebook have gauges.
ROWS_PER_CELL = 8
ENOUGH_ROWS = 1024
LEAST_CELL_SHARE = 1e-6  # `_drift` divides by a cell's share.


class Served(NamedTuple):
    """A codebook, with the extremes of the values that it was made for."""

    book: Codebook
    least: float = -np.inf
    greatest: float = np.inf


def score(row_format: RowFormat, books: Sequence[Served | None], rows: Array) -> Array:
    """Scores in shape (rows, books, parts): a complex value has two parts, which share their column's codebook."""
    table = rows.reshape(len(rows), -1)
    scores = np.zeros((len(rows), len(books), 2 if row_format.options.complex else 1), SCORE)
    scores["code"] = -1
    with np.errstate(over="ignore"):
        for column, served in enumerate(books):
            if served is None:
                continue
            if isinstance(served.book, VectorCodebook):
                comparable = served.book.comparable(table)
                finite = np.isfinite(comparable).all(axis=1)
                scores[finite, column, 0] = _score_vectors(row_format, served.book, comparable[finite])
            else:
                finite = np.isfinite(table[:, column])
                values = table[finite, column]
                parts = (values.real, values.imag) if row_format.options.complex else (values,)
                scores[finite, column] = _score_values(served, np.stack(parts, axis=1))
    return scores


def gauges(scores: Array, cells: int, vector: bool) -> dict[str, float]:
    """The gauges that one column's scores are enough for."""
    enough = min(ROWS_PER_CELL * cells, ENOUGH_ROWS)
    scores = scores[scores["code"] >= 0]
    unseen = scores[~scores["in_sample"]]
    if len(unseen) >= enough:
        scores = unseen
    if not len(scores):
        return {}
    with np.errstate(over="ignore"):
        found = {"distortion": float(scores["squared_error"].mean())}
    if vector:
        found["topographic_error_ratio"] = float(scores["topographic_error"].mean())
    if len(scores) >= enough:
        found["code_entropy_ratio"] = _entropy_ratio(scores)
        if not vector:
            found["drift_ratio"] = _drift(scores)
    return found


def _score_values(served: Served, values: Array) -> Array:
    book = served.book
    codes = book.quantize(values)
    scores = np.zeros(values.shape, SCORE)
    scores["code"] = codes
    scores["squared_error"] = (values - book.decode(codes)) ** 2
    scores["best_entropy"] = entropy_bits(book.probabilities)
    scores["rank_below"] = (np.cumsum(book.probabilities) - book.probabilities)[codes]
    scores["cell_share"] = book.probabilities[codes]
    # An end cell takes in all that lies beyond it, which would hide the jump of a stuck sensor. Its rank is 0 or 1.
    under, over = values < served.least, values > served.greatest
    scores["rank_below"][under] = 0
    scores["rank_below"][over] = 1
    scores["cell_share"][under | over] = 0
    return scores


def _score_vectors(row_format: RowFormat, book: VectorCodebook, rows: Array) -> Array:
    scores = np.zeros(len(rows), SCORE)
    if len(rows):
        rows = np.ascontiguousarray(rows, np.float64)
        rows.flags.writeable = False  # As the map's own rows are, so that no other kernel has to be compiled.
        quantizer = VectorQuantizer(row_format, (book,))
        nearest = quantizer(rows, distances=True)
        assert nearest.distances is not None
        scores["code"] = nearest.codes
        scores["squared_error"] = nearest.distances**2
        scores["best_entropy"] = np.log2(len(book))
        _, scores["topographic_error"] = lattice.fit(book.values, book.shape, rows, quantizer.options.topology)
    return scores


def _entropy_ratio(scores: Array) -> float:
    counts = np.bincount(scores["code"])
    # A sample's entropy falls short of its source's by about (cells used - 1) / (2 n) nats: Miller and Madow's term.
    shortfall = (np.count_nonzero(counts) - 1) / (2 * len(scores) * np.log(2))
    entropy = entropy_bits(counts / len(scores)) + shortfall
    best = min(float(scores["best_entropy"].mean()), np.log2(len(scores)))
    return float(min(1, entropy / best)) if best else 1.0


def _drift(scores: Array) -> float:
    """The largest gap between the distribution function of the values' ranks and a uniform one.

    Each value is spread evenly over the ranks that its own codebook gave its cell. If the codebooks fit, that fills
    0 to 1 evenly, whatever their cells. For one codebook it is the largest gap at any of its thresholds.
    """
    starts: Floats = scores["rank_below"].astype(np.float64)
    widths: Floats = np.maximum(scores["cell_share"].astype(np.float64), LEAST_CELL_SHARE)
    edges = np.concatenate([starts, starts + widths])
    density_steps = np.concatenate([1 / widths, -1 / widths]) / len(scores)
    order = np.argsort(edges)
    edges = edges[order]
    density = np.cumsum(density_steps[order])[:-1]
    share_below = np.concatenate([[0], np.cumsum(density * np.diff(edges))])
    return float(min(1, np.abs(share_below - edges).max()))
