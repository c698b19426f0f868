"""Whether a signal stands above the noise.

Adding an independent signal can only lower the greatest share that fits in a window of a given width (Lévy's
concentration function), whatever the shapes and offsets. So the channels are compared by that share.
"""

import numpy as np

from equiquant.clean.sampling import Sampling
from equiquant.distribution import Distribution
from equiquant_protos.arrays import Floats

# The windows hold these shares of the noise. The widest find a signal that is rare but loud.
WINDOW_SHARES = np.array([0.25, 0.5, 0.8, 0.96, 0.995, 0.9995])
STANDARD_ERRORS = 4.0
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
    if len(noise.knots) == 1:
        return NO_SIGNAL if len(observed.knots) == 1 else None
    widths = SLACK * _narrowest(noise, WINDOW_SHARES)
    in_noise, in_observed = _fullest(noise, widths), _fullest(observed, widths)

    # Without a signal both channels are correlated as the noise is, so the signal's own drift cannot hide it.
    inflation = _inflation(noise if noise.covariance is not None else observed)
    error = np.sqrt(inflation * (1 / Sampling.of(observed).count + 1 / Sampling.of(noise).count))
    # Through the arcsine, a share's error is the same whatever its size.
    scores = 2 * (np.arcsin(np.sqrt(in_noise)) - np.arcsin(np.sqrt(in_observed))) / error
    if scores.max() > max(STANDARD_ERRORS, -scores.min() / 2):
        return None
    return NOISE_IS_WIDER if scores.min() < -STANDARD_ERRORS else NO_SIGNAL


def _narrowest(channel: Distribution, shares: Floats) -> Floats:
    """The least width that holds each share."""
    ends = channel.below + shares[:, None]
    return np.asarray(np.where(ends <= 1, channel.quantiles(ends.clip(0, 1)) - channel.knots, np.inf).min(axis=1))


def _fullest(channel: Distribution, widths: Floats) -> Floats:
    """The greatest share in a window of each width."""
    return np.asarray((channel.cdf(channel.knots + widths[:, None]) - channel.below).max(axis=1).clip(0, 1))


def _inflation(channel: Distribution) -> Floats:
    """How much correlation inflates the variance of each window's share."""
    sampling = Sampling.of(channel)
    drifts = sampling.drifts((1 + WINDOW_SHARES) / 2) - sampling.drifts((1 - WINDOW_SHARES) / 2)
    inflations = 1 + (drifts**2).sum(axis=1) * sampling.count / (WINDOW_SHARES * (1 - WINDOW_SHARES))
    return np.maximum.accumulate(inflations)  # The probes stop short of the widest windows.
