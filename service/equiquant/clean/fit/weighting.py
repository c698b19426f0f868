"""How much each difference between the observed and the predicted bins should count.

Both channels are samples. The observed one errs by counting. The noise's errors reach the bins blurred by the clean
signal, through the response matrix B of the noise's cells. So the differences have the covariance

    C = diag(s / m) + B diag(w / n) B' + UNSHARED (1 + n / m) D D'                                    (1)

where s are the bins' shares, w those of the noise's cells, m and n the channels' counts, and D the noise's broad
errors in the bins. The first two terms grow with the channels' fine correlation. With C = L L', to whiten is to
multiply by L^-1.

A chi-square is too lenient where a fit leaves a bin nearly empty. If the part u of a bin's k samples is missing,
Poisson's deviance exceeds the chi-square by

    k (-2 log(1 - u) - 2 u - u^2)                                                                     (2)
"""

import math

import numpy as np

from equiquant.clean.convolution import response_matrix
from equiquant.clean.curves import ranks_of, shares, tail_heavy_levels
from equiquant.clean.fit.triangular import cholesky, whiten
from equiquant.clean.sampling import Sampling
from equiquant.distribution import Distribution
from equiquant_api.arrays import Floats

# The noise's cells. They are half as many again as the bins, so that each bin sees several.
NOISE_LEVELS = tail_heavy_levels(96)
# Where pauses alternate with the signal, most of the noise's broad errors are common to the channels, and cancel.
UNSHARED = 0.05
# The most that u can be in eq. 2, so that the charge for an empty bin is finite.
MOST_MISSING = 0.99
# Stands in for the share of a bin that has no samples, so that u is defined.
LEAST_SHARE = 1e-12


class Weighting:
    """Eq. 1 for the bins between `edges`. The clean signal is not known yet, so `pilot` stands for it."""

    def __init__(self, observed: Distribution, noise: Distribution, pilot: Distribution, edges: Floats) -> None:
        self._shares = shares(observed, edges)
        of_observed, of_noise = Sampling.of(observed), Sampling.of(noise)
        m, n = of_observed.count, of_noise.count
        blur = response_matrix(noise.quantiles(NOISE_LEVELS), pilot, edges)

        # A signal that wanders is still the signal, so the observed channel counts as no worse than the noise.
        inflation = min(of_observed.fine_inflation, of_noise.fine_inflation)
        counting = inflation * np.maximum(self._shares, 1 / m) / m
        # Correlation in the noise errs twice: in the pauses, and under the signal.
        noise_variance = of_noise.fine_inflation / n + (of_noise.fine_inflation - 1) / m
        fine = blur * np.sqrt(noise_variance * np.diff(NOISE_LEVELS))
        noise_errors = blur @ np.diff(of_noise.broad_errors(NOISE_LEVELS), axis=0)
        broad = noise_errors * math.sqrt(UNSHARED * (1 + n / m))
        covariance = np.diag(counting) + np.einsum("ik,jk->ij", fine, fine) + broad @ broad.T
        self._factor = cholesky(covariance)
        self._independent_samples = self._shares**2 / covariance.diagonal()

        observed_errors = np.diff(of_observed.broad_errors(ranks_of(self._shares)), axis=0)
        noise_wander = blur @ np.diff(of_noise.wander(NOISE_LEVELS), axis=0)
        self.slow_errors = self.whiten(np.hstack([observed_errors, noise_wander]))
        """In columns, whitened: the observed broad errors and the noise's wander. Intervals allow for all of these."""

    def whiten(self, columns: Floats) -> Floats:
        """Recombine rows, one for each bin, so that their errors are independent and of size 1."""
        return whiten(self._factor, columns)

    def poisson_excess(self, residuals: Floats) -> float:
        """Eq. 2, summed over the bins, for these whitened residuals."""
        missing = np.clip(self._factor @ residuals / np.maximum(self._shares, LEAST_SHARE), 0, MOST_MISSING)
        return float(self._independent_samples @ (-2 * np.log1p(-missing) - 2 * missing - missing**2))
