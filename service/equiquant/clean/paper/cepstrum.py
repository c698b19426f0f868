"""The paper's deconvolution (Van Hulle 1996, appendix 3), with the range taken from the data.

The paper subtracts the complex cepstra of the two densities. A cepstrum is a linear transform of the log-spectrum, so
that is to divide their spectra, Y and Z. The quotient is noisy, so only a band of it is kept:

    X(f) = Y(f) / Z(f) for low <= f <= high, and 0 elsewhere                                          (1)

Negative densities are then set to 0. The band is the one, from a table, whose result leaves the least of

    sum over f of |X(f) Z(f) - Y(f)|^2                                                                (2)
"""

import numpy as np

from equiquant.clean.curves import from_curve, median, midpoints, ranks_of
from equiquant.distribution import Distribution
from equiquant_api.arrays import Floats

# The densities are sampled at this many points, of which a quarter span the observed weights.
POINTS = 8192
# That leaves this many times the weights' reach, so that a circular convolution does not wrap.
MARGIN = 4
# The result holds no frequency over an eighth of `POINTS`, so every eighth point draws it well enough.
THINNING = 8
# The table of cut-off frequencies, in cycles over the whole range.
LOW_CUTS = (0, 1, 2)
HIGH_CUTS = np.unique(np.geomspace(3, POINTS // THINNING, 64).astype(int))
# With fewer weights than this, a spline has no shape to follow.
MIN_WEIGHTS = 8
# Weights that agree to this many decimals of the range count as one, since a spline through them would overflow.
DECIMALS = 7
# A spectrum is rounding error under this, and is not divided by.
LEAST_SPECTRUM = 1e-12
# Stands in for a negative mass, so that a band with no positive one can still be normalised.
LEAST_MASS = 1e-300


def cepstrum(observed: Distribution, noise: Distribution, levels: int) -> Distribution:
    """Deconvolve the densities that `levels` equiprobable weights of each channel imply."""
    count = max(levels, MIN_WEIGHTS)
    ranks = (np.arange(count) + 0.5) / count
    observed_weights = observed.quantiles(ranks) - median(observed)
    noise_weights = noise.quantiles(ranks) - median(noise)
    reach = MARGIN * (np.abs(observed_weights).max() or observed.knots[-1] - observed.knots[0])

    observed_spectrum = np.fft.rfft(_masses(observed_weights / reach))
    noise_spectrum = np.fft.rfft(np.fft.ifftshift(_masses(noise_weights.clip(-reach, reach) / reach)))
    clean_ranks = ranks_of(_deconvolve(observed_spectrum, noise_spectrum))

    edges = median(observed) - median(noise) + reach * (np.linspace(-1, 1, POINTS + 1) - 1 / POINTS)
    return from_curve(edges[::THINNING].copy(), clean_ranks[::THINNING].copy())


def _deconvolve(observed_spectrum: np.ndarray, noise_spectrum: np.ndarray) -> Floats:
    """The clean mass at each point."""
    divisible = np.abs(noise_spectrum) > LEAST_SPECTRUM
    quotient = np.divide(observed_spectrum, noise_spectrum, out=np.zeros_like(observed_spectrum), where=divisible)

    def band_passed(low: int, high: int) -> Floats:
        """Eq. 1."""
        masses = np.fft.irfft(np.r_[np.zeros(low), quotient[low : high + 1]], POINTS).clip(LEAST_MASS)
        return np.asarray(masses / masses.sum())

    def error(masses: Floats) -> float:
        """Eq. 2."""
        return float((np.abs(np.fft.rfft(masses) * noise_spectrum - observed_spectrum) ** 2).sum())

    return min((band_passed(low, high) for low in LOW_CUTS for high in HIGH_CUTS), key=error)


def _masses(weights: Floats) -> Floats:
    """The mass at each point from -1 to 1, by a cubic spline through the density midway between weights."""
    from scipy.interpolate import CubicSpline  # It is slow to import, and few programs use this method.

    distinct, counts = np.unique(weights.round(DECIMALS), return_counts=True)
    masses = np.zeros(POINTS)
    if len(distinct) > 1:
        gaps = np.diff(distinct)
        places = np.r_[distinct[0] - gaps[0], midpoints(distinct), distinct[-1] + gaps[-1]]
        densities = np.r_[0, midpoints(counts.astype(float)) / gaps, 0]
        spline = CubicSpline(places, densities, bc_type="natural", extrapolate=False)
        masses = np.nan_to_num(spline(np.linspace(-1, 1, POINTS, endpoint=False))).clip(0)
    if not masses.any():  # The weights span less than one step.
        masses[POINTS // 2] = 1
    return np.asarray(masses / masses.sum())
