"""How much each difference between observed and predicted bins should count."""

import math

import numpy as np

from equiquant.clean.convolution import landing
from equiquant.clean.curves import ranks_of, shares, tail_heavy_levels
from equiquant.clean.fit.triangular import cholesky, whiten
from equiquant.clean.sampling import Sampling
from equiquant.distribution import Distribution
from equiquant_api.arrays import Floats

NOISE_LEVELS = tail_heavy_levels(96)
# Pauses alternate with the signal, so most of the noise's drift is common to the channels, and cancels.
UNSHARED_DRIFT = 0.05
# A bin that a fit leaves empty is charged as if this part of it were missing, so that the charge is finite.
MOST_MISSING = 0.99


class Weighting:
    """The noise lattice is a sample too. Its errors reach the bins blurred by the signal, which `pilot` stands for."""

    def __init__(self, observed: Distribution, noise: Distribution, pilot: Distribution, edges: Floats) -> None:
        self._shares = shares(observed, edges)
        y, z = Sampling.of(observed), Sampling.of(noise)
        blur = landing(noise.quantiles(NOISE_LEVELS), pilot, edges)
        noise_drifts = blur @ np.diff(z.drifts(NOISE_LEVELS), axis=0)
        observed_drifts = np.diff(y.drifts(ranks_of(self._shares)), axis=0)

        # A signal that wanders is still the signal, so the observed channel counts as no worse than the noise.
        counting = min(y.fine_inflation, z.fine_inflation) * np.maximum(self._shares, 1 / y.count) / y.count
        # Correlation in the noise errs twice: in the pauses, and under the signal.
        noise_variance = z.fine_inflation / z.count + (z.fine_inflation - 1) / y.count
        fine = blur * np.sqrt(noise_variance * np.diff(NOISE_LEVELS))
        broad = noise_drifts * math.sqrt(UNSHARED_DRIFT * (1 + z.count / y.count))
        covariance = np.diag(counting) + np.einsum("ik,jk->ij", fine, fine) + broad @ broad.T

        self._factor = cholesky(covariance)
        self._worth = self._shares**2 / covariance.diagonal()  # Of each bin, in independent samples.
        self.drifts = self.whiten(np.hstack([observed_drifts, blur @ np.diff(z.wander(NOISE_LEVELS), axis=0)]))
        """In columns: both channels' drifts in full, whitened."""

    def whiten(self, columns: Floats) -> Floats:
        """Recombine rows, one for each bin, so that their errors are independent and of size 1."""
        return whiten(self._factor, columns)

    def neglect(self, residuals: Floats) -> float:
        """What Poisson's deviance adds to a chi-square, which is too lenient where a bin is left nearly empty."""
        missing = np.clip(self._factor @ residuals / np.maximum(self._shares, 1e-12), 0, MOST_MISSING)
        return float(self._worth @ (-2 * np.log1p(-missing) - 2 * missing - missing**2))
