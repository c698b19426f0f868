"""Whether a signal stands above the noise.

Adding an independent signal can only lower the greatest share that fits in a window of a given width (Lévy's
concentration function), whatever the shapes and offsets. So the channels are compared by that share, at several widths.
A share p of n independent samples is taken as an angle, whose variance is 1 / n whatever p is:

    angle(p, n) = 2 arcsin(sqrt((p n + 1) / (n + 2)))                                                 (1)

The added counts give rare events the benefit of the doubt. A window's score, in standard errors, is then

    (angle(noise's share, n) - angle(observed share, m)) / sqrt(1 / n + 1 / m)                        (2)

where n and m are the channels' counts, each divided by how much correlation inflates that share's variance.
"""

from typing import NamedTuple

import numpy as np

from equiquant.clean.curves import standard_deviation
from equiquant.clean.sampling import Sampling, useful_count
from equiquant.distribution import Distribution, blend, fraction
from equiquant.jit import kernel
from equiquant.searchsorted import places_among
from equiquant_api.arrays import Floats

# The windows hold these shares of the noise. The widest find a signal that is rare but loud.
WINDOW_SHARES = np.array([0.25, 0.5, 0.8, 0.96, 0.995, 0.9995, 1])
# The paper's rules have too few weights in the tails for any but the first of them.
WINDOWS_WITHOUT_COUNTS = 3
# Only the first of them end within the probes, where a sketch measures correlation.
WINDOWS_WITHIN_PROBES = 4
# Noise alone passes this in about one window of 30,000, so that a map of hundreds of columns seldom errs in any.
STANDARD_ERRORS = 4.0
# Missing a loud signal costs more than passing a burst of noise. So where the observed standard deviation is this many
# times the noise's, and only a slow change in the noise could explain that,
LOUD_RATIO = 1.2
# fewer standard errors will do.
LOUD_STANDARD_ERRORS = 2.0
# Keeps a repeated value at a window's end inside it, in spite of rounding.
SLACK = 1 + 1e-5

NO_SIGNAL = (
    "no signal is detectable: the observed channel is no wider than the noise, within their errors; "
    "feed more samples to both, and keep the signal out of the noise channel"
)
NOISE_IS_WIDER = (
    "the noise is wider than the observed channel; check that the channels are not swapped, "
    "and that the noise adds to the signal, which it does not in magnitudes, decibels or logarithms"
)


class Windows(NamedTuple):
    """A channel's fullest window of each width."""

    shares: Floats
    inflations: Floats
    """The factor by which correlation inflates each share's variance."""


class Scores(NamedTuple):
    """Eq. 2 for each window. It is positive where the observed channel is the wider one."""

    with_broad_errors: Floats
    without_broad_errors: Floats
    """As if the noise were correlated only over short times."""


def why_silent(observed: Distribution, noise: Distribution) -> str | None:
    """The reason that no clean signal can be inferred, or None if one can."""
    scores = _score_windows(observed, noise)
    wider = scores.with_broad_errors.max()
    narrower = -scores.with_broad_errors.min()
    is_wider = wider > STANDARD_ERRORS or (
        wider > LOUD_STANDARD_ERRORS
        and scores.without_broad_errors.max() > STANDARD_ERRORS
        and is_much_wider(observed, noise)
    )
    # A window that holds far more of the observed channel outweighs one that holds a little less.
    if is_wider and wider > narrower / 2:
        return None
    return NOISE_IS_WIDER if narrower > STANDARD_ERRORS else NO_SIGNAL


def is_much_wider(channel: Distribution, other: Distribution) -> bool:
    """Whether a channel's standard deviation is over `LOUD_RATIO` times the other's."""
    return standard_deviation(channel) > LOUD_RATIO * standard_deviation(other)


