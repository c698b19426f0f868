"""Whether the observed rows hold more than noise.

Without a signal the two channels differ only by a shift. So they are centred, put in coordinates that treat both
alike, and compared by the sizes of their rows: overall, along the directions in which they differ most, and in the far
tail, where rare bursts are. Nothing is assumed of the noise's shape. Rows are taken to be independent.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammainc

from equiquant.clean.mixture.centring import SPREAD, Centred, in_units, probe, radii
from equiquant.clean.mixture.dither import Dither
from equiquant.clean.mixture.spectrum import principal_axes
from equiquant_api.arrays import Floats

NO_SIGNAL = "no signal stands above the noise yet; feed both channels more samples"
NOISE_IS_WIDER = (
    "the noise is wider than the observed channel, at least along one direction; "
    "check that the channels are not swapped, and that the noise adds to the signal"
)

FEWEST_ROWS = 8  # With fewer in a channel, not even a complete separation of the sizes is significant.
STANDARD_ERRORS = 4.5
CHANCE = 3e-6  # The same level, as a probability.
MOST_AXES = 64
FLAT = 1e-10  # A direction with less of the largest variance holds only rounding.
CAPPED = 0.999  # Sizes are held to this quantile, so that one outlier decides nothing.
BULK = 0.8  # Or to this one, to compare the middles alone, which must then differ by
WIDER_BULK = 1.1  # this factor.
CENTRED = 0.995  # The rows within about this quantile have moved a centre.
TOLERATED = 1.25  # Beside a signal, the noise may seem this much wider in variance, as when its gain has wandered.
STARK = 2.0  # A ratio of variances that is worth a test of ranks, which needs the fewest rows.
RANKED_ROWS = 256
TAIL_ROWS = 64  # These tell how a tail falls off.
BURSTS = 8  # So many of the longest rows are looked at,
CLEARANCE = 1.25  # if they are this many times longer than any of the other channel.
GAUSSIAN_TAIL = 14  # A Gaussian's radius falls off like the power dim + this, near the end of a large sample.


class Comparison(NamedTuple):
    """Of the observed rows' squared sizes with the noise's."""

    observed_mean: float
    noise_mean: float
    significant: bool

    @property
    def signal(self) -> bool:
        return self.significant and self.observed_mean > self.noise_mean

    def noise_exceeds(self, factor: float) -> bool:
        return self.significant and self.noise_mean > factor * self.observed_mean


def why_silent(observed: Centred, noise: Centred) -> str | None:
    """Why there is no clean signal to infer, or None if there is one."""
    for name, channel in ("observed", observed), ("noise", noise):
        if len(channel.offsets) < FEWEST_ROWS:
            return f"the {name} channel has too few rows to tell signal from noise; feed it at least {FEWEST_ROWS}"
    units = np.maximum(observed.spreads, noise.spreads)
    dither = Dither.of(observed, noise, noise.spreads / SPREAD)
    scaled = [_unbiased(in_units(rows, units)) for rows in dither.added(observed, noise)]
    # The same share of each channel's rows, since those that choose the axes then seem a little shorter than others.
    whitener = _whitener(_capped(probe(np.concatenate(scaled))))
    white = [rows @ whitener for rows in scaled]
    lengths = [(radii(ours), radii(theirs)) for ours, theirs in (scaled, white)]
    comparisons = [_compare(*pair) for pair in [*lengths, *_along_extremes(*white)]]

    dim = len(units)
    if any(comparison.noise_exceeds(TOLERATED) for comparison in comparisons):
        return NOISE_IS_WIDER
    if any(comparison.signal for comparison in comparisons):
        return None
    if any(_has_bursts(*pair, dim) or _has_wider_bulk(*pair) for pair in lengths):
        return None
    if any(comparison.noise_exceeds(1) for comparison in comparisons):
        return NOISE_IS_WIDER
    swapped = any(_has_bursts(theirs, ours, dim) or _has_wider_bulk(theirs, ours) for ours, theirs in lengths)
    return NOISE_IS_WIDER if swapped else NO_SIGNAL


def _unbiased(offsets: Floats) -> Floats:
    """Offsets from the rows' own mean are too short, which shows when there are few rows in many dimensions."""
    return offsets * math.sqrt(len(offsets) / (len(offsets) - 1))


