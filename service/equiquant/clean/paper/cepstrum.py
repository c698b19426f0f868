"""The paper's deconvolution (Van Hulle 1996, appendix 3), with the range taken from the data."""

import numpy as np

from equiquant.clean.curves import from_curve, median, midpoints, ranks_of
from equiquant.distribution import Distribution
from equiquant_api.arrays import Floats

POINTS = 8192
MIN_LEVELS = 8
DECIMALS = 7  # Weights that agree this far count as one, since a spline through them would overflow.
# The points span this many times the observed weights' reach, so that a circular convolution does not wrap.
MARGIN = 4
# The table of cut-off frequencies, in cycles over the whole range.
LOW_CUTS = (0, 1, 2)
HIGH_CUTS = np.unique(np.geomspace(3, POINTS // 8, 64).astype(int))


def cepstrum(observed: Distribution, noise: Distribution, levels: int) -> Distribution:
    """Deconvolve the densities that `levels` equiprobable weights imply."""
    count = max(levels, MIN_LEVELS)
    ranks = (np.arange(count) + 0.5) / count
    y, z = (channel.quantiles(ranks) - median(channel) for channel in (observed, noise))
    reach = MARGIN * (np.abs(y).max() or observed.knots[-1] - observed.knots[0])
    wanted = _masses(y / reach)
    noisy, blur = np.fft.rfft(wanted), np.fft.rfft(np.fft.ifftshift(_masses(z.clip(-reach, reach) / reach)))
    # A complex cepstrum is a linear transform of the log-spectrum, so subtracting cepstra is dividing spectra.
    quotient = np.divide(noisy, blur, out=np.zeros_like(noisy), where=np.abs(blur) > 1e-12)

    def band_passed(low: int, high: int) -> Floats:
        masses = np.fft.irfft(np.r_[np.zeros(low), quotient[low : high + 1]], POINTS).clip(1e-300)
        return np.asarray(masses / masses.sum())

    def error(masses: Floats) -> float:
        return float((np.abs(np.fft.rfft(masses) * blur - noisy) ** 2).sum())

    best = ranks_of(min((band_passed(low, high) for low in LOW_CUTS for high in HIGH_CUTS), key=error))
    edges = median(observed) - median(noise) + reach * (np.linspace(-1, 1, POINTS + 1) - 1 / POINTS)
    return from_curve(edges[::8], best[::8].copy())


def _masses(weights: Floats) -> Floats:
    """A cubic spline through the density midway between weights, as the mass at each point from -1 to 1."""
    from scipy.interpolate import CubicSpline  # Slow to import, and needed nowhere else.

    distinct, counts = np.unique(weights.round(DECIMALS), return_counts=True)
    masses = np.zeros(POINTS)
    if len(distinct) > 1:
        gaps = np.diff(distinct)
        places = np.r_[distinct[0] - gaps[0], midpoints(distinct), distinct[-1] + gaps[-1]]
        spline = CubicSpline(
            places, np.r_[0, midpoints(counts.astype(float)) / gaps, 0], bc_type="natural", extrapolate=False
        )
        masses = np.nan_to_num(spline(np.linspace(-1, 1, POINTS, endpoint=False))).clip(0)
    masses[POINTS // 2] += not masses.any()  # Narrower than one step.
    return np.asarray(masses / masses.sum())