def _score_windows(observed: Distribution, noise: Distribution) -> Scores:
    widths = _narrowest_widths(noise.knots, noise.ranks)
    in_noise = _fullest_windows(noise, widths)
    in_observed = _fullest_windows(observed, widths)
    sampling = Sampling.of(noise)
    # The widest window holds the whole noise channel, but two of any n + 1 samples lie outside the range of the rest.
    in_noise.shares[-1] = 1 - min(2 / sampling.count, 1)
    resolved = len(WINDOW_SHARES) if np.isfinite(noise.count) else WINDOWS_WITHOUT_COUNTS

    # A noise channel that is too short to measure its own correlation borrows the observed channel's.
    inflations = in_observed.inflations if noise.covariance is None else in_noise.inflations
    noise_inflations = np.array([inflations, [sampling.fine_inflation] * len(widths)])  # A row for each of `Scores`.
    n = sampling.count / noise_inflations
    # Without a signal the channels are correlated alike, so the signal's own changes need not hide it.
    m = useful_count(observed) / np.minimum(in_observed.inflations, noise_inflations)
    scores = (_angle(in_noise.shares, n) - _angle(in_observed.shares, m)) / np.sqrt(1 / n + 1 / m)
    return Scores(*scores[:, :resolved])


@kernel()
def _narrowest_widths(knots: Floats, ranks: Floats) -> Floats:
    """The least width that holds each of `WINDOW_SHARES`, in a window that starts at a knot."""
    widths = np.full(len(WINDOW_SHARES), np.inf)
    for window, share in enumerate(WINDOW_SHARES):
        last = 0  # The first knot that the window need not pass.
        for first in range(len(knots)):
            end_rank = ranks[2 * first] + share
            if end_rank > 1:
                break
            while last < len(knots) - 1 and (ranks[2 * last + 1] < end_rank or end_rank == 1):
                last += 1
            end = knots[last]
            if end_rank < ranks[2 * last]:
                end = blend(knots[last - 1], fraction(ranks[2 * last - 1], end_rank, ranks[2 * last]), end)
            widths[window] = min(widths[window], (end - knots[first]) * SLACK)
    return widths


@kernel()
def _fullest_ranks(knots: Floats, ranks: Floats, widths: Floats) -> tuple[Floats, Floats]:
    """The ranks at the start and at the end of the fullest window of each width."""
    window_ends = np.empty(len(widths) * len(knots))
    for window, width in enumerate(widths):
        for first, knot in enumerate(knots):
            window_ends[window * len(knots) + first] = knot + width
    passed = places_among(knots, window_ends)

    starts, ends = np.zeros(len(widths)), np.zeros(len(widths))
    for window in range(len(widths)):
        for first in range(len(knots)):
            end = window_ends[window * len(knots) + first]
            last = passed[window * len(knots) + first] - 1  # The last knot in the window.
            end_rank = 1.0
            if last < len(knots) - 1:
                end_rank = blend(ranks[2 * last + 1], fraction(knots[last], end, knots[last + 1]), ranks[2 * last + 2])
            if end_rank - ranks[2 * first] > ends[window] - starts[window]:
                starts[window], ends[window] = ranks[2 * first], end_rank
            if end_rank == 1:  # Later windows only lose.
                break
    return starts, ends


def _fullest_windows(channel: Distribution, widths: Floats) -> Windows:
    start_ranks, end_ranks = _fullest_ranks(channel.knots, channel.ranks, widths)
    shares = end_ranks - start_ranks

    sampling = Sampling.of(channel)
    if not sampling.has_broad_errors:
        return Windows(shares, np.ones(len(shares)))
    errors = sampling.broad_errors(end_ranks) - sampling.broad_errors(start_ranks)
    variance_of_one_sample = shares * (1 - shares) + 1 / sampling.count
    inflations = 1 + (errors**2).sum(axis=1) * sampling.count / variance_of_one_sample
    # Past the probes, the worst that is known stands in.
    inflations[WINDOWS_WITHIN_PROBES:] = inflations[WINDOWS_WITHIN_PROBES - 1 :].max()
    return Windows(shares, inflations)


def _angle(shares: Floats, counts: Floats) -> Floats:
    """Eq. 1."""
    return np.asarray(2 * np.arcsin(np.sqrt((shares * counts + 1) / (counts + 2))))
