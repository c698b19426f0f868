"""The posterior mean of the clean value, as a table for each column."""

from collections.abc import Sequence

import numpy as np

from equiquant.clean.convolution import landing, weigh
from equiquant.clean.curves import Bounds, cuts, from_curve, median, midpoints, spread, tail_heavy_levels, to_curve
from equiquant.distribution import Distribution
from equiquant.jit import kernel, kernel_rows
from equiquant_protos.arrays import Array, Floats
from equiquant_protos.options import ScalarOptions
from equiquant_protos.samples import Samples, check_samples

HALVINGS = 7
SEGMENTS = 2**HALVINGS
# A table's rows. Each segment is a line from a noisy value on; the first also serves everything under its start.
NOISY, CLEAN, SLOPE = 0, 1, 2
# The prior gives this much to "the sample is all signal", which takes over where the fit foresaw nothing.
DOUBT = 1e-4
# Past the range seen, the curve goes on at its mean slope over this many of the last segments.
END_SEGMENTS = 3


def line(level: float, slope: float = 0.0) -> Floats:
    """The table of one straight line, whose value at 0 is `level`."""
    return np.array([[0.0], [level], [slope]]).repeat(SEGMENTS, axis=1)


def posterior_means(observed: Distribution, noise: Distribution, clean: Distribution) -> Floats:
    """The table through the mean noisy and clean value of each observed bin."""
    if len(noise.knots) == 1:
        return line(-noise.knots[0], 1.0)
    prior = _with_doubt(clean, observed, noise)
    edges = cuts(observed, np.r_[1e-5, tail_heavy_levels(SEGMENTS - 4)[1:-1], 1 - 1e-5])
    noises, cleans = _bin_means(noise, prior, edges), _bin_means(prior, noise, edges)
    reached = np.isfinite(cleans + noises)
    noisy, distinct = np.unique((cleans + noises)[reached], return_index=True)
    cleans = cleans[reached][distinct]
    if len(noisy) == 1:
        return line(cleans[0])

    span = min(END_SEGMENTS, len(noisy) - 1)
    ends = (cleans[[span, -1]] - cleans[[0, -1 - span]]) / (noisy[[span, -1]] - noisy[[0, -1 - span]])
    first, last = ends.clip(0, 1)
    lead = spread(observed)
    table = np.array([
        np.r_[noisy[0] - lead, noisy],
        np.r_[cleans[0] - first * lead, cleans],
        np.r_[first, np.diff(cleans) / np.diff(noisy), last],
    ])  # fmt: skip
    return np.pad(table, ((0, 0), (0, SEGMENTS - table.shape[1])), "edge")


def _with_doubt(clean: Distribution, observed: Distribution, noise: Distribution) -> Distribution:
    offset = median(noise)
    values = np.sort(np.r_[to_curve(clean)[0], observed.knots - offset])
    ranks = clean.cdf(values)
    atoms = np.flatnonzero(values[:-1] == values[1:])
    ranks[atoms] = np.interp(values[atoms], clean.knots, clean.below)
    ranks = (1 - DOUBT) * ranks + DOUBT * observed.cdf(values + offset)
    return from_curve(np.r_[values[0], values, values[-1]], np.maximum.accumulate(np.r_[0, ranks.clip(0, 1), 1]))


def _bin_means(term: Distribution, other: Distribution, edges: Floats) -> Floats:
    """The mean of one term of a sum, given that the sum is in each bin; NaN where it never is."""
    values, ranks = to_curve(term)
    joint = landing(values, other, edges) * np.diff(ranks)
    with np.errstate(invalid="ignore"):
        return median(term) + weigh(joint / joint.sum(axis=1, keepdims=True), midpoints(values) - median(term))


class Denoiser:
    """Maps noisy samples to estimates of their clean values. It never changes, whatever its map learns later."""

    def __init__(self, options: ScalarOptions, tables: Sequence[Floats], bounds: Bounds) -> None:
        self._options, self._tables, self._bounds = options, tuple(tables), bounds

    def __call__(self, samples: Samples) -> Array:
        checked = check_samples(samples, self._options)
        rows = kernel_rows(checked)
        parts = rows.view(rows.real.dtype).reshape(*rows.shape, 2 if self._options.complex else 1)
        cleaned = np.empty(parts.shape)
        for column, table in enumerate(self._tables):
            _look_up(parts, column, table, *self._bounds, cleaned)
        return (cleaned.view(np.complex128) if self._options.complex else cleaned).reshape(checked.shape)


@kernel()
def _look_up(parts: Array, column: int, table: Floats, low: float, high: float, cleaned: Floats) -> None:
    for part in range(parts.shape[2]):
        for row in range(len(parts)):
            y, segment = np.float64(parts[row, column, part]), 0
            for halving in range(HALVINGS - 1, -1, -1):
                segment += (table[NOISY, segment + (1 << halving)] <= y) << halving
            slope = table[SLOPE, segment]
            # An infinite sample on a flat segment has a finite answer; NaN has none.
            x = table[CLEAN, segment] + (0.0 if slope == 0 and y == y else slope * (y - table[NOISY, segment]))
            cleaned[row, column, part] = low if x < low else high if x > high else x
