"""Whether a signal stands above the noise.

Adding an independent signal can only lower the greatest share that fits in a window of a given width (Lévy's
concentration function), whatever the shapes and offsets. So the channels are compared by that share.
"""

import numpy as np

from equiquant.clean.curves import moments
from equiquant.clean.sampling import Sampling, useful_count
from equiquant.distribution import Distribution
from equiquant_api.arrays import Floats

# The windows hold these shares of the noise. The widest find a signal that is rare but loud.
WINDOW_SHARES = np.array([0.25, 0.5, 0.8, 0.96, 0.995, 0.9995, 1])
UNCOUNTED_WINDOWS = 3  # The paper's rules have too few weights in the tails for the others.
PAST_PROBES = 4  # From this window on, the ends lie where no correlation is measured.
STANDARD_ERRORS = 4.0
# Missing a loud signal costs more than passing a burst of noise. So where the observed standard deviation is this many
# times the noise's, and only a drift of the noise could explain that, fewer standard errors will do.
LOUD_RATIO, LOUD_STANDARD_ERRORS = 1.2, 2.0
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


def why_silent(observed: Distribution, noise: Distribution) -> str | None:
    """The reason that no clean signal can be inferred, or None if one can."""
    resolved = len(WINDOW_SHARES) if np.isfinite(noise.count) else UNCOUNTED_WINDOWS
    scores, fine_scores = (each[:resolved] for each in _widening(observed, noise))
    loud = fine_scores.max() > STANDARD_ERRORS and moments(observed)[1] > LOUD_RATIO * moments(noise)[1]
    # A window that holds far more of the observed channel outweighs one that holds a little less.
    if scores.max() > max(LOUD_STANDARD_ERRORS if loud else STANDARD_ERRORS, -scores.min() / 2):
        return None
    return NOISE_IS_WIDER if scores.min() < -STANDARD_ERRORS else NO_SIGNAL


def _widening(observed: Distribution, noise: Distribution) -> tuple[Floats, Floats]:
    """By how many standard errors each window holds less of the observed channel: with drift counted, and without."""
    ends = noise.below + WINDOW_SHARES[:, None]
    widths = np.where(ends <= 1, noise.quantiles(ends.clip(0, 1)) - noise.knots, np.inf).min(axis=1) * SLACK
    in_noise, noise_inflation = _fullest(noise, widths)
    # The widest window holds the whole noise channel, and two of any n + 1 samples lie outside the range of the rest.
    in_noise[-1] = 1 - min(2 / useful_count(noise), 1)
    in_observed, observed_inflation = _fullest(observed, widths)
    # Without a signal the channels are correlated alike, so the signal's own drift need not hide it.
    if noise.covariance is None:
        noise_inflation = observed_inflation
    sampling, observed_count = Sampling.of(noise), useful_count(observed)

    def scores(noise_inflation: Floats | float) -> Floats:
        n, m = sampling.count / noise_inflation, observed_count / np.minimum(observed_inflation, noise_inflation)
        return np.asarray((_angle(in_noise, n) - _angle(in_observed, m)) / np.sqrt(1 / n + 1 / m))

    return scores(noise_inflation), scores(sampling.fine_inflation)


def _fullest(channel: Distribution, widths: Floats) -> tuple[Floats, Floats]:
    """The greatest share in a window of each width, and how much correlation inflates its variance."""
    with np.errstate(over="ignore"):
        sampling, shares = Sampling.of(channel), channel.cdf(channel.knots + widths[:, None]) - channel.below
    starts, shares = channel.below[shares.argmax(axis=1)], shares.max(axis=1).clip(0, 1)
    drifts = sampling.drifts(starts + shares) - sampling.drifts(starts)
    inflations = 1 + (drifts**2).sum(axis=1) * sampling.count / (shares * (1 - shares) + 1 / sampling.count)
    inflations[PAST_PROBES:] = inflations[PAST_PROBES - 1 :].max()
    return shares, inflations


def _angle(shares: Floats, counts: Floats | float) -> Floats:
    """The arcsine transform, whose variance is 1 / count at any share. Rare events get the benefit of the doubt."""
    return np.asarray(2 * np.arcsin(np.sqrt((shares * counts + 1) / (counts + 2))))
