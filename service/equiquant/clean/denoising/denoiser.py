"""The posterior mean of the clean value, as a table for each column."""

from collections.abc import Sequence

import numpy as np

from equiquant.clean.convolution import landing, weigh
from equiquant.clean.curves import Bounds, cuts, median, midpoints, moved, spread, tail_heavy_levels, to_curve
from equiquant.distribution import Distribution
from equiquant.jit import kernel, kernel_rows
from equiquant_api.arrays import Array, Floats
from equiquant_api.rows import RowFormat
from equiquant_api.samples import Samples

HALVINGS = 7
SEGMENTS = 2**HALVINGS
TILE = 128
LEVELS, EVEN_SPAN = np.r_[1e-5, tail_heavy_levels(48)[1:-1], 1 - 1e-5], (0.002, 0.998)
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
        return line(-median(noise), slope=1.0)
    prior = _with_doubt(clean, observed, noise)
    # Bins of equal width join those of equal share, since the curve bends most in the valleys between modes.
    low, high = observed.quantiles(EVEN_SPAN)
    even = np.linspace(low, high, SEGMENTS - len(LEVELS) - 2)
    edges = cuts(observed, np.union1d(LEVELS, observed.cdf(even)))
    noises, cleans = _bin_means(noise, prior, edges), _bin_means(prior, noise, edges)
    reached = np.isfinite(cleans + noises)
    noisy, distinct = np.unique((cleans + noises)[reached], return_index=True)
    cleans = cleans[reached][distinct]
    if len(noisy) < 2:
        return line(-median(noise), slope=1.0)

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
    shifted = moved(observed, -median(noise))
    knots = np.union1d(clean.knots, shifted.knots)
    below, upto = ((1 - DOUBT) * clean.cdf(x) + DOUBT * shifted.cdf(x) for x in (np.nextafter(knots, -np.inf), knots))
    return Distribution(knots, below, upto)


def _bin_means(term: Distribution, other: Distribution, edges: Floats) -> Floats:
    """The mean of one term of a sum, given that the sum is in each bin; NaN where it never is."""
    values, ranks = to_curve(term)
    joint = landing(values, other, edges) * np.diff(ranks)
    with np.errstate(invalid="ignore"):
        return median(term) + weigh(joint / joint.sum(axis=1, keepdims=True), midpoints(values) - median(term))


class Denoiser:
    """Maps noisy samples to estimates of their clean values. It never changes, whatever its map learns later."""

    def __init__(self, row_format: RowFormat, tables: Sequence[Floats], bounds: Bounds) -> None:
        self._row_format, self._tables, self._bounds = row_format, np.array(tables), bounds

    def __call__(self, samples: Samples) -> Array:
        checked = self._row_format.check(samples)
        rows = kernel_rows(checked)
        parts = rows.view(rows.real.dtype)
        cleaned = np.empty(parts.shape)
        _look_up(parts, self._tables, *self._bounds, cleaned)
        return (cleaned.view(np.complex128) if self._row_format.options.complex else cleaned).reshape(checked.shape)


@kernel()
def _look_up(parts: Array, tables: Floats, low: float, high: float, cleaned: Floats) -> None:
    """Searches go a tile of rows at a time, in step, so that they overlap and their table stays in the cache."""
    noisy, segments = np.empty(TILE), np.empty(TILE, np.uint64)
    for first in range(0, len(parts), TILE):
        rows = min(TILE, len(parts) - first)
        for part in range(parts.shape[1]):
            table = tables[part * len(tables) // parts.shape[1]]
            starts, levels, slopes = table[NOISY], table[CLEAN], table[SLOPE]
            for row in range(rows):
                noisy[row], segments[row] = parts[first + row, part], 0
            for halving in range(HALVINGS):
                step = np.uint64(SEGMENTS // 2 >> halving)
                for row in range(rows):
                    segments[row] += step * np.uint64(starts[segments[row] + step] <= noisy[row])
            for row in range(rows):
                y, segment = noisy[row], segments[row]
                # An infinite sample on a flat segment has a finite answer; NaN has none.
                rise = 0.0 if slopes[segment] == 0 and y == y else slopes[segment] * (y - starts[segment])
                x = levels[segment] + rise
                cleaned[first + row, part] = low if x < low else high if x > high else x