def _cap(sizes: Floats, quantile: float = CAPPED) -> float:
    return float(np.quantile(sizes, quantile, method="lower") or sizes.max())


def _capped(rows: Floats) -> Floats:
    lengths = radii(rows)
    cap = _cap(lengths)
    return rows * (cap / np.maximum(lengths, cap))[:, None] if cap else rows


def _whitener(rows: Floats) -> Floats:
    """The matrix that gives the rows unit variance along each of their leading principal axes."""
    axes = principal_axes(rows)[:, :MOST_AXES]
    variances = np.mean((rows @ axes) ** 2, axis=0)
    varies = variances > FLAT * variances[0]
    return axes[:, varies] / np.sqrt(variances[varies]) if varies.any() else axes


def _along_extremes(observed: Floats, noise: Floats) -> list[tuple[Floats, Floats]]:
    """The sizes along the direction in which the observed rows are relatively the narrowest, and the widest.

    Half of the rows choose the directions, and the other half are measured, so that the choice proves nothing.
    """
    choosers = [_capped(rows[::2]) for rows in (observed, noise)]
    ours, theirs = (rows.T @ rows / len(rows) for rows in choosers)
    directions = np.linalg.eigh(ours - theirs).eigenvectors.T
    return [(np.abs(observed[1::2] @ directions[end]), np.abs(noise[1::2] @ directions[end])) for end in (0, -1)]


def _compare(observed: Floats, noise: Floats, quantile: float = CAPPED) -> Comparison:
    sizes = np.concatenate([observed, noise])
    squares = np.minimum(sizes, _cap(sizes, quantile)) ** 2
    ours, theirs = (float(part.mean()) for part in np.split(squares, [len(observed)]))
    error = squares.std() * math.sqrt(1 / len(observed) + 1 / len(noise))
    # An error in a centre changes all sizes at once, which matters where they are nearly equal.
    limit = _cap(sizes, CENTRED)
    centred = min(np.mean(np.minimum(part, limit) ** 2) for part in (observed, noise))
    if abs(ours - theirs) <= STANDARD_ERRORS**2 * centred / min(len(observed), len(noise)):
        return Comparison(ours, theirs, significant=False)
    significant = abs(ours - theirs) > STANDARD_ERRORS * error
    if not significant and max(ours, theirs) > STARK * min(ours, theirs):
        larger, smaller = (observed, noise) if ours > theirs else (noise, observed)
        significant = _outranks(larger[:RANKED_ROWS], smaller[:RANKED_ROWS])
    return Comparison(ours, theirs, bool(significant))


def _has_wider_bulk(lengths: Floats, usual: Floats) -> bool:
    """Whether the middle of the rows is clearly the wider, which the heaviest tails would hide from a variance."""
    comparison = _compare(lengths, usual, BULK)
    return comparison.significant and comparison.observed_mean > WIDER_BULK * comparison.noise_mean


def _outranks(larger: Floats, smaller: Floats) -> bool:
    """Mann and Whitney's test."""
    lead = np.sign(larger[:, None] - smaller).mean()
    return bool(lead > STANDARD_ERRORS * math.sqrt((1 / len(larger) + 1 / len(smaller)) / 3))


def _has_bursts(lengths: Floats, usual: Floats, dim: int) -> bool:
    """Whether the longest rows are longer than the usual ones' tail allows, even if that falls off only as a power."""
    count = min(TAIL_ROWS, len(usual) // 4)
    start, *tail = np.sort(usual)[-count - 1 :]
    longest = np.sort(lengths)[: -BURSTS - 1 : -1]
    if not start:
        return bool(longest[0] > 0 and not tail[-1])
    # Hill's estimate of one over the power. The chance of an excess allows for its error.
    heaviness = max(np.log(np.array(tail) / start).mean(), 1 / (dim + GAUSSIAN_TAIL))
    excess = np.log(longest[longest > CLEARANCE * tail[-1]] / start)
    expected = len(lengths) * count / len(usual) * (1 + excess / (count * heaviness)) ** -count
    return bool(np.any(gammainc(np.arange(1, len(excess) + 1), expected) < CHANCE))
